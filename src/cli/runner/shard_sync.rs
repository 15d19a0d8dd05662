//! `--sync`: connects the engine's steps to the barrier that the shards share.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::options::RunOptions;
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::signals::Signals;
use crate::engine::{self, Shard, ShardSync, Stop};
use crate::plan::Scenario;
use crate::store::{Barrier, Location, Rendezvous};
use crate::syntax::Diagnostic;

/// Checks `--sync` before any dataset is loaded. Without it, warns if the shards can drift apart.
pub fn open(options: &RunOptions, plans: &[Scenario], console: &Console) -> Result<Option<Rendezvous>, Error> {
    let Some(shard) = options.shard else { return Ok(None) };
    let Some(url) = &options.sync else {
        if shard.count > 1 && plans.iter().map(engine::sync_steps).sum::<usize>() > 1 {
            let warning = Diagnostic::warning("the shards may drift apart at each later scenario, target or pause");
            console.diagnose(&[warning.help("give them all the same `--sync URL`")]);
        }
        return Ok(None);
    };
    let opened = Location::parse(url).and_then(Rendezvous::open);
    let checked = opened.and_then(|rendezvous| rendezvous.check_unused(shard).map(|()| rendezvous));
    checked.map(Some).map_err(|error| Error::bad_input(format!("`--sync`: {error}")))
}

/// A shard that has met the others.
pub struct JoinedShards {
    pub all_ready_at: DateTime<Utc>,
    /// `None` for the only shard of a run.
    barrier: Option<Arc<Barrier>>,
    /// The number of each scenario's first step.
    first_steps: Vec<usize>,
    stop: Stop,
    console: Console,
}

impl JoinedShards {
    pub fn join(
        rendezvous: Rendezvous,
        shard: Shard,
        plans: &[Scenario],
        signals: &Signals,
        console: &Console,
    ) -> Result<Self, Error> {
        let failure = |error: io::Error| Error {
            exit: signals.received().unwrap_or(Exit::Broken),
            ..Error::broken(error.to_string())
        };
        console.note(&format!("shard {shard} is ready, and waits for the others"));
        let all_ready_at = rendezvous.join(shard, || signals.received().is_some()).map_err(failure)?;
        let (mut first_steps, mut steps) = (Vec::new(), 0);
        for plan in plans {
            first_steps.push(steps);
            steps += engine::sync_steps(plan);
        }
        let barrier =
            (shard.count > 1).then(|| Barrier::start(rendezvous, shard, steps)).transpose().map_err(failure)?;
        Ok(Self { all_ready_at, barrier, first_steps, stop: signals.stop.clone(), console: console.clone() })
    }

    pub fn for_scenario(&self, index: usize) -> Option<Arc<dyn ShardSync>> {
        Some(Arc::new(ScenarioSync {
            barrier: self.barrier.clone()?,
            first_step: self.first_steps[index],
            stop: self.stop.clone(),
            console: self.console.clone(),
        }))
    }

    /// Tells the others not to wait. If that fails, they find out when this shard's heartbeats end.
    pub fn leave(&self) {
        if let Some(barrier) = &self.barrier {
            let _ = barrier.leave();
        }
    }
}

struct ScenarioSync {
    barrier: Arc<Barrier>,
    first_step: usize,
    stop: Stop,
    console: Console,
}

impl ShardSync for ScenarioSync {
    fn wait(&self, step: usize, pause: Duration) -> io::Result<Option<DateTime<Utc>>> {
        let start = self.barrier.wait(self.first_step + step, pause, || *self.stop.borrow())?;
        if let Some(time) = start {
            self.console.note(&format!("  starting at {time}, with the other shards"));
        }
        Ok(start)
    }
}
