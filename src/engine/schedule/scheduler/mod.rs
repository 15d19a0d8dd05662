//! When one stage's requests come due and may go out. It is told the time and does no I/O, so it tests in virtual time.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use super::rate_limiter::RateLimiter;
use super::timetable::Timetable;
use crate::engine::Shard;
use crate::measure::{Doubt, Moment};
use crate::plan::{Curve, Stage, concurrency_at};

/// Due times are read this far ahead, so that a stage's end is known in time to prepare the next.
const LOOKAHEAD: usize = 256;
/// Past this many requests waiting for a slot, no more are read, and those that follow count as late.
const LONGEST_QUEUE: usize = 1 << 20;
/// How often a concurrency that changes with time is looked at.
const CURVE_STEP: Duration = Duration::from_millis(5);

pub enum Pace {
    Open(Timetable),
    Closed(Curve),
}

pub struct Scheduler {
    pace: Pace,
    shard: Shard,
    start: Moment,
    duration: Option<Duration>,
    requests: Option<u64>,
    cap: Option<u64>,
    /// Due times, each with its number of this shard's requests, that have not gone out.
    queue: VecDeque<(Moment, u64)>,
    /// Of the whole plan. A shard of a closed loop takes it that the others keep pace.
    planned: u64,
    end: Option<Moment>,
    /// Since when the request at the front has had a slot; `None` while all are taken.
    slot_free_since: Option<Moment>,
    look_again: Moment,
    has_begun: bool,
    has_filled: bool,
    was_held_back: bool,
}

/// A request that may go out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DueRequest {
    pub due: Moment,
    pub admitted: Option<Moment>,
}

impl Scheduler {
    /// `requests` stands in for the stage's own, since the scenario's cap may be lower.
    pub fn new(stage: &Stage, pace: Pace, requests: Option<u64>, shard: Shard, start: Moment) -> Self {
        Self {
            pace,
            shard,
            start,
            duration: stage.duration,
            requests,
            cap: stage.max_in_flight.map(|cap| shard.share(cap.into()).max(1)),
            queue: VecDeque::new(),
            planned: 0,
            end: None,
            slot_free_since: Some(start),
            look_again: start,
            has_begun: false,
            has_filled: false,
            was_held_back: false,
        }
    }

    /// Known once every request has its due time, which for an open loop is ahead of time.
    pub fn end(&self) -> Option<Moment> {
        self.end
    }

    pub fn planned(&self) -> u64 {
        self.planned
    }

    pub fn is_spent(&self) -> bool {
        self.end.is_some() && self.queue.is_empty()
    }

    /// Why the stage did not get the load that it asked for. `max_rate` may slow a closed loop's first filling.
    pub fn shortfall(&self, stage: &str) -> Option<Doubt> {
        match &self.pace {
            Pace::Open(timetable) => timetable.fell_short().then(|| Doubt::RateEnded { stage: stage.into() }),
            Pace::Closed(_) => self.was_held_back.then(|| Doubt::MaxRate { stage: stage.into() }),
        }
    }

    /// The requests that are due and wait for a slot, oldest first.
    pub fn overdue(&self, now: Moment) -> impl Iterator<Item = Moment> {
        let due = self.queue.iter().take_while(move |(due, _)| *due <= now);
        due.flat_map(|&(due, count)| std::iter::repeat_n(due, count as usize))
    }

    /// Gives requests their due times. `at` is when something last changed: the time now, or when a slot came free.
    pub fn advance(&mut self, at: Moment, in_flight: u64, guard: &mut RateLimiter) {
        if self.cap.is_some_and(|cap| in_flight < cap) {
            self.slot_free_since.get_or_insert(at);
        }
        match self.pace {
            _ if self.end.is_some() => {}
            Pace::Open(_) => self.read_timetable(at),
            Pace::Closed(_) => self.fill_slots(at, in_flight, guard),
        }
    }

    fn read_timetable(&mut self, now: Moment) {
        let Pace::Open(timetable) = &mut self.pace else { return };
        for _ in 0..LOOKAHEAD {
            let is_backed_up = self.cap.is_some() && self.queue.back().is_some_and(|(due, _)| *due <= now);
            if self.queue.len() >= if is_backed_up { LONGEST_QUEUE } else { LOOKAHEAD } {
                return;
            }
            let Some((offset, count)) = timetable.next() else {
                self.end = Some(self.start + timetable.end());
                return;
            };
            let ours = self.shard.share(self.planned + count) - self.shard.share(self.planned);
            self.planned += count;
            if ours > 0 {
                self.queue.push_back((self.start + offset, ours));
            }
        }
    }

    fn fill_slots(&mut self, at: Moment, in_flight: u64, guard: &mut RateLimiter) {
        let Pace::Closed(curve) = &self.pace else { return };
        if at < self.start {
            return;
        }
        let deadline = self.start + self.duration.unwrap_or(Duration::MAX);
        if at >= deadline {
            self.end = Some(deadline);
            return;
        }
        // Only the users who are free at the start are due then. The others are busy with an earlier stage's requests.
        let is_opening = !std::mem::replace(&mut self.has_begun, true) && concurrency_at(curve, Duration::ZERO) > 0;
        let due = if is_opening { self.start } else { at };
        self.look_again = if curve.formula.is_constant() { deadline } else { deadline.min(at + CURVE_STEP) };
        let wanted = self.shard.share(concurrency_at(curve, at - self.start).into());
        let taken = in_flight + self.queue.iter().map(|(_, count)| count).sum::<u64>();
        for _ in taken..wanted {
            let nth = self.planned / u64::from(self.shard.count);
            if let Some(requests) = self.requests.filter(|requests| self.shard.index(nth) >= *requests) {
                (self.planned, self.end) = (requests, Some(at));
                return;
            }
            if let Err(allowed) = guard.start(at) {
                self.look_again = self.look_again.min(allowed);
                self.was_held_back |= self.has_filled || allowed >= deadline || nth >= wanted;
                return;
            }
            self.planned += u64::from(self.shard.count);
            match self.queue.back_mut() {
                Some((last, count)) if *last == due => *count += 1,
                _ => self.queue.push_back((due, 1)),
            }
        }
        self.has_filled = true;
    }

    /// The request that may go out now. One that has waited out its `timeout` goes without a slot, to be counted.
    pub fn peek(&mut self, now: Moment, in_flight: u64, timeout: Duration) -> Option<DueRequest> {
        let &(due, _) = self.queue.front()?;
        if self.cap.is_some_and(|cap| in_flight >= cap) {
            self.slot_free_since = None;
            return (now >= due + timeout).then_some(DueRequest { due, admitted: Some(now) });
        }
        let admitted = self.cap.map(|_| self.slot_free_since.unwrap_or(now).max(due));
        (due <= now).then_some(DueRequest { due, admitted })
    }

    pub fn pop(&mut self) {
        if let Some((_, count)) = self.queue.front_mut() {
            *count -= 1;
        }
        self.queue.pop_front_if(|(_, count)| *count == 0);
    }

    /// When there is next something to do, unless a slot comes free first.
    pub fn next_wake(&self, timeout: Duration) -> Option<Moment> {
        let front =
            self.queue.front().map(|&(due, _)| if self.slot_free_since.is_some() { due } else { due + timeout });
        let planning = match self.pace {
            _ if self.end.is_some() => None,
            Pace::Open(_) => self.queue.is_empty().then_some(self.start),
            Pace::Closed(_) => Some(self.look_again),
        };
        front.into_iter().chain(planning).min()
    }

    /// Ends the stage now. What has not gone out never will.
    pub fn close(&mut self, now: Moment) {
        self.queue.clear();
        self.end = Some(self.end.map_or(now, |end| end.min(now)).max(self.start));
    }
}
