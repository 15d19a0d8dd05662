//! When the requests of one stage, or of one block of it, come due and may go out.
//! It is given the time and does no I/O, so tests use virtual time.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use super::timetable::Timetable;
use crate::engine::shard::Shard;
use crate::measure::Moment;
use crate::plan::{Curve, Stage, concurrency_at};

/// Due times are read this far ahead, so that a stage's end is known in time to prepare the next.
const LOOKAHEAD: usize = 256;
/// When this many requests wait for a slot, no more due times are read, and later requests count as late.
const LONGEST_QUEUE: usize = 1 << 20;
/// How often a concurrency that changes with time is evaluated.
const CURVE_STEP: Duration = Duration::from_millis(5);

pub enum Pace {
    Open(Timetable),
    Closed(Curve),
}

/// The part of a stage that one scheduler sends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// How far into the stage it begins.
    pub from: Duration,
    pub duration: Option<Duration>,
    /// A closed loop's limit. An open loop's timetable has its own.
    pub requests: Option<u64>,
}

impl Extent {
    /// `requests` replaces the stage's own, since the scenario's cap may be lower.
    pub fn whole(stage: &Stage, requests: Option<u64>) -> Self {
        Self { from: Duration::ZERO, duration: stage.duration, requests }
    }
}

pub struct Scheduler {
    pace: Pace,
    shard: Shard,
    start: Moment,
    extent: Extent,
    /// This shard's share of `max_in_flight`.
    cap: Option<u64>,
    /// This shard's requests that have a due time and have not been sent.
    queue: VecDeque<Batch>,
    /// Requests with a due time, over all shards. A shard of a closed loop assumes that the others keep pace.
    planned: u64,
    end: Option<Moment>,
    /// Since when the request at the front has had a slot; `None` while all are taken.
    slot_free_since: Option<Moment>,
    /// When a closed loop next checks its concurrency.
    next_refill: Moment,
    has_begun: bool,
    /// How many of a closed loop's users have yet to send their first request. `max_rate` may slow those.
    users_starting: u64,
    /// `max_rate` lets nothing of a closed loop go before this.
    held_until: Moment,
    was_held_back: bool,
}

/// Requests that are due at the same time.
#[derive(Clone, Copy)]
struct Batch {
    due: Moment,
    count: u64,
}

/// A request that may go out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DueRequest {
    pub due: Moment,
    /// When it got its `max_in_flight` slot, if there is such a cap.
    pub admitted: Option<Moment>,
}

#[derive(PartialEq)]
pub enum HeldRequest {
    Skipped,
    Postponed,
}

impl Scheduler {
    pub fn new(stage: &Stage, pace: Pace, extent: Extent, shard: Shard, start: Moment) -> Self {
        Self {
            pace,
            shard,
            start,
            extent,
            cap: stage.max_in_flight.map(|cap| shard.share(cap.into()).max(1)),
            queue: VecDeque::new(),
            planned: 0,
            end: None,
            slot_free_since: Some(start),
            next_refill: start,
            has_begun: false,
            users_starting: 0,
            held_until: start,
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

    /// How far into the stage it has come.
    pub fn position(&self, now: Moment) -> Duration {
        let reached = self.end.map_or(now, |end| end.min(now));
        // The clock drops parts of a microsecond, which would otherwise be left over for a block of their own.
        let whole = self.extent.duration.filter(|_| reached >= self.deadline());
        self.extent.from + whole.unwrap_or(reached - self.start)
    }

    /// What the stage's next block goes on with.
    pub fn into_pace(self) -> Pace {
        self.pace
    }

    pub fn is_finished(&self) -> bool {
        self.end.is_some() && self.queue.is_empty()
    }

    /// Whether the target's `max_rate` kept it below its planned load.
    pub fn was_held_back(&self) -> bool {
        self.was_held_back
    }

    /// Whether its rate fell to zero before all its requests were due.
    pub fn rate_ended_early(&self) -> bool {
        matches!(&self.pace, Pace::Open(timetable) if timetable.ended_early())
    }

    /// The requests that are due and wait for a slot, oldest first.
    pub fn overdue(&self, now: Moment) -> impl Iterator<Item = Moment> {
        let due = self.queue.iter().take_while(move |batch| batch.due <= now);
        due.flat_map(|batch| std::iter::repeat_n(batch.due, batch.count as usize))
    }

    /// Gives requests their due times. `at` is when something last changed: the time now, or when a slot came free.
    pub fn advance(&mut self, at: Moment, in_flight: u64) {
        if self.cap.is_some_and(|cap| in_flight < cap) {
            self.slot_free_since.get_or_insert(at);
        }
        match self.pace {
            _ if self.end.is_some() => {}
            Pace::Open(_) => self.read_timetable(at),
            Pace::Closed(_) => self.fill_slots(at, in_flight),
        }
    }

    fn read_timetable(&mut self, now: Moment) {
        let (Extent { from, duration, .. }, deadline) = (self.extent, self.deadline());
        let Pace::Open(timetable) = &mut self.pace else { return };
        for _ in 0..LOOKAHEAD {
            let is_backed_up = self.cap.is_some() && self.queue.back().is_some_and(|batch| batch.due <= now);
            if self.queue.len() >= if is_backed_up { LONGEST_QUEUE } else { LOOKAHEAD } {
                return;
            }
            let Some((due, count)) = timetable.next() else {
                self.end = Some(deadline.min(self.start + timetable.end().saturating_sub(from)));
                return;
            };
            let offset = due.saturating_sub(from);
            if duration.is_some_and(|duration| offset >= duration) {
                timetable.put_back(due, count);
                self.end = Some(deadline);
                return;
            }
            let ours = self.shard.share(self.planned + count) - self.shard.share(self.planned);
            self.planned += count;
            if ours > 0 {
                self.queue.push_back(Batch { due: self.start + offset, count: ours });
            }
        }
    }

    fn fill_slots(&mut self, at: Moment, in_flight: u64) {
        let Pace::Closed(curve) = &self.pace else { return };
        if at < self.start {
            return;
        }
        let (from, deadline) = (self.extent.from, self.deadline());
        if at.max(self.held_until) >= deadline {
            self.end = Some(deadline);
            return;
        }
        // Only the users who are free at the start are due then. The others are busy with an earlier stage's requests.
        let is_opening = !std::mem::replace(&mut self.has_begun, true) && concurrency_at(curve, from) > 0;
        let due = if is_opening { self.start } else { at }.max(self.held_until);
        self.next_refill = if curve.formula.is_constant() { deadline } else { deadline.min(at + CURVE_STEP) };
        let wanted = self.shard.share(concurrency_at(curve, from + (at - self.start)).into());
        let taken = in_flight + self.queued();
        if is_opening {
            self.users_starting = wanted.saturating_sub(taken);
        }
        // A user is free while `max_rate` still holds others back, so the loop is below its concurrency.
        self.was_held_back |= taken < wanted && at < self.held_until;
        for _ in taken..wanted {
            let nth = self.planned / u64::from(self.shard.count);
            if let Some(requests) = self.extent.requests.filter(|requests| self.shard.index(nth) >= *requests) {
                (self.planned, self.end) = (requests, Some(at.max(self.held_until)));
                return;
            }
            self.planned += u64::from(self.shard.count);
            match self.queue.back_mut() {
                Some(last) if last.due == due => last.count += 1,
                _ => self.queue.push_back(Batch { due, count: 1 }),
            }
        }
    }

    /// The request that may go out now. One that has waited for its whole `timeout` goes without a slot, so that it
    /// gets a record.
    pub fn peek(&mut self, now: Moment, in_flight: u64, timeout: Duration) -> Option<DueRequest> {
        let due = self.queue.front()?.due;
        if self.cap.is_some_and(|cap| in_flight >= cap) {
            self.slot_free_since = None;
            return (now >= due + timeout).then_some(DueRequest { due, admitted: Some(now) });
        }
        let admitted = self.cap.map(|_| self.slot_free_since.unwrap_or(now).max(due));
        (due <= now).then_some(DueRequest { due, admitted })
    }

    /// Removes the request that `peek` gave.
    pub fn pop(&mut self) {
        if let Some(batch) = self.queue.front_mut() {
            batch.count -= 1;
        }
        self.queue.pop_front_if(|batch| batch.count == 0);
        self.users_starting = self.users_starting.saturating_sub(1);
    }

    /// `max_rate` has refused the request that `peek` gave, and allows none before `until`. The wait must not count
    /// as the server's latency, so a closed loop's users become due at that time, and an open loop skips the request.
    pub fn hold_back(&mut self, until: Moment) -> HeldRequest {
        if matches!(self.pace, Pace::Open(_)) {
            self.was_held_back = true;
            self.pop();
            return HeldRequest::Skipped;
        }
        let (count, is_too_late) = (self.queued(), until >= self.deadline());
        self.was_held_back |= count > self.users_starting || is_too_late;
        self.held_until = until;
        self.queue.clear();
        if !is_too_late {
            self.queue.push_back(Batch { due: until, count });
            self.end = self.end.map(|end| end.max(until));
        }
        HeldRequest::Postponed
    }

    fn queued(&self) -> u64 {
        self.queue.iter().map(|batch| batch.count).sum()
    }

    pub fn deadline(&self) -> Moment {
        self.start + self.extent.duration.unwrap_or(Duration::MAX)
    }

    /// When there is next something to do, unless a slot comes free first.
    pub fn next_wake(&self, timeout: Duration) -> Option<Moment> {
        let front = self
            .queue
            .front()
            .map(|&Batch { due, .. }| if self.slot_free_since.is_some() { due } else { due + timeout });
        let planning = match self.pace {
            _ if self.end.is_some() => None,
            Pace::Open(_) => self.queue.is_empty().then_some(self.start),
            Pace::Closed(_) => Some(self.next_refill),
        };
        front.into_iter().chain(planning).min()
    }

    /// Ends the block now. What is due still goes out, and the rest is kept for a later block. Shards cannot do this.
    pub fn end_early(&mut self, now: Moment) {
        if let Pace::Open(timetable) = &mut self.pace {
            while let Some(batch) = self.queue.pop_back_if(|batch| batch.due > now) {
                timetable.put_back(self.extent.from + (batch.due - self.start), batch.count);
                self.planned -= batch.count;
            }
        }
        self.end_by(now);
    }

    /// Ends the stage now. What has not gone out never will.
    pub fn close(&mut self, now: Moment) {
        self.queue.clear();
        self.end_by(now);
    }

    fn end_by(&mut self, now: Moment) {
        self.end = Some(self.end.map_or(now, |end| end.min(now)).max(self.start));
    }
}
