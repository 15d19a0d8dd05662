//! Judges `assert`, `require` and `abort if` lines.
//!
//! `evaluate` asks for the figures that the rules need, and `decide` turns those of one comparison into a verdict.
//! `noise` and `pair` say how far those figures can be trusted, at the level that `confidence` sets.

mod advice;
mod confidence;
mod decide;
mod evaluate;
mod finding;
mod noise;
mod pair;
mod placed;
mod propagation;

pub use decide::{USUAL_CONFIDENCE, abort_holds};
pub use evaluate::{Queries, read_operands};
pub use finding::{Finding, Subject, constant_limit};
pub use noise::{Drift, Noise};
pub use placed::{Placed, place};
pub use propagation::{Measured, Operands};
