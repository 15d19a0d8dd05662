//! The due times of an open-loop stage.

use std::time::Duration;

use rand_distr::{Distribution, Gamma};

use super::area::Area;
use super::limits::{CurveFault, MAX_STAGE_DURATION, MAX_STAGE_REQUESTS};
use super::piece::to_duration;
use crate::plan::draw::Key;
use crate::plan::scenario::{Arrival, Curve};

/// The work that each request adds to the segmenter's budget, so that a long stage stays exact to its end.
const BUDGET_PER_REQUEST: u64 = 20_000;

/// The due times of an open-loop stage, from its start, in order.
pub struct Arrivals {
    area: Area,
    /// The distribution of the gaps in area; `None` makes each exactly 1.
    gaps: Option<Gamma<f64>>,
    key: Key,
    duration: Option<Duration>,
    requests: Option<u64>,
    count: u64,
    /// The area at which the next request is due.
    next_area: f64,
    latest: Duration,
    end: Option<Duration>,
}

impl Arrivals {
    /// It ends at `duration` or after `requests`, whichever comes first. `key` is the stage's own.
    pub fn new(curve: &Curve, arrival: Arrival, duration: Option<Duration>, requests: Option<u64>, key: Key) -> Self {
        let shape = match arrival {
            Arrival::Even => None,
            Arrival::Poisson => Some(1.0),
            Arrival::Gamma { shape } => Some(shape),
        };
        let gaps = shape.filter(|shape| shape.is_normal()).and_then(|shape| Gamma::new(shape, 1.0 / shape).ok());
        let area = Area::new(curve, duration.unwrap_or(MAX_STAGE_DURATION).as_secs_f64());
        let (key, latest) = (key.named("arrival"), Duration::ZERO);
        let mut arrivals = Self { area, gaps, key, duration, requests, count: 0, next_area: 0.0, latest, end: None };
        arrivals.next_area = arrivals.random_gap().unwrap_or(0.0);
        arrivals
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Once exhausted, when the stage ends: at its duration, or when the request after its last would be due.
    /// If the rate stays 0 before that request is due, the stage ends when the rate reaches 0.
    pub fn end(&self) -> Duration {
        self.end.unwrap_or(self.latest)
    }

    /// Once exhausted, why it ended before both its duration and its requests. A survey rules this out for even
    /// arrivals, but random ones can need more of the curve than their mean does.
    pub fn shortfall(&self) -> Option<CurveFault> {
        if self.requests.is_some_and(|requests| self.count >= requests) {
            return None;
        }
        let ran_out = self.duration.is_none().then_some(CurveFault::NeverReaches { requests: self.count });
        self.area.segmenter.fault().or(ran_out)
    }

    fn random_gap(&self) -> Option<f64> {
        self.gaps.map(|gaps| gaps.sample(&mut self.key.indexed(self.count).generator()))
    }

    fn finish(&mut self, end: Duration) -> Option<Duration> {
        self.end = Some(end.max(self.latest));
        None
    }
}

impl Iterator for Arrivals {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        if self.end.is_some() {
            return None;
        }
        // The limit was checked against the mean count. Random arrivals may exceed it, up to twice the limit.
        if self.count >= self.requests.unwrap_or(2 * MAX_STAGE_REQUESTS) {
            let end = self.area.time_reaching(self.next_area);
            return self.finish(to_duration(end));
        }
        let Some(seconds) = self.area.time_past(self.next_area) else {
            return self.finish(self.duration.unwrap_or(to_duration(self.area.piece.end)));
        };
        self.count += 1;
        self.next_area += self.random_gap().unwrap_or(1.0);
        self.area.segmenter.add_budget(BUDGET_PER_REQUEST);
        let last_instant = self.duration.unwrap_or(MAX_STAGE_DURATION).saturating_sub(Duration::from_nanos(1));
        self.latest = to_duration(seconds).min(last_instant).max(self.latest);
        Some(self.latest)
    }
}
