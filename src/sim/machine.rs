//! Runs the batcher in real time, and tells each request of its tokens.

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

/// Steps that are already overdue run back to back, this many at most. Their tokens then share one write, and writes
/// are most of the work, so a simulator that is short of processor time catches up instead of falling ever further behind.
const CATCH_UP_STEPS: u32 = 64;

pub struct Machine {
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

/// A request's place in the machine. Dropping it, as a client that goes away does, gives the place up.
pub struct Ticket {
    machine: Arc<Machine>,
    id: JobId,
    progress: watch::Receiver<Progress>,
}

impl Machine {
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

    /// Waits out the freeze, if it is on.
    pub async fn thawed(&self) {
        if let Some(freeze) = self.freeze.get().filter(|freeze| freeze.contains(&self.epoch.elapsed())) {
            sleep_until(self.epoch + freeze.end).await;
        }
    }

    pub fn submit(self: &Arc<Self>, prompt: Tokens, output_tokens: u32) -> Result<Ticket, QueueFull> {
        let mut state = self.state();
        let id = state.batcher.submit(self.epoch.elapsed(), prompt, output_tokens)?;
        let (listener, progress) = watch::channel(Progress::default());
        state.listeners.insert(id, listener);
        self.work_arrived.notify_one();
        Ok(Ticket { machine: Arc::clone(self), id, progress })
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

impl Ticket {
    /// Waits until there are at least `output_tokens`.
    pub async fn reach(&mut self, output_tokens: u32) -> Progress {
        let reached = self.progress.wait_for(|progress| progress.output_tokens >= output_tokens).await;
        *reached.expect("the sender lives as long as the ticket")
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.machine.state();
        state.listeners.remove(&self.id);
        state.batcher.cancel(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn time_for_1000_tokens(settings: Simulator) -> u128 {
        let machine = Arc::new(Machine::new(&settings, &[]));
        tokio::spawn(Arc::clone(&machine).run());
        tokio::time::sleep(Duration::from_secs(5)).await;
        let start = Instant::now();
        machine.register();
        machine.submit(Tokens::default(), 1000).unwrap().reach(1000).await;
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn the_timer_rounding_up_each_step_does_not_add_up() {
        let settings = Simulator { step_time: Duration::from_micros(2300), ..Simulator::default() };
        assert_eq!(time_for_1000_tokens(settings).await, 2300);
    }

    #[tokio::test(start_paused = true)]
    async fn overdue_steps_reach_the_client_together() {
        let machine = Arc::new(Machine::new(&Simulator::default(), &[]));
        let mut ticket = machine.submit(Tokens::default(), 1000).unwrap();
        tokio::time::advance(Duration::from_millis(100)).await;
        tokio::spawn(Arc::clone(&machine).run());
        assert_eq!(ticket.reach(1).await.output_tokens, 20);
    }

    #[tokio::test(start_paused = true)]
    async fn a_freeze_counts_from_the_first_request_and_is_not_caught_up() {
        let settings = Simulator { freeze_at: Some(Duration::from_secs(2)), ..Simulator::default() };
        assert_eq!(time_for_1000_tokens(settings).await, 6000);
    }
}
