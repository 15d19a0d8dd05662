//! What another tool's timings leave out, and how far that could move a figure.

use std::io;

use crate::plan::{Load, Range, Scenario, Statistic};
use crate::query::case::Case;

/// Two clocks count as the same if they differ by under this many milliseconds, or under this share of a timing.
const SAME_CLOCK_MS: f64 = 5.0;
const SAME_CLOCK_SHARE: f64 = 0.05;

/// The time from when requests were due until they were sent. benchrun's clock counts it, and no other tool's does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SendDelay {
    pub mean_ms: f64,
    /// `None` if only the mean is known.
    pub max_ms: Option<f64>,
}

impl SendDelay {
    /// Requests may have waited for a slot, and the file does not say how long.
    pub const UNKNOWN: Self = Self { mean_ms: f64::INFINITY, max_ms: None };

    /// The wait for `max_in_flight` in a run of benchrun's. Its other delay is in the range of each figure.
    pub(super) fn of_slots(case: Case) -> io::Result<Option<Self>> {
        if case.plan.stages.iter().all(|stage| stage.max_in_flight.is_none()) {
            return Ok(None);
        }
        let (mut total_ms, mut requests) = (0.0, 0_u32);
        case.evidence.records(&mut |record| {
            if case.plan.stage(&record.stage).is_some_and(|stage| stage.is_measured()) {
                total_ms += record.admitted.map_or(0.0, |admitted| (admitted - record.due).as_secs_f64() * 1e3);
                requests = requests.saturating_add(1);
            }
        })?;
        Ok(Some(Self { mean_ms: total_ms / f64::from(requests.max(1)), max_ms: None }))
    }

    /// A burst with a cap has all its requests due at once. Other tools run it as a closed loop, and time no wait.
    pub(super) fn of_burst(plan: &Scenario) -> Option<Self> {
        let mut bursts = plan.stages.iter().filter(|stage| stage.is_measured() && matches!(stage.load, Load::Burst));
        let waits = bursts.any(|stage| stage.max_in_flight.is_some_and(|cap| stage.requests != Some(cap.into())));
        waits.then_some(Self::UNKNOWN)
    }

    /// Whether it is too large to ignore beside timings of `typical_ms`.
    pub(super) fn is_large(self, typical_ms: f64) -> bool {
        self.mean_ms > SAME_CLOCK_MS.max(SAME_CLOCK_SHARE * typical_ms)
    }

    /// The most that it adds to a statistic of the requests' timings.
    pub(super) fn most_added(self, statistic: Statistic, typical_ms: f64) -> f64 {
        match (statistic, self.max_ms) {
            (Statistic::Count, _) => 0.0,
            (Statistic::Mean, _) => self.mean_ms,
            (_, Some(max_ms)) => max_ms,
            (_, None) if self.is_large(typical_ms) => f64::INFINITY,
            (_, None) => self.mean_ms,
        }
    }
}

/// Requests that the tool cancelled when its time was up. They neither succeeded nor failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unfinished {
    pub requests: u64,
    pub longest_wait_ms: Option<f64>,
}

impl Unfinished {
    /// Where a statistic with this `value` could lie had they all succeeded. `listed` has the metric's percentiles,
    /// with its least value as 0 and its greatest as 100.
    ///
    /// With 95 successes and 5 unfinished, the median of all lies between the successes' p47.4 and p52.6.
    pub(super) fn range(self, statistic: Statistic, value: f64, successes: u64, listed: &[(f64, f64)]) -> Range {
        let (known, unknown) = (successes as f64, self.requests as f64);
        match statistic {
            Statistic::Percentile(percent) => {
                let highest = percent * (known + unknown) / known;
                let lowest = highest - 100.0 * unknown / known;
                let below = listed.iter().filter(|(percent, _)| *percent <= lowest).map(|(_, value)| *value);
                let above = listed.iter().filter(|(percent, _)| *percent >= highest).map(|(_, value)| *value);
                Range::new(below.fold(0.0, f64::max), above.fold(f64::INFINITY, f64::min))
            }
            Statistic::Count => Range::new(value, value + unknown),
            Statistic::Min => Range::new(0.0, value),
            Statistic::Max => Range::new(value, f64::INFINITY),
            Statistic::Mean => Range::new(value * known / (known + unknown), f64::INFINITY),
            Statistic::Sd => Range::NOT_NEGATIVE,
        }
    }
}
