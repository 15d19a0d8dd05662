//! How much of a stage is left when the scenario's `requests` runs out in it.

use std::time::Duration;

use super::scenario::{Load, Stage};
use super::schedule::{survey_concurrency, survey_rate};

impl Stage {
    /// A stage that the scenario's `requests` cuts to less than this share gives no pass.
    pub const LEAST_SHARE_SENT: f64 = 0.5;

    /// False for a stage with no load, which is a pause, and for a search, whose load only the run can tell.
    pub fn plans_load(&self) -> bool {
        match &self.load {
            Load::Concurrency { curve } => survey_concurrency(curve, self.duration).is_ok_and(|peak| peak >= 1.0),
            Load::Search(_) => false,
            Load::Tenants(loads) => loads.iter().any(Self::plans_load),
            _ => self.planned_requests() != Some(0),
        }
    }

    /// The requests that it would send with no cap, where the plan tells. For random arrivals, their mean.
    pub fn planned_requests(&self) -> Option<u64> {
        match &self.load {
            Load::Rate { curve, .. } => Some(survey_rate(curve, self.duration, self.requests).ok()?.requests),
            Load::Burst => self.requests,
            Load::Concurrency { .. } => self.requests.filter(|_| self.duration.is_none()),
            Load::Replay { .. } | Load::Search(_) => None,
            Load::Tenants(loads) => loads.iter().map(Self::planned_requests).sum(),
        }
    }

    /// The share of its load that `sent` requests in `elapsed` are. `None` for a replay that only its trace ends.
    pub fn share_sent(&self, sent: u64, elapsed: Duration) -> Option<f64> {
        let of_requests = |planned: u64| sent as f64 / planned.max(1) as f64;
        let share = self.planned_requests().map(of_requests).or_else(|| {
            // The stage would have ended at whichever of the two it reached first.
            let of_time = self.duration.map(|duration| elapsed.div_duration_f64(duration));
            of_time.into_iter().chain(self.requests.map(of_requests)).reduce(f64::max)
        });
        share.map(|share| share.min(1.0))
    }
}
