//! What one record shows of its request: its outcome, and the range of each of its metrics.

mod condition;
mod gaps;
mod metrics;
mod sample;

pub use metrics::{Outcome, Request};
pub use sample::{Cause, Sample, UNBOUNDED, in_units};
