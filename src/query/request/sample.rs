//! One value of a request's metric, with its range.

use crate::measure::steps_per_unit;
use crate::plan::{Range, RequestMetric};

/// Stands for a time that never came. It is far above any real one, and small enough for a histogram.
pub const UNBOUNDED: u64 = 1 << 52;

/// In the steps of [`crate::measure::Record::samples`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// `None` if the reply does not show it.
    pub value: Option<u64>,
    pub low: u64,
    pub high: u64,
    /// What widened the range most.
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    ClientDelay,
    Buffered,
    NotReported,
    EstimatedTokens,
    Abandoned,
}

impl Sample {
    pub fn exact(value: u64) -> Self {
        Self { value: Some(value), low: value, high: value, cause: Cause::ClientDelay }
    }

    /// A value that benchrun's own delay may have raised by this much.
    pub fn delayed(value: u64, delay: u64) -> Self {
        Self { low: value.saturating_sub(delay), ..Self::exact(value) }
    }

    pub fn at_most(high: u64, cause: Cause) -> Self {
        Self { value: None, low: 0, high, cause }
    }

    pub fn widened(self, low: u64, high: u64, cause: Cause) -> Self {
        let wider = Self { low: self.low.min(low), high: self.high.max(high), ..self };
        if wider.width() > 2 * self.width() { Self { cause, ..wider } } else { wider }
    }

    pub fn width(self) -> u64 {
        self.high - self.low
    }

    pub fn range(self, metric: RequestMetric) -> Range {
        Range::new(in_units(self.low, metric), in_units(self.high, metric))
    }
}

/// In milliseconds or tokens.
pub fn in_units(steps: u64, metric: RequestMetric) -> f64 {
    if steps >= UNBOUNDED / 2 { f64::INFINITY } else { steps as f64 / steps_per_unit(metric) }
}
