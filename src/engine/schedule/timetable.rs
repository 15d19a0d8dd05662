//! The due times of an open-loop stage, whichever kind of load it has.

use std::collections::VecDeque;
use std::time::Duration;

use crate::plan::{Arrivals, Load, Stage};
use crate::workload::Workload;

pub struct Timetable {
    source: DueTimes,
    /// What was read ahead and belongs to a later block.
    returned: VecDeque<(Duration, u64)>,
}

pub enum DueTimes {
    Rate(Box<Arrivals>),
    Burst { left: u64 },
    Replay(Replay),
}

pub struct Replay {
    times: Box<dyn Iterator<Item = Duration> + Send>,
    speed: f64,
    duration: Duration,
    left: u64,
    end: Duration,
}

impl Timetable {
    /// `None` for a closed loop. `index` is its place among the scenario's loads.
    /// `requests` replaces the stage's own, since the scenario's cap may be lower.
    pub fn new(stage: &Stage, index: usize, requests: Option<u64>, seed: u64, workload: &Workload) -> Option<Self> {
        let left = requests.unwrap_or(u64::MAX);
        let source = match &stage.load {
            Load::Rate { curve, arrival } => {
                let key = stage.key(seed);
                DueTimes::Rate(Box::new(Arrivals::new(curve, *arrival, stage.duration, requests, key)))
            }
            Load::Burst => DueTimes::Burst { left },
            Load::Replay { speed } => DueTimes::Replay(Replay {
                times: workload.trace_times(index),
                speed: *speed,
                duration: stage.duration.unwrap_or(Duration::MAX),
                left,
                end: Duration::ZERO,
            }),
            Load::Concurrency { .. } | Load::Search(_) | Load::Tenants(_) => return None,
        };
        Some(source.into())
    }

    /// The next due time from the stage's start, and how many requests share it.
    pub fn next(&mut self) -> Option<(Duration, u64)> {
        self.returned.pop_front().or_else(|| self.source.next())
    }

    /// Undoes `next`.
    pub fn put_back(&mut self, due: Duration, count: u64) {
        self.returned.push_front((due, count));
    }

    pub fn has_more(&mut self) -> bool {
        self.next().map(|(due, count)| self.put_back(due, count)).is_some()
    }

    /// Once `next` has given `None`: whether the rate fell to zero before the stage had its requests or its duration.
    pub fn ended_early(&self) -> bool {
        matches!(&self.source, DueTimes::Rate(arrivals) if arrivals.has_ended() && arrivals.shortfall().is_some())
    }

    /// Once `next` has given `None`.
    pub fn end(&self) -> Duration {
        match &self.source {
            DueTimes::Rate(arrivals) => arrivals.end(),
            DueTimes::Burst { .. } => Duration::ZERO,
            DueTimes::Replay(replay) => replay.end,
        }
    }
}

impl From<DueTimes> for Timetable {
    fn from(source: DueTimes) -> Self {
        Self { source, returned: VecDeque::new() }
    }
}

impl DueTimes {
    fn next(&mut self) -> Option<(Duration, u64)> {
        match self {
            Self::Rate(arrivals) => Some((arrivals.next()?, 1)),
            Self::Burst { left: 0 } => None,
            Self::Burst { left } => Some((Duration::ZERO, std::mem::take(left))),
            Self::Replay(replay) => replay.next().map(|due| (due, 1)),
        }
    }
}

impl Replay {
    fn next(&mut self) -> Option<Duration> {
        let due = Duration::try_from_secs_f64(self.times.next()?.as_secs_f64() / self.speed).ok()?;
        self.end = due.min(self.duration);
        if self.left == 0 || due >= self.duration {
            // Asking again must not move the end.
            self.times = Box::new(std::iter::empty());
            return None;
        }
        self.left -= 1;
        Some(due)
    }
}
