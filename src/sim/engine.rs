//! Runs the batcher in real time, and notifies each request of its tokens.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};

use super::batcher::{Batcher, JobId, Progress, QueueFull, Status};
use super::fault::{self, Fault};
use super::tokens::Tokens;
use crate::plan::Simulator;

/// Up to this many overdue steps run back to back, so that their tokens share one write. Writes are most of the work,
/// so this lets a simulator that is short of CPU time catch up.
const CATCH_UP_STEPS: u32 = 64;

pub struct Engine {
    pub settings: Simulator,
    /// At least one.
    pub models: Vec<String>,
    epoch: Instant,
    state: Mutex<State>,
    work_arrived: Notify,
    requests: AtomicU64,
    /// Known from the first request on.
    freeze: OnceLock<Range<Duration>>,
}

struct State {
    batcher: Batcher,
    listeners: HashMap<JobId, watch::Sender<Progress>>,
}

/// A request in the queue or the batch. Dropping it cancels the request, as happens when its client disconnects.
pub struct JobHandle {
    engine: Arc<Engine>,
    id: JobId,
    progress: watch::Receiver<Progress>,
}

impl Engine {
    pub fn new(settings: &Simulator, models: &[String]) -> Self {
        Self {
            settings: settings.clone(),
            models: if models.is_empty() { vec!["sim".into()] } else { models.to_vec() },
            epoch: Instant::now(),
            state: Mutex::new(State { batcher: Batcher::new(settings), listeners: HashMap::new() }),
            work_arrived: Notify::new(),
            requests: AtomicU64::new(0),
            freeze: OnceLock::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn status(&self) -> Status {
        self.state().batcher.status()
    }

    /// Numbers a valid request and draws its fault. The first one sets the time of the freeze.
    pub fn register(&self) -> (u64, Option<Fault>) {
        if let Some(after) = self.settings.freeze_at {
            let start = self.epoch.elapsed() + after;
            self.freeze.get_or_init(|| start..start + self.settings.freeze_for);
        }
        let index = self.requests.fetch_add(1, Ordering::Relaxed);
        (index, fault::draw(&self.settings, index))
    }

    /// Returns at once unless the server is frozen.
    pub async fn wait_while_frozen(&self) {
        if let Some(freeze) = self.freeze.get().filter(|freeze| freeze.contains(&self.epoch.elapsed())) {
            sleep_until(self.epoch + freeze.end).await;
        }
    }

    pub fn submit(self: &Arc<Self>, prompt: Tokens, output_tokens: u32) -> Result<JobHandle, QueueFull> {
        let mut state = self.state();
        let id = state.batcher.submit(self.epoch.elapsed(), prompt, output_tokens)?;
        let (listener, progress) = watch::channel(Progress::default());
        state.listeners.insert(id, listener);
        self.work_arrived.notify_one();
        Ok(JobHandle { engine: Arc::clone(self), id, progress })
    }

    /// Each step begins when the last was due to end, not when the timer woke, so lateness does not add up.
    pub async fn run(self: Arc<Self>) {
        let (mut end, mut overdue_steps) = (Duration::ZERO, 0);
        loop {
            let Some(start) = self.state().batcher.next_start(end) else {
                self.work_arrived.notified().await;
                continue;
            };
            let work = self.state().batcher.begin_step(start);
            end = fault::end_of_work(start, work, self.freeze.get());
            if self.epoch.elapsed() < end {
                overdue_steps = 0;
                sleep_until(self.epoch + end).await;
            } else if overdue_steps < CATCH_UP_STEPS {
                overdue_steps += 1;
            } else {
                overdue_steps = 0;
                tokio::task::yield_now().await;
            }
            let State { batcher, listeners } = &mut *self.state();
            batcher.end_step(|id, progress| {
                if let Some(listener) = listeners.get(&id) {
                    listener.send_replace(progress);
                }
            });
        }
    }
}

impl JobHandle {
    /// Waits until there are at least `output_tokens`.
    pub async fn wait_for(&mut self, output_tokens: u32) -> Progress {
        let reached = self.progress.wait_for(|progress| progress.output_tokens >= output_tokens).await;
        *reached.expect("the sender lives as long as the job")
    }
}

impl Drop for JobHandle {
    fn drop(&mut self) {
        let mut state = self.engine.state();
        state.listeners.remove(&self.id);
        state.batcher.cancel(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn time_for_1000_tokens(settings: Simulator) -> u128 {
        let engine = Arc::new(Engine::new(&settings, &[]));
        tokio::spawn(Arc::clone(&engine).run());
        tokio::time::sleep(Duration::from_secs(5)).await;
        let start = Instant::now();
        engine.register();
        engine.submit(Tokens::default(), 1000).unwrap().wait_for(1000).await;
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn timer_rounding_does_not_accumulate_over_steps() {
        let settings = Simulator { step_time: Duration::from_micros(2300), ..Simulator::default() };
        assert_eq!(time_for_1000_tokens(settings).await, 2300);
    }

    #[tokio::test(start_paused = true)]
    async fn overdue_steps_reach_the_client_together() {
        let engine = Arc::new(Engine::new(&Simulator::default(), &[]));
        let mut job = engine.submit(Tokens::default(), 1000).unwrap();
        tokio::time::advance(Duration::from_millis(100)).await;
        tokio::spawn(Arc::clone(&engine).run());
        assert_eq!(job.wait_for(1).await.output_tokens, 20);
    }

    #[tokio::test(start_paused = true)]
    async fn a_freeze_counts_from_the_first_request_and_is_not_caught_up() {
        let settings = Simulator { freeze_at: Some(Duration::from_secs(2)), ..Simulator::default() };
        assert_eq!(time_for_1000_tokens(settings).await, 6000);
    }
}
