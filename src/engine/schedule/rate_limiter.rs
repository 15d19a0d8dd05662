//! A sliding window over the times at which requests were sent, for a target's `max_rate`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::engine::shard::Shard;

/// At most `requests` in any period of this length.
#[derive(Clone, Copy)]
pub struct RateLimit {
    requests: usize,
    period: Duration,
}

#[derive(Default)]
pub struct RateLimiter {
    /// Oldest first.
    sent: VecDeque<Instant>,
}

impl RateLimit {
    /// The period is a second for a whole rate. Otherwise it fits the rate: 2.5 is 2 in 0.8 s, and 0.1 is 1 in 10 s.
    pub fn new(max_rate: f64, shard: Shard) -> Self {
        let shards = f64::from(shard.count);
        let of_all_shards = max_rate.floor().max(shards);
        // Any longer and adding it to an `Instant` could overflow.
        let seconds = (of_all_shards / max_rate).min(u32::MAX.into());
        Self { requests: shard.share(of_all_shards as u64) as usize, period: Duration::from_secs_f64(seconds) }
    }
}

impl RateLimiter {
    /// The time from which one more request fits, or `None` if it fits at `now`.
    pub fn full_until(&mut self, limit: RateLimit, now: Instant) -> Option<Instant> {
        while self.sent.pop_front_if(|sent| *sent + limit.period <= now).is_some() {}
        let must_expire = self.sent.len().checked_sub(limit.requests)?;
        Some(self.sent[must_expire] + limit.period)
    }

    /// The time from which no earlier request counts, or `None` if there was none.
    pub fn empty_at(&self, limit: RateLimit) -> Option<Instant> {
        self.sent.back().map(|last| *last + limit.period)
    }

    pub fn count(&mut self, now: Instant) {
        self.sent.push_back(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each attempt, the time in ms until which it is refused.
    fn refusals<const N: usize>(limit: RateLimit, attempts_ms: [u64; N]) -> [Option<u128>; N] {
        let (mut limiter, zero) = (RateLimiter::default(), Instant::now());
        attempts_ms.map(|ms| {
            let now = zero + Duration::from_millis(ms);
            let full_until = limiter.full_until(limit, now);
            if full_until.is_none() {
                limiter.count(now);
            }
            full_until.map(|until| (until - zero).as_millis())
        })
    }

    #[test]
    fn no_second_has_more_requests_than_the_rate() {
        let found = refusals(RateLimit::new(2.0, Shard::WHOLE), [0, 300, 600, 1000, 1100]);
        assert_eq!(found, [None, None, Some(1000), None, Some(1300)]);
        assert_eq!(refusals(RateLimit::new(0.1, Shard::WHOLE), [0, 9_999, 10_000]), [None, Some(10_000), None]);
    }

    #[test]
    fn the_limits_of_all_shards_add_up_to_the_rate() {
        for (max_rate, count) in [(10.0, 3), (2.5, 2), (1.0, 4), (0.5, 1)] {
            let limits = (1..=count).map(|number| RateLimit::new(max_rate, Shard { number, count }));
            let total: f64 = limits.map(|limit| limit.requests as f64 / limit.period.as_secs_f64()).sum();
            assert!((total - max_rate).abs() < 1e-6, "{total} for {max_rate}");
        }
    }
}
