//! Views of a result. Each gives text and writes nothing; terminal text has ANSI colours, which the console may strip.

pub mod external;
pub mod history;
pub mod plan;
pub mod progress;
pub mod style;
pub mod table;

mod annotations;
mod comparison;
mod csv;
mod finding;
mod grid;
mod html;
mod junit;
mod markdown;
mod run;
#[cfg(test)]
mod tests;
mod text;
mod wording;

pub use crate::measure::figure;
pub use annotations::render as github_annotations;
pub use comparison::{Compared, Side, text as comparison_text};
pub use csv::render as csv;
pub use html::{comparison as comparison_html, history as history_html, render as html};
pub use junit::render as junit;
pub use markdown::{comparison as comparison_markdown, summary as markdown};
pub use run::Run;
pub use style::printable;
pub use text::{closing as closing_text, scenario as scenario_text, whole as text};

/// The reports that every run's folder holds beside `results.json`, as file names and contents.
pub fn files(run: Run) -> Vec<(&'static str, String)> {
    vec![("junit.xml", junit(run.result)), ("summary.md", markdown(run.result)), ("report.html", html(run))]
}
