//! Joins a trace's rows into sessions: by Bailian's `parent_chat_id`, or by a session's name, as BurstGPT has it.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use super::session::{BlockIds, Request, Session, duration};
use crate::plan::{Key, SessionsSource};
use crate::workload::datasets::spool::Spool;
use crate::workload::datasets::times::RowTimes;
use crate::workload::datasets::trace;
use crate::workload::formats::{RowError, fields};
use crate::workload::prompt::Step;
use crate::workload::row_counts::{Place, RowCounts};

pub const LINK_FIELDS: [&str; 4] = ["session_id", "conversation_id", "chat_id", "parent_chat_id"];
const BAILIAN_BLOCK_TOKENS: u32 = 16;
const MOONCAKE_BLOCK_TOKENS: u32 = 512;

pub struct LinkedRows {
    rows: Vec<Row>,
    times: RowTimes,
    block_tokens: Option<u32>,
}

struct Row {
    request: Request,
    /// The name by which later rows follow it, and that of the row that it follows.
    name: Option<u64>,
    follows: Option<u64>,
    /// How long its recorded reply took.
    elapsed: Duration,
    think_time: Option<Duration>,
}

/// The latest row of a name.
#[derive(Clone, Copy)]
struct Latest {
    session: usize,
    step: usize,
    ended: Duration,
}

impl LinkedRows {
    pub fn new(source: &SessionsSource) -> Self {
        Self { rows: Vec::new(), times: RowTimes::new(source.time_unit), block_tokens: source.block_tokens }
    }

    pub fn push(&mut self, place: Place, row: &Value, spool: &mut Spool) -> Result<(), RowError> {
        if fields::find(row, &LINK_FIELDS).is_none() {
            return Err(RowError::Dropped("with no `requests`, `session_id` or `chat_id`"));
        }
        let lengths = trace::lengths(row)?;
        let is_bailian = fields::find(row, &["parent_chat_id"]).is_some();
        let usual_size = if is_bailian { BAILIAN_BLOCK_TOKENS } else { MOONCAKE_BLOCK_TOKENS };
        let blocks = BlockIds::read(row, lengths.input, *self.block_tokens.get_or_insert(usual_size), spool)?;
        let id = |names: &[&str]| fields::id(row, names).map(|name| Key::new(0).named(&name).bits());
        let (name, follows) = match is_bailian {
            true => (id(&["chat_id"]), id(&["parent_chat_id"])),
            false => (id(&LINK_FIELDS), id(&LINK_FIELDS)),
        };
        self.times.push(place, row)?;
        self.rows.push(Row {
            request: Request { step: Step::default(), lengths, blocks, starts_subagent: false, place },
            name,
            follows,
            elapsed: duration(row, "Elapsed time", 1.0)?.unwrap_or_default(),
            think_time: duration(row, "think_time", 1.0)?.or(duration(row, "delay", 1000.0)?),
        });
        Ok(())
    }

    /// In order of their starts.
    pub fn into_sessions(self, counts: &mut RowCounts) -> Result<Vec<Session>, String> {
        let (is_timed, block_tokens) = (self.times.is_timed(), self.block_tokens.unwrap_or(MOONCAKE_BLOCK_TOKENS));
        let (mut rows, mut known_times) = (Vec::with_capacity(self.rows.len()), HashMap::new());
        for (row, offset) in self.rows.into_iter().zip(self.times.into_offsets()?) {
            // AIPerf gives a later turn a `delay` and no timestamp.
            let offset = offset.or_else(|| row.think_time.and(known_times.get(&row.follows?).copied()));
            known_times.extend(row.name.zip(offset));
            match offset {
                Some(micros) => rows.push((Duration::from_micros(micros), row)),
                None => counts.drop_usable_row("with no timestamp", row.request.place),
            }
        }
        rows.sort_by_key(|(time, _)| *time);
        let (mut sessions, mut latest) = (Vec::<Session>::new(), HashMap::<u64, Latest>::new());
        for (time, Row { mut request, name, follows, elapsed, think_time }) in rows {
            let parent = follows.and_then(|name| latest.get(&name).copied());
            if let Some(parent) = parent {
                request.step.after = Some(parent.step);
                request.step.think_time = think_time.unwrap_or(time.saturating_sub(parent.ended));
            } else {
                let start = is_timed.then_some(time);
                sessions.push(Session { requests: Vec::with_capacity(1), start, block_tokens, shares_blocks: true });
            }
            let session = parent.map_or(sessions.len() - 1, |parent| parent.session);
            let requests = &mut sessions[session].requests;
            latest.extend(name.map(|name| (name, Latest { session, step: requests.len(), ended: time + elapsed })));
            requests.push(request);
        }
        Ok(sessions)
    }
}
