//! The limits on a stage's load, and the ways in which a curve can break them.

use std::time::Duration;

/// The highest rate or concurrency.
pub const MAX_LOAD: f64 = 1e6;
pub const MAX_STAGE_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);
pub const MAX_STAGE_REQUESTS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CurveFault {
    /// Negative, not finite, or past the limit of a million.
    BadValue { seconds: f64, value: f64 },
    /// Thirty days of this load give only this many requests.
    NeverReaches { requests: u64 },
    /// More than a billion requests.
    TooManyRequests,
}
