//! From a plan and a recorded run to verdicts. It is pure, so `run`, `judge` and `merge` share it.
//!
//! `assertion` judges what the scenario asserts, and `checks` what holds without being written. `baseline` matches an
//! earlier run, `history` picks the reference among many, and `message` words every reason for an inconclusive
//! verdict.

mod assertion;
mod baseline;
pub mod checks;
mod compatibility;
pub mod history;
pub mod lint;
pub mod message;
mod outcome;
mod rejudge;

pub use assertion::{
    Drift, Finding, Measured, Noise, Operands, Placed, Queries, Subject, USUAL_CONFIDENCE, abort_holds, place,
    read_operands,
};
pub use baseline::{Baseline, Results, baseline_defect};
pub use outcome::*;
pub use rejudge::with_new_assertions;
