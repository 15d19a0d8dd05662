//! When a load may start: once its first requests are made, the one before it is over, and the other shards are ready.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use chrono::{DateTime, Utc};
use tokio::sync::oneshot;

use crate::engine::driver::{Driver, Halt};
use crate::engine::job::{self, Job, ShardSync, Stop};
use crate::engine::platform::clock::{self, Clock};
use crate::engine::shard::Shard;
use crate::measure::{Ending, Moment};
use crate::plan::Scenario;

pub struct Starter {
    plan: Arc<Scenario>,
    /// An index into the plan's targets.
    target: usize,
    clock: Clock,
    stop: Stop,
    shard: Shard,
    shard_sync: Option<Arc<dyn ShardSync>>,
    /// The earliest that the next load may start. `None` before the first.
    pub earliest: Option<Moment>,
}

impl Starter {
    pub fn new(job: &Job, target: usize, clock: Clock, stop: Stop) -> Self {
        let shard_sync = job.shard_sync.clone();
        Self { plan: job.plan.clone(), target, clock, stop, shard: job.shard, shard_sync, earliest: None }
    }

    /// Starts the scenario's clock, unless another target went first. `scrape` takes the first reading of the metrics.
    pub async fn first(
        &self,
        driver: &mut Driver,
        ready: impl Future,
        rate_resets_at: Option<Instant>,
        scrape: impl Future,
    ) -> Result<Moment, Halt> {
        let mut stop = self.stop.clone();
        let started = async {
            let _ = ready.await;
            // The previous scenario's last requests must not hold back this one's first.
            if let Some(reset) = rate_resets_at {
                clock::sleep_until(reset).await;
            }
            let agreed = self.wait_for_shards(0, Duration::ZERO).await;
            let agreed = self.agreed_or_warn(driver, agreed);
            scrape.await;
            let wait = agreed.and_then(|time| (time - Utc::now()).to_std().ok()).unwrap_or_default();
            clock::sleep_until(Instant::now() + wait).await;
            driver.recording.started_at = self.clock.start().await;
            if driver.recording.spans.is_empty() { Moment::default() } else { self.clock.now() }
        };
        tokio::select! {
            biased;
            Ok(_) = stop.wait_for(|stop| *stop) => Err(Halt::Ended(Ending::Interrupted)),
            start = started => Ok(start),
        }
    }

    pub async fn later(&self, driver: &mut Driver, ready: impl Future, stage: usize) -> Result<Moment, Halt> {
        let _ = driver.run_during(ready).await?;
        let (earliest, mut agreed) = (self.earliest.unwrap_or_default(), None);
        if self.plan.pause.is_some() {
            let answer = driver.run_during(self.wait_for_shards(stage, earliest - self.clock.now())).await?;
            if *self.stop.borrow() {
                return Err(Halt::Ended(Ending::Interrupted));
            }
            agreed = self.agreed_or_warn(driver, answer);
        }
        let agreed = agreed.map(|time| self.clock.moment_of_time(time)).unwrap_or_default();
        Ok(earliest.max(agreed).max(self.clock.now()))
    }

    /// Resolves to the time at which all shards begin the stage, or at once to `None` if they are not kept in step.
    fn wait_for_shards(
        &self,
        stage: usize,
        pause: Duration,
    ) -> impl Future<Output = io::Result<Option<DateTime<Utc>>>> + use<> {
        let (sync, step) = (self.shard_sync.clone(), job::sync_step(&self.plan, self.target, stage));
        async move {
            let Some(sync) = sync else { return Ok(None) };
            // A thread that is never joined, so that a bucket that does not answer cannot delay a stop.
            let (sender, answer) = oneshot::channel();
            thread::Builder::new().name("shard-sync".into()).spawn(move || sender.send(sync.wait(step, pause)))?;
            answer.await.map_err(io::Error::other)?
        }
    }

    /// A shard that cannot reach the others goes on alone, and `merge` finds out whether it was late.
    fn agreed_or_warn(&self, driver: &mut Driver, answer: io::Result<Option<DateTime<Utc>>>) -> Option<DateTime<Utc>> {
        answer.unwrap_or_else(|error| {
            driver.recording.warnings.push(format!("shard {} could not wait for the others: {error}", self.shard));
            None
        })
    }
}
