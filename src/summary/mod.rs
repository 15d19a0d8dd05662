//! The result of a run: its verdicts, with the figures, timelines and warnings that reports show.

mod assertions;
mod causes;
mod change;
mod compare;
mod error_messages;
mod external;
mod grouping;
mod history;
mod overview;
mod result;
mod scenario;
#[cfg(test)]
mod tests;
mod timeline;
mod warnings;

pub use causes::{Against, ServerIdentity, WhatChanged, WorstRequest};
pub use change::{Change, Mark};
pub use compare::{Comparison, Row, ScenarioChanges, Section, compare};
pub use external::judge_external;
pub use history::{FigureTrend, RunStanding, ScenarioTrend, Standing, Trends, history_entries};
pub use result::*;
pub use scenario::{judge, measure_shard};
