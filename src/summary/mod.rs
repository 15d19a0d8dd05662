//! The result of a run: its verdicts, with the figures, timelines and warnings that reports show.

pub mod compare;
pub mod external;
pub mod overview;
pub mod result;
pub mod scenario;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod warnings;

pub use compare::{Change, Comparison, Mark, Section, Side, compare};
pub use external::judge_external;
pub use result::*;
pub use scenario::judge;
