//! From a plan and a recorded run to a verdict. It is pure: `run`, `judge` and `merge` all come here.

mod result;

use std::io;

pub use result::*;

use crate::measure::{Abort, Evidence, Moment, Probe, Record, Recording, Span, Waiting};
use crate::plan::{Scenario, Search, Stage};
use crate::syntax::Diagnostic;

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
    /// There is none, for this reason. With `allowed`, assertions on it are skipped and are no error.
    Missing { reason: &'a str, allowed: bool },
}

pub fn judge(case: Case, baseline: Baseline) -> io::Result<ScenarioResult> {
    todo!()
}

/// What can be said before a run: stages too short for their percentiles or their confidence.
pub fn foresee(plan: &Scenario) -> Vec<Diagnostic> {
    todo!()
}

/// Checks a scenario's `abort if` lines on one target while it runs.
pub struct AbortWatch {}

impl AbortWatch {
    pub fn new(plan: &Scenario, target: &str) -> Self {
        todo!()
    }

    pub fn observe(&mut self, record: &Record) {
        todo!()
    }

    /// Called each second. `stage` is the index of the one now running, or last run.
    pub fn check(&mut self, now: Moment, stage: usize, waiting: &[Waiting]) -> Option<Abort> {
        todo!()
    }
}

/// The load to try after these probes of one search on one target, or `None` when the search is over.
pub fn next_probe(search: &Search, probes: &[Probe]) -> Option<f64> {
    todo!()
}

/// Judges one probe of a search while it runs.
pub struct ProbeJudge {}

impl ProbeJudge {
    pub fn new(plan: &Scenario, stage: &Stage, search: &Search, load: f64, start: Moment) -> Self {
        todo!()
    }

    pub fn observe(&mut self, record: &Record) {
        todo!()
    }

    /// Called each second. When true, the engine stops sending and lets the probe drain.
    pub fn is_hopeless(&mut self, now: Moment, waiting: &[Waiting]) -> bool {
        todo!()
    }

    /// Called once the probe has drained.
    pub fn finish(self, span: &Span) -> Probe {
        todo!()
    }
}
