//! Makes shards wait for each other at numbered steps, and begin each at the same time.
//!
//! A step may be any distance from the last, so no time limit can tell a slow shard from a dead one. Instead each
//! shard writes a heartbeat, and the others stop waiting for one whose heartbeats have ended.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::rendezvous::Rendezvous;
use crate::engine::Shard;
use crate::store::bucket::Bucket;

/// From a decision to its step: time for every shard to read it and to take a first scrape.
const NOTICE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The last shard to arrive makes the decision, so the others need to list the arrivals only now and then.
const POLLS_PER_LISTING: usize = 10;
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(30);
/// A shard with no heartbeat in this many periods, counting the current one, is taken to be dead.
const SILENT_PERIODS: u32 = 3;

pub struct Barrier {
    bucket: Bucket,
    shard: Shard,
    steps: usize,
    /// The first step that this shard has not passed.
    next_step: AtomicUsize,
    heartbeat_period: Duration,
    created: Instant,
}

impl Barrier {
    /// Call it once the shard has joined. `steps` is how many there are in all.
    pub fn start(rendezvous: Rendezvous, shard: Shard, steps: usize) -> io::Result<Arc<Self>> {
        Self::with_heartbeat(rendezvous, shard, steps, HEARTBEAT_PERIOD)
    }

    fn with_heartbeat(rendezvous: Rendezvous, shard: Shard, steps: usize, period: Duration) -> io::Result<Arc<Self>> {
        let barrier = Arc::new(Self {
            bucket: rendezvous.bucket,
            shard,
            steps,
            next_step: AtomicUsize::new(0),
            heartbeat_period: period,
            created: Instant::now(),
        });
        let weak = Arc::downgrade(&barrier);
        thread::Builder::new().name("heartbeat".into()).spawn(move || {
            while let Some(barrier) = weak.upgrade().filter(|barrier| barrier.has_steps_left()) {
                // If the bucket stays out of reach, this shard's next `wait` reports it.
                let _ = barrier.mark(&format!("alive/{}", barrier.current_period()));
                drop(barrier);
                sleep(period);
            }
        })?;
        Ok(barrier)
    }

    /// Waits until every live shard has reached `step`, and returns the time at which it begins, which is at least
    /// `pause` after the last arrival. `None` if `is_stopped` came first.
    pub fn wait(
        &self,
        step: usize,
        pause: Duration,
        is_stopped: impl Fn() -> bool,
    ) -> io::Result<Option<DateTime<Utc>>> {
        // An abort or an error may have skipped some steps, at which the others must not wait for this shard.
        for reached in self.next_step.load(Relaxed)..=step {
            self.mark(&format!("arrived/{reached}"))?;
        }
        self.next_step.store(step + 1, Relaxed);
        let name = format!("steps/{step}");
        for poll in (0..).take_while(|_| !is_stopped()) {
            let mut decision = self.bucket.read(&name)?;
            if decision.is_none() && poll % POLLS_PER_LISTING == 0 && self.all_have_arrived(step)? {
                let start = Utc::now() + pause.max(NOTICE);
                decision = Some(self.bucket.put_if_absent(&name, &serde_json::to_vec(&start)?)?);
            }
            match decision {
                Some(json) => return Ok(Some(serde_json::from_slice(&json)?)),
                None => sleep(POLL_INTERVAL),
            }
        }
        Ok(None)
    }

    /// Tells the others not to wait for this shard at any step that it has not reached.
    pub fn leave(&self) -> io::Result<()> {
        let had_steps_left = self.next_step.swap(self.steps, Relaxed) < self.steps;
        if had_steps_left { self.mark("left") } else { Ok(()) }
    }

    fn has_steps_left(&self) -> bool {
        self.next_step.load(Relaxed) < self.steps
    }

    fn all_have_arrived(&self, step: usize) -> io::Result<bool> {
        let mut missing: HashSet<_> = (1..=self.shard.count).map(|number| number.to_string()).collect();
        for number in self.bucket.list(&format!("arrived/{step}"))?.into_iter().chain(self.bucket.list("left")?) {
            missing.remove(&number);
        }
        // Just after the start, a shard may not have written its first heartbeat yet.
        if missing.is_empty() || self.created.elapsed() < self.heartbeat_period * (SILENT_PERIODS - 1) {
            return Ok(missing.is_empty());
        }
        let current = self.current_period();
        for age in 0..i64::from(SILENT_PERIODS) {
            if self.bucket.list(&format!("alive/{}", current - age))?.iter().any(|number| missing.contains(number)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn current_period(&self) -> i64 {
        Utc::now().timestamp_millis() / self.heartbeat_period.as_millis() as i64
    }

    /// Writes an empty file with this shard's number in `folder`.
    fn mark(&self, folder: &str) -> io::Result<()> {
        self.bucket.put_if_absent(&format!("{folder}/{}", self.shard.number), b"").map(drop)
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::super::rendezvous::tests::open;
    use super::*;

    fn shard(folder: &TempDir, number: u32, heartbeat_period: Duration) -> Arc<Barrier> {
        Barrier::with_heartbeat(open(folder), Shard { number, count: 2 }, 5, heartbeat_period).unwrap()
    }

    /// Polls once, and gives up if the step is not decided.
    fn try_step(barrier: &Barrier, step: usize, pause: Duration) -> Option<DateTime<Utc>> {
        let has_polled = std::cell::Cell::new(false);
        barrier.wait(step, pause, || has_polled.replace(true)).unwrap()
    }

    #[test]
    fn a_step_begins_at_one_time_and_a_pause_after_the_last_arrival() {
        let (folder, pause) = (TempDir::new().unwrap(), Duration::from_secs(100));
        let [first, second] = [1, 2].map(|number| shard(&folder, number, HEARTBEAT_PERIOD));
        assert_eq!(try_step(&first, 0, pause), None);
        let before = Utc::now();
        let start = try_step(&second, 0, pause).unwrap();
        assert!(start >= before + pause);
        assert_eq!(try_step(&first, 0, pause), Some(start));
    }

    #[test]
    fn no_shard_waits_for_one_that_skipped_the_step_or_left() {
        let folder = TempDir::new().unwrap();
        let [first, second] = [1, 2].map(|number| shard(&folder, number, HEARTBEAT_PERIOD));
        assert_eq!(try_step(&second, 2, Duration::ZERO), None);
        assert!(try_step(&first, 1, Duration::ZERO).is_some());
        assert_eq!(try_step(&first, 3, Duration::ZERO), None);
        second.leave().unwrap();
        assert!(try_step(&first, 3, Duration::ZERO).is_some());
    }

    #[test]
    fn a_shard_is_waited_for_only_while_it_has_heartbeats() {
        let (folder, period) = (TempDir::new().unwrap(), Duration::from_millis(10));
        let first = shard(&folder, 1, period);
        sleep(period * SILENT_PERIODS);
        assert!(try_step(&first, 0, Duration::ZERO).is_some());

        let long_running = Barrier {
            bucket: open(&folder).bucket,
            shard: first.shard,
            steps: 5,
            next_step: AtomicUsize::new(1),
            heartbeat_period: Duration::from_secs(10),
            created: Instant::now() - Duration::from_secs(20),
        };
        let heartbeat = format!("alive/{}/2", long_running.current_period());
        long_running.bucket.put_if_absent(&heartbeat, b"").unwrap();
        assert_eq!(try_step(&long_running, 1, Duration::ZERO), None);
    }
}
