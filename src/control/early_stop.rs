//! When a stage with `until = decided` is looked at, and which of its requests a look sees.

use std::io;

use crate::measure::{Evidence, Moment, Record, Recording, Scrape};

/// An unbroken load is first looked at when it has used this share of its budget.
const FIRST_SHARE: f64 = 0.1;
/// Fewer rounds say too little about the noise between them.
const FEWEST_ROUNDS: u64 = 8;
/// Each look reads the whole stage. With this much growth between two, all of them together read it six times.
const GROWTH: f64 = 1.2;

#[derive(Default)]
pub struct Looks {
    /// The share of the budget, or the number of rounds, at the last look.
    last: f64,
}

impl Looks {
    /// The share of its budget at which an unbroken load is looked at next.
    pub fn next_share(&self) -> f64 {
        (self.last * GROWTH).max(FIRST_SHARE)
    }

    pub fn take_at_share(&mut self, share: f64) {
        self.last = share;
    }

    /// Whether to look after this many interleaved rounds. After an even number, no target has gone first more often.
    pub fn take_after_round(&mut self, rounds: u64) -> bool {
        let is_due = rounds.is_multiple_of(2) && rounds >= FEWEST_ROUNDS && rounds as f64 >= self.last * GROWTH;
        if is_due {
            self.last = rounds as f64;
        }
        is_due
    }
}

/// A run without the requests of its last span from the first that has not ended. Those after it that have ended are
/// the quicker ones, and would flatter the server.
pub struct EndedPart<'a> {
    whole: &'a dyn Evidence,
    target: String,
    stage: String,
    first_unended: u64,
}

impl<'a> EndedPart<'a> {
    /// Also cuts the recording, at the time when that request was due. `None` if it has no span.
    pub fn cut(recording: &mut Recording, whole: &'a dyn Evidence, first_unended: u64, due: Moment) -> Option<Self> {
        let span = recording.spans.last_mut()?;
        span.end_with(due.max(span.start), first_unended);
        Some(Self { whole, target: span.target.clone(), stage: span.stage.clone(), first_unended })
    }
}

impl Evidence for EndedPart<'_> {
    fn records(&self, visit: &mut dyn FnMut(&Record)) -> io::Result<()> {
        self.whole.records(&mut |record| {
            if record.index < self.first_unended || *record.stage != self.stage || *record.target != self.target {
                visit(record);
            }
        })
    }

    fn scrapes(&self, visit: &mut dyn FnMut(&Scrape)) -> io::Result<()> {
        self.whole.scrapes(visit)
    }
}
