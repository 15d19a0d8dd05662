//! A figure in each window of a stage.

use std::time::Duration;

use super::estimate::{Coverage, Estimate, Missing, Reading};
use super::reason::Reason;
use crate::measure::figure::count;
use crate::measure::{Moment, Span};
use crate::plan::{Conversion, Measure, Range};

const MOST_WINDOWS: u64 = 1_000_000;

pub enum Answer {
    Whole(Reading),
    Windows(Vec<StageWindows>),
}

pub struct StageWindows {
    pub stage: String,
    pub(super) tiling: Tiling,
    pub(super) windows: Vec<Window>,
    /// Of the whole scope, since it is not known in which window a missing request belongs.
    pub(super) coverage: Coverage,
    /// Set if the windows hold rates of output tokens, and the measure follows from them.
    pub(super) conversion: Option<Conversion>,
}

/// Smaller than a [`Reading`], because one is kept for each window of a run.
#[derive(Clone, Debug)]
pub(super) enum Window {
    /// Nothing happened in it that the measure could judge.
    Skipped,
    Absent,
    Measured {
        value: Option<f64>,
        range: Range,
        count: u32,
        reason: Option<Box<Reason>>,
    },
}

impl From<Reading> for Window {
    fn from(reading: Reading) -> Self {
        match reading {
            Ok(estimate) => Self::Measured {
                value: estimate.value,
                range: estimate.range,
                count: estimate.count.map_or(0, |count| count.try_into().unwrap_or(u32::MAX)),
                reason: estimate.reason().cloned().map(Box::new),
            },
            Err(Missing::Excused(_)) => Self::Skipped,
            Err(_) => Self::Absent,
        }
    }
}

impl StageWindows {
    pub fn count(&self) -> usize {
        self.windows.len()
    }

    /// The start and end of a window, as times since the stage began.
    pub fn offsets(&self, index: usize) -> (Duration, Duration) {
        let (start, end) = self.tiling.bounds(index);
        (start - self.tiling.start, end - self.tiling.start)
    }

    pub fn reading(&self, index: usize, measure: &Measure) -> Reading {
        let reading = match self.windows.get(index).unwrap_or(&Window::Skipped) {
            Window::Skipped => Err(Missing::Excused("nothing in the window could be judged".into())),
            Window::Absent => Err(Missing::Absent("no request gave one".into())),
            Window::Measured { value, range, count, reason } => {
                let mut estimate =
                    Estimate::new(*value, Range::point(range.low), (*count > 0).then_some((*count).into()));
                match reason {
                    Some(reason) => estimate.widen(*range, (**reason).clone()),
                    None => estimate.range = *range,
                }
                Ok(estimate)
            }
        };
        let reading = self.coverage.applied_to(reading, measure)?;
        Ok(self.conversion.into_iter().fold(reading, Estimate::converted))
    }
}

/// The refusal, if stages of these lengths have more windows than the limit.
pub fn too_many_windows(lengths: impl Iterator<Item = Duration>, window: Duration) -> Option<String> {
    let tiling = |length| Tiling { start: Moment::default(), end: Moment::default() + length, window };
    let total = lengths.map(|length| tiling(length).count() as u64).fold(0, u64::saturating_add);
    (total > MOST_WINDOWS).then(|| {
        format!("that makes {} windows, and the most is {}; use longer ones", count(total), count(MOST_WINDOWS))
    })
}

/// A stage cut into windows from its start. A tail shorter than a window joins the one before.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub start: Moment,
    pub end: Moment,
    pub window: Duration,
}

impl Tiling {
    pub fn of(span: &Span, window: Duration) -> Self {
        Self { start: span.start, end: span.end, window }
    }

    /// The windows that some moment from `from` to `to` lies in.
    pub fn overlapping(&self, from: Moment, to: Moment) -> std::ops::Range<usize> {
        if to < self.start || from >= self.end { 0..0 } else { self.index(from)..self.index(to) + 1 }
    }

    fn micros(&self) -> u64 {
        u64::try_from(self.window.as_micros()).unwrap_or(u64::MAX).max(1)
    }

    pub fn count(&self) -> usize {
        ((self.end - self.start).as_micros() as u64 / self.micros()).max(1) as usize
    }

    /// A moment outside the stage gets the nearest window.
    pub fn index(&self, moment: Moment) -> usize {
        (((moment - self.start).as_micros() as u64 / self.micros()) as usize).min(self.count() - 1)
    }

    pub fn bounds(&self, index: usize) -> (Moment, Moment) {
        let edge = |index: usize| Moment::from_micros(self.start.micros() + self.micros() * index as u64);
        (edge(index), if index + 1 >= self.count() { self.end } else { edge(index + 1) })
    }
}
