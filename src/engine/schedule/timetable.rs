//! The due times of an open-loop stage, whichever kind of load it has.

use std::time::Duration;

use crate::plan::{Arrivals, Key, Load, Stage};
use crate::workload::Workload;

pub enum Timetable {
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
    /// `None` for a closed loop. `requests` replaces the stage's own, since the scenario's cap may be lower.
    pub fn new(stage: &Stage, index: usize, requests: Option<u64>, seed: u64, workload: &Workload) -> Option<Self> {
        let left = requests.unwrap_or(u64::MAX);
        Some(match &stage.load {
            Load::Rate { curve, arrival } => {
                let key = Key::new(seed).named(&stage.name);
                Self::Rate(Box::new(Arrivals::new(curve, *arrival, stage.duration, requests, key)))
            }
            Load::Burst => Self::Burst { left },
            Load::Replay { speed } => Self::Replay(Replay {
                times: workload.trace_times(index),
                speed: *speed,
                duration: stage.duration.unwrap_or(Duration::MAX),
                left,
                end: Duration::ZERO,
            }),
            Load::Concurrency { .. } | Load::Search(_) => return None,
        })
    }

    /// The next due time from the stage's start, and how many requests share it.
    pub fn next(&mut self) -> Option<(Duration, u64)> {
        match self {
            Self::Rate(arrivals) => Some((arrivals.next()?, 1)),
            Self::Burst { left: 0 } => None,
            Self::Burst { left } => Some((Duration::ZERO, std::mem::take(left))),
            Self::Replay(replay) => {
                let due = Duration::try_from_secs_f64(replay.times.next()?.as_secs_f64() / replay.speed).ok()?;
                replay.end = due.min(replay.duration);
                replay.left = replay.left.checked_sub(1)?;
                (due < replay.duration).then_some((due, 1))
            }
        }
    }

    /// Once `next` has given `None`: whether the rate fell to zero before the stage had its requests or its duration.
    pub fn ended_early(&self) -> bool {
        matches!(self, Self::Rate(arrivals) if arrivals.shortfall().is_some())
    }

    /// Once `next` has given `None`.
    pub fn end(&self) -> Duration {
        match self {
            Self::Rate(arrivals) => arrivals.end(),
            Self::Burst { .. } => Duration::ZERO,
            Self::Replay(replay) => replay.end,
        }
    }
}
