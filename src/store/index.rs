//! The lines of `run.jsonl`: a header, then an entry for each case that ended.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::saved_plan::SavedPlan;
use crate::engine::Shard;
use crate::measure::Recording;
use crate::plan::Scenario;
use crate::summary;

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
pub struct Entry {
    pub plan: SavedPlan,
    pub recording: Recording,
    pub requests: u64,
    pub scrapes: u64,
    pub gap_bytes: u64,
    /// The checksums of its requests, gaps and scrapes. Format 1 has none.
    pub checksums: Option<[u32; 3]>,
}
