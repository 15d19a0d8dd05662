//! Reads a session in kv-cache-tester's JSON: a list of requests, among which are subagents with lists of their own.

use std::time::Duration;

use serde_json::Value;

use super::session::{BlockIds, Request, Session, duration};
use crate::workload::datasets::spool::Spool;
use crate::workload::formats::{RowError, fields};
use crate::workload::generator::Lengths;
use crate::workload::prompt::Step;
use crate::workload::row_counts::Place;

const USUAL_BLOCK_TOKENS: u32 = 64;

struct Reader<'a> {
    requests: Vec<Request>,
    block_tokens: u32,
    place: Place,
    spool: &'a mut Spool,
}

pub fn is_session(row: &Value) -> bool {
    entries(row).is_some()
}

fn entries(agent: &Value) -> Option<&[Value]> {
    fields::find(agent, &["requests"])?.1.as_array().map(Vec::as_slice)
}

pub fn read(row: &Value, place: Place, block_tokens: Option<u32>, spool: &mut Spool) -> Result<Session, RowError> {
    let block_tokens = block_tokens.or(fields::count(row, &["block_size"])?).unwrap_or(USUAL_BLOCK_TOKENS).max(1);
    let mut reader = Reader { requests: Vec::new(), block_tokens, place, spool };
    reader.agent(row, None)?;
    if reader.requests.is_empty() {
        return Err(RowError::Dropped("with no requests"));
    }
    let shares_blocks = fields::find(row, &["hash_id_scope"]).is_some_and(|(_, scope)| scope == "global");
    Ok(Session { requests: reader.requests, start: None, block_tokens, shares_blocks })
}

impl Reader<'_> {
    /// `launch` says when a subagent starts. It returns the steps that end the agent's work.
    fn agent(&mut self, agent: &Value, mut launch: Option<Step>) -> Result<Vec<usize>, RowError> {
        let (mut previous, mut subagents) = (None, Vec::new());
        // A subagent's times count from its own start or from the session's, so only their differences are used.
        let mut previous_end = None;
        for entry in entries(agent).unwrap_or_default() {
            let time = duration(entry, "t", 1.0)?;
            let gap = time.zip(previous_end).map(|(time, end): (Duration, _)| time.saturating_sub(end));
            let next_step = |think_time| match (previous, &launch) {
                (None, Some(launch)) => launch.clone(),
                _ => Step { after: previous, think_time, ..Step::default() },
            };
            if is_session(entry) {
                let last_steps = self.agent(entry, Some(next_step(gap.unwrap_or_default())))?;
                let is_awaited = fields::find(entry, &["status"]).is_none_or(|(_, status)| status != "async_launched");
                subagents.extend(last_steps.into_iter().filter(|_| is_awaited));
                continue;
            }
            // It counts from the agent's own last reply, so it includes the time that its subagents took.
            let think_time = duration(entry, "think_time", 1.0)?.or(gap).unwrap_or_default();
            let step = Step { joins: std::mem::take(&mut subagents), ..next_step(think_time) };
            previous = Some(self.requests.len());
            self.request(entry, step, launch.take().is_some())?;
            previous_end =
                time.map(|time| Ok(time + duration(entry, "api_time", 1.0)?.unwrap_or_default())).transpose()?;
        }
        Ok(subagents.into_iter().chain(previous).collect())
    }

    fn request(&mut self, entry: &Value, step: Step, starts_subagent: bool) -> Result<(), RowError> {
        let length = |name: &str| {
            let missing = || RowError::Malformed(format!("request {} has no `{name}`", self.requests.len() + 1));
            fields::count(entry, &[name])?.ok_or_else(missing)
        };
        let lengths = Lengths { input: length("in")?, output: length("out")? };
        let blocks = BlockIds::read(entry, lengths.input, self.block_tokens, self.spool)?;
        self.requests.push(Request { step, lengths, blocks, starts_subagent, place: self.place });
        Ok(())
    }
}
