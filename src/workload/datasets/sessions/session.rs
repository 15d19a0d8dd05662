//! A session as its file has it, before `scale` and the limits apply.

use std::time::Duration;

use serde_json::Value;

use crate::workload::datasets::blocks;
use crate::workload::datasets::spool::{Spool, SpoolRange};
use crate::workload::formats::{RowError, fields, numbers};
use crate::workload::generator::Lengths;
use crate::workload::prompt::Step;
use crate::workload::row_counts::Place;

pub struct Session {
    /// At least one, in an order in which each waits only for earlier ones.
    pub requests: Vec<Request>,
    /// Since the first session's start, if the file says.
    pub start: Option<Duration>,
    pub block_tokens: u32,
    /// Whether an id stands for the same text in other sessions.
    pub shares_blocks: bool,
}

pub struct Request {
    pub step: Step,
    pub lengths: Lengths,
    pub blocks: Option<BlockIds>,
    pub starts_subagent: bool,
    /// Its row, or that of its whole session.
    pub place: Place,
}

/// A long session repeats thousands of ids in each request, so they are spooled, as runs of consecutive numbers.
#[derive(Clone, Copy)]
pub struct BlockIds(SpoolRange);

impl BlockIds {
    /// `None` if the request has no ids.
    pub fn read(request: &Value, tokens: u32, block_tokens: u32, spool: &mut Spool) -> Result<Option<Self>, RowError> {
        let ids = blocks::hash_ids(request)?;
        let fits = |size| blocks::fit(ids.len(), tokens, size);
        if !fits(block_tokens) {
            return Err(RowError::Malformed(format!(
                "a request {}",
                blocks::misfit(ids.len(), tokens, block_tokens, fits)
            )));
        }
        let runs: Vec<_> =
            ids.chunk_by(|id, next| id.checked_add(1) == Some(*next)).map(|run| (run[0], run.len())).collect();
        (!ids.is_empty()).then(|| spool.push(&runs).map(Self).map_err(RowError::Malformed)).transpose()
    }

    pub fn get(self, spool: &Spool) -> Vec<u64> {
        let runs: Vec<(u64, u64)> = spool.get(self.0);
        runs.into_iter().flat_map(|(first, count)| (0..count).map(move |number| first + number)).collect()
    }
}

/// A time that is not negative, in a field that counts `units` to the second.
pub fn duration(row: &Value, name: &str, units: f64) -> Result<Option<Duration>, RowError> {
    let Some((name, value)) = fields::filled(row, &[name]) else { return Ok(None) };
    let number = match value.as_str() {
        Some(text) if fields::is_missing(text) => return Ok(None),
        Some(text) => numbers::interpretations(text.trim()).into_iter().flatten().next(),
        None => value.as_f64(),
    };
    // A request that overlapped the one before has a negative wait.
    let time = number.filter(|number| *number < 1e12).map(|number| Duration::from_secs_f64(number.max(0.0) / units));
    time.map(Some).ok_or_else(|| fields::malformed(name, value, "a length of time, as a number"))
}
