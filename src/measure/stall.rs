//! The times in which benchrun itself stalled, and how long each went on to affect the server.
//!
//! The requests that come due in a stall go out in a burst after it, and later ones queue behind that burst. No
//! request was held back for longer than the stall, so no reply is later for it by more than the stall's length.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::moment::Moment;

/// A shorter delay cannot be told from the ordinary lag of a timer.
pub const SHORTEST_STALL: Duration = Duration::from_millis(30);
/// After a stall this long, the burst is large enough to cause errors and to show in the server's own metrics.
pub const BURST_STALL: Duration = Duration::from_millis(100);
/// A server at 99% of its capacity works a backlog off in this many times the stall that caused it.
const LONGEST_BACKLOG: f64 = 100.0;
/// Past this many, each new stall extends the last.
const MOST_STALLS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    /// From `start` to `end`, benchrun sent and read nothing on time.
    #[serde(rename = "start_ms")]
    pub start: Moment,
    #[serde(rename = "end_ms")]
    pub end: Moment,
    /// When the server had worked off the burst that followed.
    #[serde(rename = "backlog_end_ms")]
    pub backlog_end: Moment,
    /// The most that it can have delayed a request between `start` and `backlog_end`.
    pub delay_ms: f64,
}

/// Finds the stalls of a run as it goes.
#[derive(Default)]
pub struct StallLog {
    stalls: Vec<Stall>,
    cpu_full: Vec<Stall>,
    /// The fewest requests in flight in each of the last two seconds that had neither a stall nor its backlog.
    /// A count that was only typical could hide a part of the backlog.
    fewest_in_flight: [(u64, usize); 2],
    has_backlog: bool,
}

impl StallLog {
    /// `delay` is how far behind benchrun is at `now`, in sending or in reading.
    pub fn observe(&mut self, now: Moment, delay: Duration, in_flight: usize) {
        let open = self.stalls.last_mut().filter(|_| self.has_backlog);
        if let Some(stall) = open {
            stall.backlog_end = stall.backlog_end.max(now);
            let burst_has_arrived = now >= stall.end + (stall.end - stall.start);
            let is_long_past = (now - stall.end).as_secs_f64() * 1e3 > LONGEST_BACKLOG * stall.delay_ms;
            let is_cleared = in_flight <= self.fewest_in_flight[0].1.min(self.fewest_in_flight[1].1);
            self.has_backlog = delay >= SHORTEST_STALL || !(is_long_past || (burst_has_arrived && is_cleared));
        }
        if delay >= SHORTEST_STALL {
            self.add(now, delay);
        } else if !self.has_backlog {
            let ([earlier, latest], second) = (&mut self.fewest_in_flight, now.micros() / 1_000_000);
            if latest.0 != second {
                *earlier = std::mem::replace(latest, (second, in_flight));
            }
            latest.1 = latest.1.min(in_flight);
        }
    }

    fn add(&mut self, now: Moment, delay: Duration) {
        let (start, is_full) = (now.earlier_by(delay), self.stalls.len() >= MOST_STALLS);
        let uncleared_ms = self.stalls.last().filter(|_| self.has_backlog).map_or(0.0, |stall| stall.delay_ms);
        let stall = Stall { start, end: now, backlog_end: now, delay_ms: uncleared_ms.max(delay.as_secs_f64() * 1e3) };
        match self.stalls.last_mut().filter(|last| start <= last.end || is_full) {
            Some(last) => {
                *last = Stall { start: last.start.min(start), delay_ms: last.delay_ms.max(stall.delay_ms), ..stall };
            }
            None => self.stalls.push(stall),
        }
        self.has_backlog = true;
    }

    /// With no CPU to spare, anything may have waited for just under the shortest stall that can be seen.
    pub fn cpu_was_full(&mut self, from: Moment, to: Moment) {
        let is_full = self.cpu_full.len() >= MOST_STALLS;
        match self.cpu_full.last_mut().filter(|last| from <= last.backlog_end || is_full) {
            Some(last) => last.backlog_end = to,
            None => {
                let delay_ms = SHORTEST_STALL.as_secs_f64() * 1e3;
                self.cpu_full.push(Stall { start: from, end: from, backlog_end: to, delay_ms });
            }
        }
    }

    pub fn stalls(&self) -> Vec<Stall> {
        [&self.stalls[..], &self.cpu_full].concat()
    }
}

/// A run's stalls, searchable by time. Those of different shards may overlap.
#[derive(Default)]
pub struct Stalls {
    /// In order of their starts, each with the latest `backlog_end` so far.
    sorted: Vec<(Stall, Moment)>,
}

impl Stalls {
    pub fn new(stalls: &[Stall]) -> Self {
        let mut sorted: Vec<_> = stalls.iter().map(|stall| (*stall, stall.backlog_end)).collect();
        sorted.sort_by_key(|(stall, _)| stall.start);
        for index in 1..sorted.len() {
            sorted[index].1 = sorted[index].1.max(sorted[index - 1].1);
        }
        Self { sorted }
    }

    /// The most that stalls can have delayed something that happened between these moments.
    pub fn delay_between(&self, from: Moment, to: Moment) -> Duration {
        let longest_ms = self.affecting(from, to).map(|stall| stall.delay_ms).fold(0.0, f64::max);
        Duration::try_from_secs_f64(longest_ms / 1e3).unwrap_or(Duration::MAX)
    }

    /// Whether the server was working off a large burst at some time between these moments.
    pub fn had_burst(&self, from: Moment, to: Moment) -> bool {
        self.delay_between(from, to) >= BURST_STALL
    }

    /// For how much of the time between these moments some client was stalled.
    pub fn stalled_between(&self, from: Moment, to: Moment) -> Duration {
        let mut stalls: Vec<_> = self.affecting(from, to).collect();
        stalls.reverse();
        let (mut stalled, mut counted_until) = (Duration::ZERO, from);
        for stall in stalls {
            stalled += stall.end.min(to) - stall.start.max(counted_until);
            counted_until = counted_until.max(stall.end);
        }
        stalled
    }

    /// Latest first.
    fn affecting(&self, from: Moment, to: Moment) -> impl Iterator<Item = &Stall> {
        let started = &self.sorted[..self.sorted.partition_point(|(stall, _)| stall.start <= to)];
        let candidates = started.iter().rev().take_while(move |(_, latest_end)| *latest_end >= from);
        candidates.map(|(stall, _)| stall).filter(move |stall| stall.backlog_end >= from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each observation is a time and a delay in ms, and the requests in flight.
    fn stalls(observations: &[(f64, u64, usize)]) -> Stalls {
        let mut log = StallLog::default();
        for &(now, delay, in_flight) in observations {
            log.observe(now.into(), Duration::from_millis(delay), in_flight);
        }
        Stalls::new(&log.stalls())
    }

    #[test]
    fn a_stall_reaches_later_requests_until_its_backlog_has_cleared() {
        let stalls = stalls(&[
            (900.0, 1, 4),
            (2000.0, 1000, 4),
            (2001.0, 500, 20),
            (3500.0, 0, 4),
            (5000.0, 0, 0),
            (6000.0, 29, 50),
        ]);
        let delay_at = |ms: f64| stalls.delay_between(ms.into(), ms.into()).as_millis();
        assert_eq!([950.0, 1500.0, 4900.0, 5100.0, 6000.0].map(delay_at), [0, 1000, 1000, 0, 0]);
        assert_eq!(stalls.stalled_between(0.0.into(), 9e3.into()).as_millis(), 1001);
    }

    #[test]
    fn a_brief_stall_while_the_load_rises_does_not_reach_the_whole_run() {
        let stalls = stalls(&[(100.0, 40, 1), (4000.0, 0, 50), (4200.0, 0, 50), (9000.0, 0, 50)]);
        assert_eq!([4000.0, 5000.0].map(|ms| stalls.delay_between(ms.into(), ms.into()).as_millis()), [40, 0]);
    }

    #[test]
    fn a_short_stall_in_the_backlog_of_a_long_one_keeps_the_long_delay() {
        let stalls = stalls(&[(0.0, 0, 1), (1000.0, 900, 1), (2500.0, 0, 30), (3000.0, 40, 20), (4000.0, 0, 5)]);
        assert_eq!(stalls.delay_between(3900.0.into(), 3900.0.into()).as_millis(), 900);
        assert_eq!(stalls.stalled_between(500.0.into(), 9e3.into()).as_millis(), 540);
    }
}
