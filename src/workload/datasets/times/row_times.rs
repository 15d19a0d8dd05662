//! Finds each row's timestamp, and the unit of one that is a bare number.

use serde_json::Value;

use super::timestamp::Timestamps;
use crate::plan::TimeUnit;
use crate::workload::formats::{RowError, fields, numbers};
use crate::workload::row_counts::Place;

pub const TIME_FIELDS: [&str; 9] =
    ["timestamp", "timestamp_s", "timestamp_ms", "due_ms", "@timestamp", "start_time", "created_at", "time", "ts"];
/// Mooncake's traces have some 200 between requests. Far less is what a trace in seconds would have.
const LEAST_MEAN_GAP_IN_MS: u64 = 10;
/// A larger number is a Unix time, whose size tells its unit.
const LARGEST_OFFSET: f64 = 1e9;
const REMEDY: &str = "set `time_unit` to `s` or `ms`";

pub struct RowTimes {
    given_unit: Option<TimeUnit>,
    timestamps: Timestamps,
    /// For each row.
    has_time: Vec<bool>,
    /// Whether numbers are taken for milliseconds only because the other fields have Mooncake's names.
    presumes_unit: bool,
}

impl RowTimes {
    pub fn new(given_unit: Option<TimeUnit>) -> Self {
        Self { given_unit, timestamps: Timestamps::default(), has_time: Vec::new(), presumes_unit: false }
    }

    pub fn push(&mut self, place: Place, row: &Value) -> Result<(), RowError> {
        let time = fields::filled(row, &TIME_FIELDS).filter(|(_, time)| !time.as_str().is_some_and(fields::is_missing));
        self.has_time.push(time.is_some());
        let Some((name, time)) = time else { return Ok(()) };
        let mut unit = unit_in_name(name).or(self.given_unit).or_else(|| unit_of_dialect(row));
        let number = time.as_str().map_or([time.as_f64(); 2], |text| numbers::interpretations(text.trim()));
        let offsets: Vec<_> = number.into_iter().flatten().filter(|number| *number < LARGEST_OFFSET).collect();
        // guidellm and vLLM write Mooncake's names with times in seconds.
        if unit.is_none() && !offsets.is_empty() && fields::find(row, &["input_length"]).is_some() {
            if offsets.iter().all(|offset| offset.fract() != 0.0) {
                let doubt = format!("whole milliseconds, as Mooncake has them; {REMEDY}");
                return Err(fields::malformed(name, time, &doubt));
            }
            (unit, self.presumes_unit) = (Some(TimeUnit::Milliseconds), true);
        }
        self.timestamps.push(place, name, time, || unit)
    }

    /// Whether any row has a timestamp. Those with none are then of no use.
    pub fn is_timed(&self) -> bool {
        self.has_time.contains(&true)
    }

    /// For each row, the microseconds since the earliest. They are all 0 if no row has a timestamp.
    pub fn into_offsets(self) -> Result<impl Iterator<Item = Option<u64>>, String> {
        let (is_timed, offsets) = (self.is_timed(), self.timestamps.into_offsets()?);
        let (span_ms, gaps) = (offsets.iter().max().unwrap_or(&0) / 1000, offsets.len().saturating_sub(1) as u64);
        if self.presumes_unit && (1..gaps * LEAST_MEAN_GAP_IN_MS).contains(&span_ms) {
            let rows = gaps + 1;
            return Err(format!(
                "as milliseconds, `timestamp` would put {rows} requests within {span_ms} ms; {REMEDY}"
            ));
        }
        let mut offsets = offsets.into_iter();
        Ok(self
            .has_time
            .into_iter()
            .map(move |has_time| if has_time { offsets.next() } else { (!is_timed).then_some(0) }))
    }
}

fn unit_in_name(name: &str) -> Option<TimeUnit> {
    let units = [
        ("timestamp_s", TimeUnit::Seconds),
        ("timestamp_ms", TimeUnit::Milliseconds),
        ("due_ms", TimeUnit::Milliseconds),
    ];
    units.into_iter().find_map(|(known, unit)| fields::same_name(name, known).then_some(unit))
}

/// BurstGPT's traces count seconds, as do Bailian's, which have Mooncake's fields and a `chat_id`.
fn unit_of_dialect(row: &Value) -> Option<TimeUnit> {
    let has = |name| fields::find(row, &[name]).is_some();
    (has("Request tokens") || (has("input_length") && has("chat_id"))).then_some(TimeUnit::Seconds)
}
