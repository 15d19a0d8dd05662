//! Views of a result. Each gives text and writes nothing; terminal text has ANSI colours, which the console may strip.

pub mod compare;
pub mod external;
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
#[cfg(test)]
mod tests;
mod text;
mod wording;

pub use crate::measure::figure;
pub use annotations::render as github_annotations;
pub use csv::render as csv;
pub use html::render as html;
pub use junit::render as junit;
pub use markdown::render as markdown;
pub use style::printable;
pub use text::{closing as closing_text, whole as text};

use crate::plan::Scenario;
use crate::summary::{RunResult, ScenarioResult};

/// A result with the plans that it came from, which are matched by name.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub result: &'a RunResult,
    pub plans: &'a [Scenario],
}

/// For the terminal, when a scenario ends: its stage tables, assertions, warnings and verdict.
pub fn scenario_text(result: &ScenarioResult) -> String {
    text::scenario(result)
}

/// The reports that every run's folder holds beside `results.json`, as file names and contents.
pub fn files(run: Run) -> Vec<(&'static str, String)> {
    vec![("junit.xml", junit(run.result)), ("summary.md", markdown(run.result)), ("report.html", html(run))]
}
