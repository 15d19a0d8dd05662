//! A history in memory: a summary of each run of each scenario, and the reference that `baseline.` means with one.

mod entry;
mod reference;
mod scenarios;

pub use entry::{Entry, Figure, RunInfo, canonical_selector, fingerprint};
pub use reference::Reference;
pub use scenarios::{Acceptance, History, REFERENCE_RUNS, ScenarioHistory};
