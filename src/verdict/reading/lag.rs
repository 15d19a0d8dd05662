//! What a record might have said, had benchrun been on time.

use itertools::Itertools;

use crate::measure::{Moment, ReadLag, Record};

/// As if the request had been sent on time, served just as fast, and read at once. Its `lag` stays.
pub fn removed(record: &Record) -> Record {
    let lag = record.lag().unwrap_or_default().as_micros() as u64;
    let (late_events, read_lag) = read_lag(record);
    let earlier = |moment: Moment, by: u64| Moment::from_micros(moment.micros().saturating_sub(by));
    let first_token = record.first_token.map(|moment| earlier(moment, lag));
    let after_first = |moment| earlier(moment, lag + u64::from(read_lag)).max(first_token.unwrap_or_default());
    let mut gaps = record.gaps.clone();
    if late_events > 0 {
        gaps.iter_mut().k_largest(late_events).for_each(|gap| *gap = gap.saturating_sub(read_lag));
    }
    Record {
        first_token,
        first_answer: record.first_answer.map(after_first),
        last_token: record.last_token.map(after_first),
        done: after_first(record.done),
        gaps,
        ..record.clone()
    }
}

/// An event that is stamped late shortens the gap after it, so the shortest gaps are taken to be those.
pub fn unbunched(record: &Record) -> Record {
    let (late_events, read_lag) = read_lag(record);
    let mut record = record.clone();
    record.gaps.iter_mut().k_smallest(late_events).for_each(|gap| *gap = gap.saturating_add(read_lag));
    record
}

/// How many gaps it touched, and by how many microseconds at most.
fn read_lag(record: &Record) -> (usize, u32) {
    let ReadLag { events, max_ms } = record.read_lag.unwrap_or_default();
    (record.gaps.len().min(events as usize), (max_ms * 1e3).round() as u32)
}
