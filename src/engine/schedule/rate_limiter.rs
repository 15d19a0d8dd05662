//! A target's `max_requests` and `max_rate`, for the load that only the run can tell: closed loops and searches.

use std::collections::VecDeque;
use std::time::Duration;

use crate::engine::Shard;
use crate::measure::Moment;
use crate::plan::Target;

pub struct RateLimiter {
    requests_left: Option<u64>,
    /// No more than this many starts in any stretch of this length, which is about a second.
    quota: Option<(usize, Duration)>,
    recent: VecDeque<Moment>,
}

impl RateLimiter {
    pub fn new(target: &Target, shard: Shard) -> Self {
        let quota = target.max_rate.map(|rate| {
            let rate = rate / f64::from(shard.count);
            let count = rate.floor().max(1.0);
            (count as usize, Duration::try_from_secs_f64(count / rate).unwrap_or(Duration::MAX))
        });
        Self { requests_left: target.max_requests.map(|most| shard.share(most)), quota, recent: VecDeque::new() }
    }

    /// False if that many more would pass `max_requests`.
    pub fn spend(&mut self, requests: u64) -> bool {
        let Some(left) = &mut self.requests_left else { return true };
        left.checked_sub(requests).map(|rest| *left = rest).is_some()
    }

    /// Counts a start at `at`, or gives the time from which `max_rate` allows one.
    pub fn start(&mut self, at: Moment) -> Result<(), Moment> {
        let Some((count, stretch)) = self.quota else { return Ok(()) };
        while self.recent.pop_front_if(|start| *start + stretch <= at).is_some() {}
        if self.recent.len() >= count {
            return Err(self.recent[0] + stretch);
        }
        self.recent.push_back(at);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_holds_more_starts_than_the_rate() {
        let mut guard =
            RateLimiter::new(&Target { max_rate: Some(2.0), ..Target::new("paid", "openai") }, Shard::WHOLE);
        let answers = [0.0, 300.0, 600.0, 1000.0, 1100.0].map(|ms| guard.start(ms.into()).map_err(Moment::ms));
        assert_eq!(answers, [Ok(()), Ok(()), Err(1000.0), Ok(()), Err(1300.0)]);
    }

    #[test]
    fn a_conversation_must_fit_whole() {
        let mut guard =
            RateLimiter::new(&Target { max_requests: Some(5), ..Target::new("paid", "openai") }, Shard::WHOLE);
        assert_eq!([3, 3, 2, 1].map(|turns| guard.spend(turns)), [true, false, true, false]);
    }
}
