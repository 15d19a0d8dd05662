//! Views of a result. Each gives text and does no I/O; terminal text has ANSI colours, which the console may strip.

pub mod compare;
pub mod figure;
pub mod plan;
pub mod progress;
pub mod style;
pub mod table;

mod annotations;
mod csv;
mod finding;
mod grid;
mod html;
mod junit;
mod markdown;
mod text;
mod wording;

pub use style::printable;

use crate::plan::Scenario;
use crate::verdict::{RunResult, ScenarioResult};

/// A result with the plans that it came from, which are matched by name.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub result: &'a RunResult,
    pub plans: &'a [Scenario],
}

/// For the terminal, when a scenario ends: its stage tables, assertions, warnings and verdict.
pub fn scenario_text(result: &ScenarioResult, _plan: Option<&Scenario>) -> String {
    text::scenario(result)
}

/// For the terminal, when a run ends: what failed, then the line with the counts.
pub fn closing_text(result: &RunResult) -> String {
    text::closing(result)
}

/// Workflow commands that make GitHub Actions mark each failing line.
pub fn github_annotations(result: &RunResult) -> String {
    annotations::render(result)
}

/// The reports that every run's folder holds beside `results.json`, as file names and contents.
pub fn files(run: Run) -> Vec<(&'static str, String)> {
    vec![
        ("junit.xml", junit::render(run.result)),
        ("summary.md", markdown::render(run.result)),
        ("report.html", html::render(run)),
    ]
}
