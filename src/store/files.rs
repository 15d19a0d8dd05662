//! The names of the files in a run's folder, and errors that name one.

use std::io;
use std::path::Path;

use crate::engine::SERVER_LOG;

/// It is written when the run has ended.
pub const RESULTS: &str = "results.json";
/// A `Header`, then an `Entry` for each case as it ends.
pub const INDEX: &str = "run.jsonl";
pub const REQUESTS: &str = "requests.jsonl";
pub const GAPS: &str = "gaps.bin";
pub const SCRAPES: &str = "scrapes.jsonl";
/// The progress of the current case. It exists until `RESULTS` does.
pub const JOURNAL: &str = "unfinished.jsonl";

/// Every file that a run may leave. `RESULTS` is first, since it must be the first to go when a run is replaced.
pub const RUN_FILES: [&str; 10] =
    [RESULTS, INDEX, JOURNAL, REQUESTS, GAPS, SCRAPES, SERVER_LOG, "junit.xml", "summary.md", "report.html"];

/// Adds the path to an error, which the standard library leaves out.
pub fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("`{}`: {error}", path.display()))
}

pub fn damaged(path: &Path, problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("`{}` {problem}", path.display()))
}
