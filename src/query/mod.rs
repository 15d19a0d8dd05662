//! Works out a figure of a recorded run.

pub mod aggregate;
pub mod external;
pub mod scope;

pub use external::{ExternalResult, Pace};

use crate::measure::{Evidence, Recording};
use crate::plan::{Load, Scenario, Stage};

/// A scenario with all that was recorded of it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub plan: &'a Scenario,
    pub recording: &'a Recording,
    pub evidence: &'a dyn Evidence,
}

/// Whether a stage counts in its scenario's metrics.
pub fn is_measured(stage: &Stage) -> bool {
    !stage.warmup && !matches!(stage.load, Load::Search(_))
}
