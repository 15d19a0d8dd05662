//! The folder of a run: written as the run goes, and read back for judging.

pub mod external;

mod bucket;
mod checksum;
mod gaps;
mod merge;
mod migration;
mod reader;
mod saved_plan;
mod stream;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

#[cfg(feature = "kube")]
pub use bucket::Bucket;
pub use bucket::{Effort, Location};
pub use merge::Shards;
pub use reader::SavedRun;
pub use saved_plan::SavedPlan;
pub use stream::Stream;
pub use writer::{RUN_FILES, RunWriter};

use crate::engine::Shard;
use crate::measure::Recording;
use crate::plan::Scenario;
use crate::query::Case;
use crate::summary;

pub const RESULTS: &str = "results.json";
/// A `Header`, then an `Entry` for each case as it ends.
const INDEX: &str = "run.jsonl";
const REQUESTS: &str = "requests.jsonl";
const GAPS: &str = "gaps.bin";
const SCRAPES: &str = "scrapes.jsonl";

/// What is known of a run before it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub version: String,
    pub started_at: DateTime<Utc>,
    pub labels: BTreeMap<String, String>,
    pub shard: Option<Shard>,
    /// The names of the cases that it set out to run.
    pub selected: Vec<String>,
    /// How many cases filters and tags left out.
    pub skipped: usize,
}

impl Header {
    pub fn new(scenarios: &[Scenario], skipped: usize) -> Self {
        Self {
            format: summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: Utc::now(),
            labels: BTreeMap::new(),
            shard: None,
            selected: scenarios.iter().map(|scenario| scenario.name.clone()).collect(),
            skipped,
        }
    }
}

/// A case's line in the index. It counts lines and not bytes, so that a run survives a change of line endings.
#[derive(Serialize, Deserialize)]
struct Entry {
    plan: SavedPlan,
    recording: Recording,
    requests: u64,
    scrapes: u64,
    gap_bytes: u64,
    /// Of its parts of the requests, gaps and scrapes. Format 1 has none.
    checksums: Option<[u32; 3]>,
}

#[derive(Clone)]
pub struct SavedCase {
    /// Read back from disk, it has no secrets.
    pub plan: Scenario,
    pub recording: Recording,
    pub stream: Stream,
}

impl SavedCase {
    pub fn case(&self) -> Case<'_> {
        Case { plan: &self.plan, recording: &self.recording, evidence: &self.stream }
    }
}

/// The standard library's errors do not say which file they are about.
fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("`{}`: {error}", path.display()))
}

fn damaged(path: &Path, problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("`{}` {problem}", path.display()))
}
