//! Reads a trace in any file format. The names of its fields tell its dialect.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::timestamp::{Timestamps, Unit};
use crate::plan::Key;
use crate::workload::error::LoadError;
use crate::workload::formats::{self, ExpectedFields, FileSummary, RowError, fields};
use crate::workload::generator::Lengths;
use crate::workload::progress::LoadProgress;
use crate::workload::row_counts::Place;

const TIME_FIELDS: [&str; 4] = ["timestamp", "timestamp_s", "timestamp_ms", "due_ms"];
const INPUT_FIELDS: [&str; 5] = ["input_length", "ContextTokens", "Request tokens", "input_tokens", "prompt_tokens"];
const OUTPUT_FIELDS: [&str; 5] =
    ["output_length", "GeneratedTokens", "Response tokens", "output_tokens", "completion_tokens"];
const EXPECTED_FIELDS: &str = "`timestamp`, with `input_length` and `output_length` (Mooncake), `ContextTokens` and \
    `GeneratedTokens` (Azure), `Request tokens` and `Response tokens` (BurstGPT), or `input_tokens` and `output_tokens`";

pub struct Trace {
    /// In order of time.
    pub(super) requests: Vec<Request>,
    blocks: Vec<u64>,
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
    pub fn read(path: &Path, progress: &mut dyn LoadProgress) -> Result<Self, LoadError> {
        let names = [&TIME_FIELDS[..], &INPUT_FIELDS, &OUTPUT_FIELDS].concat();
        let expected = ExpectedFields { names, allows_plain_text: false, description: EXPECTED_FIELDS.to_owned() };
        let (mut requests, mut blocks, mut timestamps) = (Vec::new(), Vec::new(), Timestamps::default());
        let summary = formats::read_rows(path, &expected, progress, &mut |place, row| {
            let input = fields::count(row, &INPUT_FIELDS)?.ok_or(RowError::Dropped("with no input length"))?;
            let output = fields::count(row, &OUTPUT_FIELDS)?.ok_or(RowError::Dropped("with no output length"))?;
            if input == 0 || output == 0 {
                return Err(RowError::Dropped("with a length of 0, as failed requests have"));
            }
            let time =
                fields::filled(row, &TIME_FIELDS).filter(|(_, time)| !time.as_str().is_some_and(fields::is_missing));
            let (name, time) = time.ok_or(RowError::Dropped("with no timestamp"))?;
            timestamps.push(place, name, time, || unit(row, name))?;
            let first_block = blocks.len() as u32;
            blocks.extend(hash_ids(row)?);
            let (row, line) = (place.row as u32, place.line.unwrap_or(0) as u32);
            let blocks = first_block..blocks.len() as u32;
            requests.push(Request { micros: 0, lengths: Lengths { input, output }, blocks, row, line });
            Ok(())
        })?;
        let times = timestamps.into_offsets().map_err(|cause| summary.error(&cause))?;
        requests.iter_mut().zip(times).for_each(|(request, micros)| request.micros = micros);
        // Logs are written as requests end, not as they begin.
        requests.sort_unstable_by_key(|request| (request.micros, request.row));
        Ok(Self { requests, blocks, summary })
    }

    pub(super) fn has_blocks(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(super) fn blocks(&self, request: &Request) -> &[u64] {
        &self.blocks[request.blocks.start as usize..request.blocks.end as usize]
    }
}

/// What a bare number in the time field counts.
fn unit(row: &Value, time_field: &str) -> Option<Unit> {
    let has = |name| fields::find(row, &[name]).is_some();
    match time_field {
        _ if fields::same_name(time_field, "timestamp_s") => Some(Unit::Seconds),
        _ if !fields::same_name(time_field, "timestamp") => Some(Unit::Milliseconds),
        // Alibaba's Bailian traces have Mooncake's fields and a `chat_id`.
        _ if has("Request tokens") || (has("input_length") && has("chat_id")) => Some(Unit::Seconds),
        _ if has("input_length") => Some(Unit::Milliseconds),
        _ => None,
    }
}

fn hash_ids(row: &Value) -> Result<Vec<u64>, RowError> {
    let Some((name, value)) = fields::filled(row, &["hash_ids"]) else { return Ok(Vec::new()) };
    let id = |id: &Value| match id {
        Value::String(text) => Some(text.trim().parse().unwrap_or_else(|_| Key::new(0).named(text).bits())),
        Value::Number(number) => number.as_u64().or(number.as_i64().map(i64::cast_unsigned)).or_else(|| {
            let float = number.as_f64()?;
            Some(if (0.0..1e15).contains(&float) && float.fract() == 0.0 { float as u64 } else { float.to_bits() })
        }),
        _ => None,
    };
    let ids = fields::list(value).and_then(|ids| ids.iter().map(id).collect());
    ids.ok_or_else(|| fields::malformed(name, value, "a list of ids, such as [7, 8, 91]"))
}
