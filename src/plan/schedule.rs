//! When requests are due: a pure, lazy function of the plan.

use std::time::Duration;

use super::{Arrival, Curve, Key};

/// The due times of an open-loop stage, from its start, in order.
pub struct Arrivals {}

impl Arrivals {
    /// It ends at `duration` or after `requests`, whichever comes first. `key` is the seed narrowed to the stage.
    pub fn new(curve: &Curve, arrival: Arrival, duration: Option<Duration>, requests: Option<u64>, key: Key) -> Self {
        todo!()
    }

    /// Once exhausted, when the stage ends: at its duration, or when the request after its last would be due.
    pub fn end(&self) -> Duration {
        todo!()
    }
}

impl Iterator for Arrivals {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        todo!()
    }
}

/// What the area under a rate curve says of a stage, without drawing any arrival.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Survey {
    /// Exact for even arrivals, else the mean.
    pub requests: u64,
    pub duration: Duration,
    pub peak: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CurveFault {
    /// Negative, not finite, or past the limit of a million.
    BadValue { seconds: f64, value: f64 },
    /// Thirty days of this load give only so many requests.
    NeverReaches { requests: u64 },
    /// More than a billion requests.
    TooManyRequests,
}

/// Checks a rate curve over the time that its stage will last. It is quick for any duration.
pub fn survey_rate(curve: &Curve, duration: Option<Duration>, requests: Option<u64>) -> Result<Survey, CurveFault> {
    todo!()
}

/// Checks a concurrency curve and gives its peak. With no duration, it must not stay below 1 for ever.
pub fn survey_concurrency(curve: &Curve, duration: Option<Duration>) -> Result<f64, CurveFault> {
    todo!()
}

/// How many requests a closed loop keeps in flight at `elapsed`.
pub fn concurrency_at(curve: &Curve, elapsed: Duration) -> u32 {
    todo!()
}
