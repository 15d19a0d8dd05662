//! Judges `assert`, `require` and `abort if` lines.
//!
//! `evaluate` asks for the figures that the rules need, and `decide` turns those of one comparison into a verdict.

mod decide;
mod evaluate;
mod finding;
mod placed;
mod propagation;

pub use decide::abort_holds;
pub use evaluate::Queries;
pub use finding::{Finding, constant_limit};
pub use placed::{Placed, place};
pub use propagation::{Measured, Operands};
