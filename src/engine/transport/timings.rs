//! When a reply's output came, kept apart from its record until the reply ends.

use std::time::Duration;

use crate::backend::Output;
use crate::measure::{Moment, ReadLag, Record};

/// Gaps gather here first, so that most tokens touch no heap memory.
const RECENT_GAPS: usize = 12;
/// A shorter delay is normal for any read of a socket.
const LEAST_READ_LAG: Duration = Duration::from_millis(1);

#[derive(Default)]
#[repr(C)]
pub struct Timings {
    last_byte: Moment,
    last_event: Option<Moment>,
    last_text: Option<Moment>,
    recent_count: u8,
    recent_gaps: [u32; RECENT_GAPS],
    gaps: Vec<u32>,
    first_event: Option<Moment>,
    read_lag: ReadLag,
    /// The arrival of the last piece that was read late.
    last_late: Option<Moment>,
}

impl Timings {
    pub fn new(head_came: Moment) -> Self {
        Self { last_byte: head_came, ..Self::default() }
    }

    pub fn last_byte(&self) -> Moment {
        self.last_byte
    }

    /// The last event that may have been a token, once any text has come.
    pub fn last_token(&self) -> Option<Moment> {
        self.last_text.and(self.last_event)
    }

    /// Events that arrive together share one time, which may be `late_by` too late. True if they hold the first text.
    pub fn stamp(&mut self, at: Moment, output: Output, late_by: Duration) -> bool {
        self.last_byte = at.max(self.last_byte);
        let (at, awaits_text) = (self.last_byte, self.last_text.is_none());
        if output.has_text {
            self.last_text = Some(at);
        }
        // A reply that is not streamed has no events, and is timed by its last byte.
        if late_by >= LEAST_READ_LAG && (output.events > 0 || self.last_event.is_none()) {
            self.note_lag(output.events, late_by, awaits_text);
        }
        for _ in 0..output.events {
            match self.last_event.replace(at) {
                Some(previous) => self.add_gap(at - previous),
                None => self.first_event = Some(at),
            }
        }
        awaits_text && output.has_text
    }

    /// Gives the record the times of all events. The reader then decides which of them were tokens.
    pub fn save_to(mut self, record: &mut Record) {
        self.keep_recent();
        let last_ms = self.lag_at_end();
        let max_ms = last_ms.into_iter().fold(self.read_lag.max_ms, f64::max);
        record.read_lag = (max_ms > 0.0).then_some(ReadLag { max_ms, last_ms, ..self.read_lag });
        (record.first_token, record.last_token, record.gaps) = (self.first_event, self.last_event, self.gaps);
    }

    /// Any event up to the first text may turn out to be the first token, and any from the last text to be the last.
    fn note_lag(&mut self, events: u32, late_by: Duration, awaits_text: bool) {
        let ms = late_by.as_micros() as f64 / 1e3;
        let at_least_this = |earlier: Option<f64>| Some(earlier.map_or(ms, |earlier| earlier.max(ms)));
        (self.read_lag.last_ms, self.last_late) = (at_least_this(self.lag_at_end()), Some(self.last_byte));
        if events > 0 {
            let lag = &mut self.read_lag;
            lag.events = lag.events.saturating_add(events);
            lag.max_ms = lag.max_ms.max(ms);
            lag.first_ms = if awaits_text { at_least_this(lag.first_ms) } else { lag.first_ms };
        }
    }

    fn lag_at_end(&self) -> Option<f64> {
        let earliest_end = self.last_text.or(self.first_event).unwrap_or(self.last_byte);
        self.read_lag.last_ms.filter(|_| self.last_late >= Some(earliest_end))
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

    /// Each piece is when it came in ms, its events, whether they hold text, and how late it may be in µs.
    fn record_of(pieces: impl IntoIterator<Item = (f64, u32, bool, u64)>) -> Record {
        let (mut timings, mut record) = (Timings::default(), Record::default());
        for (at, events, has_text, late_by) in pieces {
            timings.stamp(
                at.into(),
                Output { events, has_text: has_text && events > 0, ended: false },
                Duration::from_micros(late_by),
            );
        }
        timings.save_to(&mut record);
        record
    }

    #[test]
    fn only_output_is_timed_and_events_of_one_piece_share_a_time() {
        let record = record_of([(1.0, 0, false, 0), (5.0, 1, false, 0), (7.0, 2, true, 0), (9.0, 0, false, 0)]);
        let times = [record.first_token, record.last_token];
        assert_eq!((times, record.gaps), ([5.0, 7.0].map(|ms| Some(ms.into())), vec![2_000, 0]));
        let long = record_of((0..30).map(|index| (f64::from(index * index), 1, true, 0)));
        assert!(long.gaps.into_iter().eq((0..29).map(|index| 1_000 * (2 * index + 1))));
    }

    #[test]
    fn the_read_lag_counts_the_output_that_may_have_waited() {
        let lag = |pieces: &[(u32, u64)]| {
            let record = record_of(pieces.iter().zip(1..).map(|(it, at)| (f64::from(at), it.0, true, it.1)));
            record.read_lag.map(|it| (it.events, it.max_ms, it.first_ms, it.last_ms))
        };
        assert_eq!([lag(&[(1, 999)]), lag(&[(1, 0), (0, 9_000)]), lag(&[(0, 9_000), (1, 0)])], [None; 3]);
        assert_eq!(lag(&[(1, 0), (1, 12_500), (2, 3_000), (0, 0)]), Some((3, 12.5, None, Some(3.0))));
        assert_eq!(lag(&[(0, 50_000), (1, 40_000), (1, 0)]), Some((1, 40.0, Some(40.0), None)));
        assert_eq!(lag(&[(0, 0), (0, 40_000)]), Some((0, 40.0, None, Some(40.0))));
    }

    #[test]
    fn an_event_with_no_text_does_not_hide_the_read_lag_of_the_first_or_last_text() {
        let pieces = [(1.0, 1, false, 0), (2.0, 1, true, 5_000), (3.0, 1, true, 8_000), (4.0, 1, false, 2_000)];
        let lag = record_of(pieces).read_lag.unwrap();
        assert_eq!((lag.first_ms, lag.last_ms), (Some(5.0), Some(8.0)));
    }
}
