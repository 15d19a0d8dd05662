//! A file of recorded requests. Their bodies wait in a spool, and only their times and lengths stay in memory.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{body, row};
use crate::plan::{BackendTraits, Key, RecordedSource};
use crate::workload::datasets::limits;
use crate::workload::datasets::spool::{Spool, SpoolRange};
use crate::workload::datasets::times::{RowTimes, TIME_FIELDS};
use crate::workload::error::LoadError;
use crate::workload::formats::{self, ExpectedFields, FileSummary, RowError};
use crate::workload::generator::Lengths;
use crate::workload::progress::LoadProgress;
use crate::workload::row_counts::{Place, RowCounts};
use crate::workload::tokenizer::SALT_WORDS;

pub struct Log {
    /// In order of time. A row that names no session is one of its own.
    pub(super) sessions: Vec<Vec<Request>>,
    pub(super) is_timed: bool,
    pub(super) is_salted: bool,
    pub(super) keeps_model: bool,
    pub(super) summary: FileSummary,
    spool: Spool,
}

pub struct Request {
    /// Since the log's first request.
    pub micros: u64,
    pub lengths: Lengths,
    /// Whether the output length is that of the recorded reply.
    pub has_length: bool,
    body: SpoolRange,
    session: Option<u64>,
    pub place: Place,
}

impl Log {
    pub fn read(
        source: &RecordedSource,
        backend: BackendTraits,
        is_salted: bool,
        progress: &mut dyn LoadProgress,
    ) -> Result<Self, LoadError> {
        let form = backend.recorded_form.ok_or_else(|| {
            format!("the `{}` backend cannot send recorded bodies; a `file` dataset converts them", backend.name)
        })?;
        let expected = ExpectedFields {
            names: [&row::BODY_FIELDS[..], &row::SESSION_FIELDS, &TIME_FIELDS[..4], &[form.prompt_field]].concat(),
            allows_plain_text: false,
            used: None,
            description: format!("a request with `{}`, as the row or under `body`", form.prompt_field),
        };
        let (mut requests, mut spool) = (Vec::new(), Spool::default());
        let (mut times, mut unsent) = (RowTimes::new(source.time_unit), RowCounts::default());
        let mut summary = formats::read_rows(&source.path, &expected, progress, &mut |place, value| {
            let mut row = row::read(value, form, backend.task)?;
            if is_salted && body::token_ids(&row.body).is_some() {
                return Err(RowError::Dropped("with token ids for a prompt, which need `salt = false`"));
            }
            let salts = if is_salted { body::salts(&row.body) } else { 0 };
            // The line break after a salt is one more token.
            let input = body::estimate_input(&row.body).saturating_add(salts * (SALT_WORDS + 1));
            let lengths = Lengths { input, output: row.length.or(row.cap).unwrap_or(0) };
            limits::check(source.limits, lengths).map_err(RowError::Dropped)?;
            times.push(place, value)?;
            for name in row.removed.drain(..) {
                unsent.note_incomplete(&format!("with `{name}`, which may hold a key or choose a host"), place);
            }
            requests.push(Request {
                micros: 0,
                lengths,
                has_length: row.length.is_some(),
                body: spool.push(&row.body).map_err(RowError::Malformed)?,
                session: row.session.map(|name| Key::new(0).named(&name).bits()),
                place,
            });
            Ok(())
        })?;
        summary.counts.incomplete = unsent.incomplete;
        let is_timed = times.is_timed();
        let offsets = times.into_offsets().map_err(|cause| summary.error(&cause))?;
        let mut timed = Vec::with_capacity(requests.len());
        for (request, offset) in requests.into_iter().zip(offsets) {
            match offset {
                Some(micros) => timed.push(Request { micros, ..request }),
                None => summary.counts.drop_usable_row("with no timestamp", request.place),
            }
        }
        if timed.is_empty() {
            return Err(summary.no_usable_rows(&summary.counts));
        }
        Ok(Self { sessions: sessions(timed), is_timed, is_salted, keeps_model: source.keep_model, summary, spool })
    }

    pub(super) fn body(&self, request: &Request) -> Map<String, Value> {
        self.spool.get(request.body)
    }
}

fn sessions(mut requests: Vec<Request>) -> Vec<Vec<Request>> {
    // Logs are written as requests end, not as they begin.
    requests.sort_unstable_by_key(|request| (request.micros, request.place.row));
    let (mut sessions, mut by_name) = (Vec::<Vec<Request>>::new(), HashMap::new());
    for request in requests {
        let index = request.session.map_or(sessions.len(), |name| *by_name.entry(name).or_insert(sessions.len()));
        match sessions.get_mut(index) {
            Some(session) => session.push(request),
            None => sessions.push(vec![request]),
        }
    }
    sessions
}
