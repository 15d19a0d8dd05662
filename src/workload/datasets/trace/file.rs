//! Reads a trace in any file format. The names of its fields tell its dialect.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::plan::TimeUnit;
use crate::workload::datasets::blocks::hash_ids;
use crate::workload::datasets::times::{RowTimes, TIME_FIELDS};
use crate::workload::error::LoadError;
use crate::workload::formats::{self, ExpectedFields, FileSummary, RowError, fields};
use crate::workload::generator::Lengths;
use crate::workload::progress::LoadProgress;
use crate::workload::row_counts::Place;

const INPUT_FIELDS: [&str; 5] = ["input_length", "ContextTokens", "Request tokens", "input_tokens", "prompt_tokens"];
const OUTPUT_FIELDS: [&str; 5] =
    ["output_length", "GeneratedTokens", "Response tokens", "output_tokens", "completion_tokens"];
const EXPECTED_FIELDS: &str = "`timestamp`, with `input_length` and `output_length` (Mooncake), `ContextTokens` and \
    `GeneratedTokens` (Azure), `Request tokens` and `Response tokens` (BurstGPT), or `input_tokens` and `output_tokens`";

pub struct Trace {
    /// In order of time.
    pub(super) requests: Vec<Request>,
    blocks: Vec<u64>,
    pub(super) is_timed: bool,
    pub(super) summary: FileSummary,
}

/// Its fields are compact, because a trace may have tens of millions of requests.
pub struct Request {
    /// Since the trace's first request.
    micros: u64,
    pub lengths: Lengths,
    blocks: Range<u32>,
    row: u32,
    /// 0 in a file that has no lines.
    line: u32,
}

impl Request {
    pub fn time(&self) -> Duration {
        Duration::from_micros(self.micros)
    }

    pub fn place(&self) -> Place {
        Place { row: self.row.into(), line: Some(self.line.into()).filter(|line| *line > 0) }
    }
}

impl Trace {
    pub fn read(path: &Path, unit: Option<TimeUnit>, progress: &mut dyn LoadProgress) -> Result<Self, LoadError> {
        let (mut requests, mut blocks, mut times) = (Vec::new(), Vec::new(), RowTimes::new(unit));
        let mut summary = formats::read_rows(path, &expected_fields(), progress, &mut |place, row| {
            let lengths = lengths(row)?;
            times.push(place, row)?;
            let first_block = blocks.len() as u32;
            blocks.extend(hash_ids(row)?);
            let (row, line) = (place.row as u32, place.line.unwrap_or(0) as u32);
            let blocks = first_block..blocks.len() as u32;
            requests.push(Request { micros: 0, lengths, blocks, row, line });
            Ok(())
        })?;
        let is_timed = times.is_timed();
        let mut offsets = times.into_offsets().map_err(|cause| summary.error(&cause))?;
        requests.retain_mut(|request| {
            let offset = offsets.next().flatten();
            match offset {
                Some(micros) => request.micros = micros,
                None => summary.counts.drop_usable_row("with no timestamp", request.place()),
            }
            offset.is_some()
        });
        // Logs are written as requests end, not as they begin.
        requests.sort_unstable_by_key(|request| (request.micros, request.row));
        Ok(Self { requests, blocks, is_timed, summary })
    }

    pub(super) fn has_blocks(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(super) fn blocks(&self, request: &Request) -> &[u64] {
        &self.blocks[request.blocks.start as usize..request.blocks.end as usize]
    }
}

pub fn expected_fields() -> ExpectedFields<'static> {
    let names = [&TIME_FIELDS[..4], &INPUT_FIELDS, &OUTPUT_FIELDS].concat();
    let used = [&TIME_FIELDS[..], &INPUT_FIELDS, &OUTPUT_FIELDS, &["hash_ids", "chat_id"]].concat();
    ExpectedFields { names, used: Some(used), allows_plain_text: false, description: EXPECTED_FIELDS.to_owned() }
}

pub fn lengths(row: &Value) -> Result<Lengths, RowError> {
    let input = fields::count(row, &INPUT_FIELDS)?.ok_or(RowError::Dropped("with no input length"))?;
    let output = fields::count(row, &OUTPUT_FIELDS)?.ok_or(RowError::Dropped("with no output length"))?;
    if input == 0 || output == 0 {
        return Err(RowError::Dropped("with a length of 0, as failed requests have"));
    }
    Ok(Lengths { input, output })
}
