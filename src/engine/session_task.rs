//! Runs a session: each request comes due when the replies that it waits for have ended, so several may be in flight.
//!
//! No prompt depends on a reply, so a session goes on after a request fails. It ends with its stage, since a recorded
//! session may last for days.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Semaphore;

use super::conversation::{Context, Event, Identity, Prepared, Session};
use super::conversation_task::ConversationTask;
use super::guard::Permit;
use super::monitor::request_progress::RequestProgress;
use super::platform::clock;
use crate::measure::{Moment, Record, Waiting};

/// A body is made this long before it is due, so that a session holds none while it thinks.
const BUILD_AHEAD: Duration = Duration::from_millis(100);
/// Bounds the threads that make bodies.
static BUILDERS: Semaphore = Semaphore::const_new(2);

/// It reports its end when it is dropped, so that a cancelled task frees its slot like any other.
pub struct SessionTask {
    shared: Arc<Shared>,
    /// When its stage ends.
    deadline: Moment,
    /// Each gives its step and when that ended, or `None` if the user left.
    running: FuturesUnordered<BoxFuture<'static, (usize, Option<Moment>)>>,
    ended: Vec<Option<Moment>>,
    /// For each step, the steps that wait for it.
    followers: Vec<Vec<usize>>,
    /// When the session ended, once it has.
    end: Option<Moment>,
    is_cut: bool,
}

/// What each request of the session is made from.
struct Shared {
    context: Arc<Context>,
    number: u64,
    session: Session,
    first: Record,
    identity: Identity,
    waiting: Waiting,
}

impl SessionTask {
    /// Sends `first` at once. The progress is that of this first request; the others send theirs to the driver.
    pub fn start(
        context: Arc<Context>,
        number: u64,
        (first, session): (Prepared, Session),
        permit: Permit,
        waiting: Waiting,
        admitted: Option<Moment>,
        deadline: Moment,
    ) -> (RequestProgress, impl Future<Output = ()> + Send) {
        let mut followers = vec![Vec::new(); session.steps.len()];
        for (number, step) in session.steps.iter().enumerate() {
            step.after.iter().chain(&step.joins).for_each(|earlier| followers[*earlier].push(number));
        }
        let (ended, record, identity) = (vec![None; session.steps.len()], first.record.clone(), first.identity.clone());
        let (progress, sending) = ConversationTask::start(context.clone(), None, first, permit, waiting, admitted);
        let shared = Arc::new(Shared { context, number, session, first: record, identity, waiting });
        let running = [sending.map(|end| (0, end)).boxed()].into_iter().collect();
        let mut task = Self { shared, deadline, running, ended, followers, end: None, is_cut: false };
        (progress, async move { task.run().await })
    }

    async fn run(&mut self) {
        let steps = &self.shared.session.steps;
        let mut candidates: Vec<_> = (1..steps.len()).filter(|&step| steps[step].after.is_none()).collect();
        candidates.retain(|&step| steps[step].joins.is_empty());
        loop {
            candidates.into_iter().for_each(|step| self.schedule(step));
            let Some((step, end)) = self.running.next().await else { break };
            self.ended[step] = end;
            candidates = std::mem::take(&mut self.followers[step]);
        }
        // Its user is still thinking, and so starts no other session.
        if self.is_cut {
            clock::sleep_until(self.shared.context.clock.instant(self.deadline)).await;
        }
        self.end = self.ended.iter().flatten().copied().chain(self.is_cut.then_some(self.deadline)).max();
    }

    /// Does nothing while a reply that it waits for has not ended.
    fn schedule(&mut self, step: usize) {
        match self.due(step) {
            Some(due) if due < self.deadline => {
                self.running.push(self.shared.clone().send(step, due).map(move |end| (step, end)).boxed());
            }
            Some(_) => self.is_cut = true,
            None => {}
        }
    }

    fn due(&self, step: usize) -> Option<Moment> {
        let (step, start) = (&self.shared.session.steps[step], self.shared.waiting.due);
        let last_reply = step.after.map_or(Some(start), |earlier| self.ended[earlier])?;
        let own_time = (last_reply + step.think_time).max(start + step.not_before);
        step.joins.iter().try_fold(own_time, |due, subagent| Some(due.max(self.ended[*subagent]?)))
    }
}

impl Shared {
    async fn send(self: Arc<Self>, step: usize, mut due: Moment) -> Option<Moment> {
        let Context { clock, guard, events, .. } = &*self.context;
        clock::sleep_until(clock.instant(due.earlier_by(BUILD_AHEAD))).await;
        let prepared = self.clone().build(step).await;
        clock::sleep_until(clock.instant(due)).await;
        let conversation = self.number;
        let permit = match guard.try_next_turn(Instant::now()) {
            Some(permit) => permit,
            // A request that `max_rate` holds back becomes due only when it is released, so the wait is in no latency.
            None => {
                let _ = events.send(Event::TurnHeld { conversation });
                let permit = guard.wait_for_next_turn().await;
                due = clock.now();
                permit
            }
        };
        let waiting = Waiting { due, ..self.waiting };
        let (progress, sending) = ConversationTask::start(self.context.clone(), None, prepared, permit, waiting, None);
        let _ = events.send(Event::StepBegan { conversation, progress });
        sending.await
    }

    /// A body of 100,000 tokens takes milliseconds to make, which a thread that times replies cannot spare.
    async fn build(self: Arc<Self>, step: usize) -> Prepared {
        let _builder = BUILDERS.acquire().await;
        let (shared, identity) = (self.clone(), self.identity.clone());
        let make =
            move || Prepared::step(&shared.context, &shared.first, shared.identity.clone(), &shared.session, step);
        tokio::task::spawn_blocking(make).await.unwrap_or_else(|error| Prepared {
            record: Record { turn: step as u32 + 1, ..self.first.clone() },
            outgoing: Err(format!("cannot make the request: {error}")),
            identity,
            continuation: None,
            session: None,
        })
    }
}

impl Drop for SessionTask {
    fn drop(&mut self) {
        // Requests in flight report themselves first.
        self.running.clear();
        let Shared { context, number, .. } = &*self.shared;
        let unsent = if self.is_cut { self.ended.iter().filter(|end| end.is_none()).count() } else { 0 };
        let at = self.end.unwrap_or_else(|| context.clock.now());
        let _ = context.events.send(Event::SessionEnded { conversation: *number, at, unsent });
    }
}
