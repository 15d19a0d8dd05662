//! What a report is made from.

use crate::plan::Scenario;
use crate::summary::RunResult;

/// A result with the plans that it came from, which are matched by name.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub result: &'a RunResult,
    pub plans: &'a [Scenario],
}
