//! When a reply's output came, kept apart from its record until the reply ends.

use std::time::Duration;

use crate::backend::Output;
use crate::measure::{Moment, ReadLag, Record};

/// Gaps gather here first, which spares most tokens a visit to the heap.
const RECENT_GAPS: usize = 12;
/// A shorter delay is no more than any reading of a socket has.
const LEAST_READ_LAG: Duration = Duration::from_millis(1);

#[derive(Default)]
#[repr(C)]
pub struct Timings {
    last_byte: Moment,
    last_token: Option<Moment>,
    has_answer: bool,
    recent_count: u8,
    recent_gaps: [u32; RECENT_GAPS],
    gaps: Vec<u32>,
    first_token: Option<Moment>,
    first_answer: Option<Moment>,
    read_lag: Option<ReadLag>,
}

impl Timings {
    pub fn new(head_came: Moment) -> Self {
        Self { last_byte: head_came, ..Self::default() }
    }

    pub fn last_byte(&self) -> Moment {
        self.last_byte
    }

    pub fn last_token(&self) -> Option<Moment> {
        self.last_token
    }

    /// Events that arrive together share one time, which may be `late_by` too late. True if they hold the first token.
    pub fn stamp(&mut self, at: Moment, output: Output, late_by: Duration) -> bool {
        self.last_byte = at.max(self.last_byte);
        if output.events == 0 {
            return false;
        }
        let (at, is_first) = (self.last_byte, self.last_token.is_none());
        for _ in 0..output.events {
            match self.last_token.replace(at) {
                Some(previous) => self.add_gap(at - previous),
                None => self.first_token = Some(at),
            }
        }
        if output.answer && !self.has_answer {
            (self.has_answer, self.first_answer) = (true, Some(at));
        }
        if late_by >= LEAST_READ_LAG {
            let lag = self.read_lag.get_or_insert_default();
            lag.events = lag.events.saturating_add(output.events);
            lag.max_ms = lag.max_ms.max(late_by.as_micros() as f64 / 1e3);
        }
        is_first
    }

    pub fn save_to(mut self, record: &mut Record) {
        self.keep_recent();
        (record.first_token, record.first_answer) = (self.first_token, self.first_answer);
        (record.last_token, record.gaps) = (self.last_token, self.gaps);
        record.read_lag = self.read_lag;
    }

    fn add_gap(&mut self, gap: Duration) {
        if usize::from(self.recent_count) == RECENT_GAPS {
            self.keep_recent();
        }
        self.recent_gaps[usize::from(self.recent_count)] = gap.as_micros().try_into().unwrap_or(u32::MAX);
        self.recent_count += 1;
    }

    fn keep_recent(&mut self) {
        self.gaps.extend_from_slice(&self.recent_gaps[..std::mem::take(&mut self.recent_count).into()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each piece is when it came in ms, its events, whether they answer, and how late it may be in µs.
    fn record_of(pieces: impl IntoIterator<Item = (f64, u32, bool, u64)>) -> Record {
        let (mut timings, mut record) = (Timings::default(), Record::default());
        for (at, events, answer, late_by) in pieces {
            timings.stamp(at.into(), Output { events, answer, ended: false }, Duration::from_micros(late_by));
        }
        timings.save_to(&mut record);
        record
    }

    #[test]
    fn only_output_is_timed_and_events_of_one_piece_share_a_time() {
        let record = record_of([(1.0, 0, false, 0), (5.0, 1, false, 0), (7.0, 2, true, 0), (9.0, 0, false, 0)]);
        let times = [record.first_token, record.first_answer, record.last_token];
        assert_eq!((times, record.gaps), ([5.0, 7.0, 7.0].map(|ms| Some(ms.into())), vec![2_000, 0]));
        let long = record_of((0..30).map(|index| (f64::from(index * index), 1, true, 0)));
        assert!(long.gaps.into_iter().eq((0..29).map(|index| 1_000 * (2 * index + 1))));
    }

    #[test]
    fn the_read_lag_counts_the_output_that_may_have_waited() {
        let lag = |pieces: &[(u32, u64)]| record_of(pieces.iter().map(|it| (1.0, it.0, true, it.1))).read_lag;
        assert_eq!([lag(&[(1, 999)]), lag(&[(1, 0), (0, 9_000)])], [None, None]);
        assert_eq!(lag(&[(1, 0), (1, 12_500), (2, 3_000)]), Some(ReadLag { events: 3, max_ms: 12.5 }));
    }
}
