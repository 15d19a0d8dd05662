//! From a plan and a recorded run to a verdict. It is pure: `run`, `judge` and `merge` all come here.
//!
//! `exam` turns rules into questions, a `question::Source` such as `reading` answers them, and `finding` decides each
//! condition from the answers. `conduct` holds the rules that need no writing, and `overview` the figures for reports.

mod abort;
mod amend;
mod baseline;
mod blame;
mod change;
mod conduct;
mod decide;
mod digest;
mod exam;
mod finding;
mod foresee;
mod interval;
mod logic;
mod overview;
mod probe;
mod question;
mod reading;
mod remarks;
mod result;
mod scenario;
mod search;
#[cfg(test)]
mod tests;
mod timeline;

pub use abort::AbortWatch;
pub use amend::amend;
pub use change::{Change, Comparison, Mark, Section, Side, compare};
pub use digest::{Digest, Pace, judge_digest};
pub use foresee::foresee;
pub use probe::ProbeJudge;
pub use result::*;
pub use scenario::judge;
pub use search::next_probe;

use crate::measure::{Evidence, Recording};
use crate::plan::{Load, Scenario, Stage};

/// A scenario with all that was recorded of it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub plan: &'a Scenario,
    pub recording: &'a Recording,
    pub evidence: &'a dyn Evidence,
}

/// What `baseline.` refers to.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    /// The case of the same name in an earlier run. `judge` checks that it is whole and comparable.
    Run(Case<'a>),
    /// Another tool's result file.
    Digest(&'a Digest),
    /// There is none, for this reason. With `allowed`, assertions on it are skipped and are no error.
    Missing { reason: &'a str, allowed: bool },
}

/// Whether a stage counts in its scenario's metrics.
fn is_measured(stage: &Stage) -> bool {
    !stage.warmup && !matches!(stage.load, Load::Search(_))
}
