//! What a history keeps of a run, and what it shows of all its runs.

mod figures;
mod summarise;
mod trend;

pub use summarise::history_entries;
pub use trend::{FigureTrend, RunStanding, ScenarioTrend, Standing, Trends};
