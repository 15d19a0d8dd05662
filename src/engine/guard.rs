//! A target's `max_rate` and `max_requests`. No request can be sent without a `Permit`, and only a `Guard` makes one,
//! so the limits hold for every kind of load.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::schedule::rate_limiter::{RateLimit, RateLimiter};
use super::shard::Shard;
use crate::plan::{GuardKey, Target};

/// How long a new conversation waits when there is room but a held turn has not woken yet.
const HELD_TURN_LEAD: Duration = Duration::from_millis(10);

/// The right to send one request now.
pub struct Permit(());

pub enum Refusal {
    MaxRate { retry_at: Instant },
    MaxRequests,
}

/// How a conversation came to be due.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// On time, in a `rate` that the compiler has checked against `max_rate`. Random arrivals at a permitted rate
    /// still crowd into some seconds, and holding those back would make most such runs inconclusive.
    AtCheckedRate,
    Other,
}

/// What has been sent to each guarded target, over all the scenarios of a run.
#[derive(Default)]
pub struct Guards {
    usage: HashMap<GuardKey, Arc<Mutex<Usage>>>,
}

#[derive(Default)]
struct Usage {
    /// Counts all the turns of a conversation when it starts.
    requests: u64,
    limiter: RateLimiter,
    /// Later turns that `max_rate` is holding back. They go before any new conversation.
    held_turns: usize,
}

pub struct Guard {
    max_requests: Option<u64>,
    rate_limit: Option<RateLimit>,
    usage: Arc<Mutex<Usage>>,
    /// Held turns wait here in order, so that only the first is woken when there is room.
    turn_queue: tokio::sync::Mutex<()>,
}

impl Guards {
    pub fn for_target(&mut self, target: &Target, shard: Shard) -> Guard {
        Guard {
            max_requests: target.max_requests.map(|most| shard.share(most)),
            rate_limit: target.max_rate.map(|rate| RateLimit::new(rate, shard)),
            usage: self.usage.entry(target.guard_key()).or_default().clone(),
            turn_queue: tokio::sync::Mutex::default(),
        }
    }
}

impl Guard {
    /// Permits a conversation's first request. All of its `turns` must fit within `max_requests`.
    pub fn start_conversation(&self, turns: u64, arrival: Arrival, now: Instant) -> Result<Permit, Refusal> {
        if self.max_requests.is_none() && self.rate_limit.is_none() {
            return Ok(Permit(()));
        }
        let mut usage = self.usage();
        if self.max_requests.is_some_and(|most| usage.requests + turns > most) {
            return Err(Refusal::MaxRequests);
        }
        if let Some(limit) = self.rate_limit {
            let full_until = usage.limiter.full_until(limit, now);
            let retry_at = match arrival {
                _ if usage.held_turns > 0 => full_until.or(Some(now + HELD_TURN_LEAD)),
                Arrival::AtCheckedRate => None,
                Arrival::Other => full_until,
            };
            if let Some(retry_at) = retry_at {
                return Err(Refusal::MaxRate { retry_at });
            }
            usage.limiter.count(now);
        }
        usage.requests += turns;
        Ok(Permit(()))
    }

    /// Permits a later turn, if `max_rate` allows it now and no other turn is waiting.
    pub fn try_next_turn(&self, now: Instant) -> Option<Permit> {
        let Some(limit) = self.rate_limit else { return Some(Permit(())) };
        let mut usage = self.usage();
        if usage.held_turns > 0 { None } else { usage.admit(limit, now).ok() }
    }

    /// Waits until `max_rate` allows a later turn.
    pub async fn wait_for_next_turn(&self) -> Permit {
        let Some(limit) = self.rate_limit else { return Permit(()) };
        let _held = HeldTurn::new(self);
        let _first_in_queue = self.turn_queue.lock().await;
        loop {
            let admitted = self.usage().admit(limit, tokio::time::Instant::now().into_std());
            match admitted {
                Ok(permit) => return permit,
                Err(retry_at) => tokio::time::sleep_until(retry_at.into()).await,
            }
        }
    }

    /// When the requests sent so far stop counting towards `max_rate`.
    pub fn rate_resets_at(&self) -> Option<Instant> {
        self.usage().limiter.empty_at(self.rate_limit?)
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Usage {
    fn admit(&mut self, limit: RateLimit, now: Instant) -> Result<Permit, Instant> {
        if let Some(retry_at) = self.limiter.full_until(limit, now) {
            return Err(retry_at);
        }
        self.limiter.count(now);
        Ok(Permit(()))
    }
}

/// Counts a turn as held until it is sent or cancelled.
struct HeldTurn<'a>(&'a Guard);

impl<'a> HeldTurn<'a> {
    fn new(guard: &'a Guard) -> Self {
        guard.usage().held_turns += 1;
        Self(guard)
    }
}

impl Drop for HeldTurn<'_> {
    fn drop(&mut self) {
        self.0.usage().held_turns -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(name: &str, max_rate: Option<f64>, max_requests: Option<u64>) -> Target {
        Target { max_rate, max_requests, ..Target::new(name, "openai") }
    }

    fn starts(guard: &Guard, turns: u64, arrival: Arrival) -> bool {
        guard.start_conversation(turns, arrival, tokio::time::Instant::now().into_std()).is_ok()
    }

    #[test]
    fn max_requests_counts_whole_conversations_over_all_scenarios_of_one_target() {
        let mut guards = Guards::default();
        let mut scenario = |name, turns| {
            starts(&guards.for_target(&target(name, None, Some(5)), Shard::WHOLE), turns, Arrival::AtCheckedRate)
        };
        assert_eq!([3, 3, 2, 1].map(|turns| scenario("paid", turns)), [true, false, true, false]);
        assert!(scenario("other", 5));
    }

    #[tokio::test(start_paused = true)]
    async fn arrivals_at_a_checked_rate_are_counted_but_not_held_back() {
        let guard = Guards::default().for_target(&target("paid", Some(2.0), None), Shard::WHOLE);
        assert_eq!([(); 3].map(|()| starts(&guard, 1, Arrival::AtCheckedRate)), [true; 3]);
        assert!(!starts(&guard, 1, Arrival::Other));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!([(); 3].map(|()| starts(&guard, 1, Arrival::Other)), [true, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn held_turns_go_in_order_at_the_rate_and_before_any_new_conversation() {
        let guard = Guards::default().for_target(&target("paid", Some(1.0), None), Shard::WHOLE);
        let began = tokio::time::Instant::now();
        assert!(starts(&guard, 3, Arrival::Other) && guard.try_next_turn(began.into_std()).is_none());
        let turn = || async {
            guard.wait_for_next_turn().await;
            began.elapsed().as_secs()
        };
        let newcomer = async { starts(&guard, 1, Arrival::AtCheckedRate) };
        assert_eq!(futures_util::future::join3(turn(), turn(), newcomer).await, (1, 2, false));
        assert!(starts(&guard, 1, Arrival::AtCheckedRate));
    }
}
