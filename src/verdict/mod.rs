//! From a plan and a recorded run to a verdict. It is pure: `run`, `judge` and `merge` all come here.
//!
//! `exam` turns rules into questions, a `question::Source` such as `reading` answers them, and `finding` decides each
//! condition from the answers. `conduct` holds the rules that need no writing, and `overview` the figures for reports.

pub mod baseline;
pub mod blame;
pub mod checks;
pub mod evaluate;
pub mod finding;
pub mod lint;
pub mod logic;
mod outcome;
pub mod propagation;
pub mod rejudge;

pub use lint::foresee;
pub use rejudge::amend;

pub use outcome::*;

use crate::query::{Case, ExternalResult};

/// What `baseline.` refers to.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    /// The case of the same name in an earlier run. `judge` checks that it is whole and comparable.
    Run(Case<'a>),
    /// Another tool's result file.
    ExternalResult(&'a ExternalResult),
    /// There is none, for this reason. With `allowed`, assertions on it are skipped and are no error.
    Missing { reason: &'a str, allowed: bool },
}
