//! What a record might have said, had benchrun been on time.

use std::time::Duration;

use itertools::Itertools;

use crate::measure::{Moment, ReadLag, Record};

/// As if the request had been sent on time, served just as fast, and read at once. Its `lag` stays.
pub fn removed(record: &Record) -> Record {
    let (lag, read) = (record.lag().unwrap_or_default(), record.read_lag.unwrap_or_default());
    let on_time = |at: Moment, late_ms: Option<f64>| came(record, at, late_ms).earlier_by(lag);
    let first_token = record.first_token.map(|at| on_time(at, read.first_ms));
    // What follows moves at least as far as the first token did, or an excuse for `ttft` would count against `tpot`.
    let moved = record.first_token.zip(first_token).map_or(lag, |(read_at, came_at)| read_at - came_at);
    let after_first =
        |at: Moment, late_ms| on_time(at, late_ms).min(at.earlier_by(moved)).max(first_token.unwrap_or_default());
    let answer_ms = if record.first_answer == record.first_token { read.first_ms } else { Some(read.max_ms) };
    let last_token = record.last_token.map(|at| after_first(at, read.last_ms));
    let (late_gaps, most) = late_gaps(record);
    let mut record = Record {
        first_token,
        first_answer: record.first_answer.map(|at| after_first(at, answer_ms)),
        last_token,
        done: after_first(record.done, read.last_ms).max(last_token.unwrap_or_default()),
        ..record.clone()
    };
    record.gaps.iter_mut().k_largest(late_gaps).for_each(|gap| *gap = gap.saturating_sub(most));
    record
}

/// An event that is stamped late shortens the gap after it, so the shortest gaps are taken to be those.
pub fn unbunched(record: &Record) -> Record {
    let (late_gaps, most) = late_gaps(record);
    let first_ms = record.read_lag.and_then(|it| it.first_ms);
    let mut record = Record { first_token: record.first_token.map(|at| came(record, at, first_ms)), ..record.clone() };
    record.gaps.iter_mut().k_smallest(late_gaps).for_each(|gap| *gap = gap.saturating_add(most));
    record
}

/// The earliest that something stamped `at` may have come.
fn came(record: &Record, at: Moment, late_ms: Option<f64>) -> Moment {
    let late_by = Duration::from_micros(late_ms.map_or(0, micros).into());
    at.earlier_by(late_by).max(record.sent.unwrap_or_default().min(at))
}

/// How many gaps late reading touched, and by how many microseconds at most.
fn late_gaps(record: &Record) -> (usize, u32) {
    let ReadLag { events, max_ms, .. } = record.read_lag.unwrap_or_default();
    (record.gaps.len().min(events as usize), micros(max_ms))
}

fn micros(ms: f64) -> u32 {
    (ms * 1e3).round() as u32
}
