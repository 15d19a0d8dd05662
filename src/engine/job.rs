//! What the engine is given to run one scenario.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::watch;

use super::shard::Shard;
use crate::measure::Recording;
use crate::plan::Scenario;
use crate::query::Case;
use crate::summary::ScenarioResult;
use crate::workload::Workload;

/// Becomes true when the run is to stop.
pub type Stop = watch::Receiver<bool>;

/// Judges a part of a run as the whole will be judged, with its baseline. `until = decided` asks it while the run goes.
pub type JudgeCase = dyn Fn(Case) -> io::Result<ScenarioResult> + Send + Sync;

pub struct Job<'a> {
    /// Each of its targets has a URL.
    pub plan: Arc<Scenario>,
    /// One for each target.
    pub workloads: &'a [Workload],
    /// The targets to run now, as indexes into the plan's.
    pub targets: Range<usize>,
    /// What the targets before those have recorded.
    pub earlier: Option<Recording>,
    pub salt: u32,
    pub shard: Shard,
    /// No load is sent before this time.
    pub start_at: Option<DateTime<Utc>>,
    pub shard_sync: Option<Arc<dyn ShardSync>>,
    pub judge: Arc<JudgeCase>,
    /// Where a launched server's log goes.
    pub folder: &'a Path,
}

/// Keeps shards in step. A step is a stage that begins with nothing in flight: the first on each target, and any that
/// follows a pause. Each shard reaches it when its own last reply has ended.
pub trait ShardSync: Send + Sync {
    /// Blocks until every shard has reached this scenario's `step`, and returns the time at which it begins: at least
    /// `pause` after the last arrival. `None` if the run was stopped.
    fn wait(&self, step: usize, pause: Duration) -> io::Result<Option<DateTime<Utc>>>;
}

/// How many steps a scenario has for `ShardSync`.
pub fn sync_steps(plan: &Scenario) -> usize {
    sync_step(plan, plan.targets.len(), 0)
}

/// The number of the step at which a stage begins on a target. Both are indexes into the plan.
pub fn sync_step(plan: &Scenario, target: usize, stage: usize) -> usize {
    if plan.pause.is_some() { target * plan.stages.len() + stage } else { target }
}
