//! One shard of a run, and its part of one case.

use std::time::Duration;

use crate::engine::Shard;
use crate::store::{SavedCase, SavedRun};

pub struct Member {
    /// Where the user said it was.
    pub place: String,
    pub shard: Shard,
    pub run: SavedRun,
}

/// One shard's part of a case.
pub struct Part<'a> {
    pub shard: Shard,
    pub case: &'a SavedCase,
    /// How long after the common zero its own clock started.
    pub shift: Duration,
}
