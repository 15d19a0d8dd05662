//! Works out a statistic, a count or a share from the requests that it is shown.

use super::amount::{Sum, amount};
use super::cache::CacheMeter;
use super::values::Values;
use crate::plan::{Measure, Range, RequestMetric, Statistic, Total};
use crate::query::estimate::{Estimate, Missing, Reading};
use crate::query::reason::Reason;
use crate::query::request::{Outcome, Request, Sample, UNBOUNDED};

pub struct Meter<'a> {
    measure: &'a Measure,
    pub requests: u64,
    successes: u64,
    streamed: u64,
    /// Requests whose outcome is not known.
    unknown: u64,
    /// Requests that gave a sample of a statistic.
    sampled: u64,
    excused: u64,
    /// Requests that the measure leaves out, since their users were among those who hang up.
    left_out: u64,
    pub(super) values: Option<Values>,
    pub(super) sum: Sum,
    cache: Option<CacheMeter>,
}

impl<'a> Meter<'a> {
    pub fn new(measure: &'a Measure) -> Self {
        let values = if let Measure::Statistic(metric, _) = measure { Some(Values::new(*metric)) } else { None };
        let sum = Sum::default();
        let cache = match *measure {
            Measure::Total(total) if total.is_of_cache() => Some(CacheMeter::new(total)),
            _ => None,
        };
        Self {
            measure,
            requests: 0,
            successes: 0,
            streamed: 0,
            unknown: 0,
            sampled: 0,
            excused: 0,
            left_out: 0,
            values,
            sum,
            cache,
        }
    }

    /// Gives what the request added to a count, a share or a rate.
    pub fn observe(&mut self, request: &Request) -> Option<Sample> {
        self.requests += 1;
        if self.leaves_out(request) {
            self.left_out += 1;
            return None;
        }
        self.successes += u64::from(request.outcome == Outcome::Succeeded);
        self.streamed += u64::from(request.outcome == Outcome::Succeeded && request.record.was_streamed());
        if let (Measure::Statistic(metric, _), Some(values)) = (self.measure, &mut self.values) {
            let before = values.count();
            request.samples(*metric, |sample| values.add(sample));
            self.sampled += u64::from(values.count() > before);
            self.unknown += u64::from(values.count() == before && request.outcome == Outcome::Unknown);
            self.excused += u64::from(request.is_excused_from(*metric));
        }
        self.cache.iter_mut().for_each(|cache| cache.observe(request));
        amount(self.measure, request).inspect(|sample| self.sum.add(*sample))
    }

    pub(super) fn counted(&self) -> u64 {
        self.requests - self.left_out
    }

    pub(super) fn leaves_out(&self, request: &Request) -> bool {
        match self.measure {
            Measure::Statistic(metric, _) => request.record.is_left_out_of(*metric),
            Measure::Attainment(_) => request.record.is_outside_sample(),
            _ => false,
        }
    }

    /// Adds to a statistic a request that has not ended, and whose timing will be at least `age`.
    pub fn observe_waiting(&mut self, age: Sample) {
        self.requests += 1;
        self.sampled += 1;
        self.values.iter_mut().for_each(|values| values.add(Sample { high: UNBOUNDED, ..age }));
    }

    /// Whether it has successes, and each of them is excused from its metric, or only requests that it leaves out.
    pub(super) fn is_excused(&self) -> bool {
        let has_only_excused = self.excused > 0 && self.excused == self.successes && self.sampled == 0;
        (has_only_excused && self.unknown == 0) || (self.left_out > 0 && self.left_out == self.requests)
    }

    /// Says why if no reply of a whole scope showed its metric, though each could be given a range.
    pub(super) fn check_reported(&self) -> Result<(), Missing> {
        let is_unreported = self.values.as_ref().is_some_and(|values| values.measured.count() == 0);
        Err(Missing::Absent(match self.measure {
            _ if self.successes == 0 => return Ok(()),
            Measure::Statistic(metric, _) if metric.needs_streaming() && self.streamed == 0 => {
                "the replies were not streamed".into()
            }
            Measure::Statistic(RequestMetric::CachedTokens, _) if is_unreported => {
                "the server did not report cached tokens".into()
            }
            _ => return Ok(()),
        }))
    }

    /// `unrecorded` is how many more requests there may have been. For a rate, this is the sum, not yet divided.
    pub fn read(&self, unrecorded: f64) -> Reading {
        if let Some(cache) = self.cache.as_ref().filter(|_| self.requests > 0) {
            // A request with no record may have had any length. The coverage gives the reason.
            let mut estimate = cache.read(self.successes)?;
            if unrecorded > 0.0 {
                estimate.range = Range::ZERO_TO_ONE;
            }
            return Ok(estimate);
        }
        let counted = self.counted();
        let requests = counted as f64;
        let mut estimate = match (self.measure, &self.values) {
            (Measure::Total(Total::Requests), _) => self.sum.per(1.0, self.requests),
            _ if self.requests == 0 => return Err(Missing::Absent("there were no such requests".into())),
            _ if counted == 0 => {
                return Err(Missing::Absent("it is of the users who never hang up, and there were none".into()));
            }
            (&Measure::Statistic(metric, statistic), Some(values)) => {
                return self.statistic(values, metric, statistic, unrecorded);
            }
            _ if self.measure.is_share() => self.sum.per(requests, counted),
            _ if self.sum.terms == 0 && self.successes == 0 => {
                return Err(Missing::Absent("no request succeeded".into()));
            }
            _ if self.sum.terms == 0 => return Err(Missing::Absent("the replies had no such tokens".into())),
            _ => self.sum.per(1.0, self.requests),
        };
        if unrecorded > 0.0 {
            let Range { low, high } = estimate.range;
            let recorded = requests / (requests + unrecorded);
            let range = match self.measure {
                measure if measure.is_share() => Range::new(low * recorded, 1.0 - (1.0 - high) * recorded),
                _ => Range::new(low, f64::INFINITY),
            };
            // The coverage gives the reason.
            estimate.range = estimate.range.union(range);
        }
        Ok(estimate)
    }

    fn statistic(&self, values: &Values, metric: RequestMetric, statistic: Statistic, unrecorded: f64) -> Reading {
        let unknown = match self.unknown as f64 + unrecorded {
            // Each request has any number of gaps.
            1.0.. if metric == RequestMetric::Itl => f64::INFINITY,
            requests => requests,
        };
        let estimate = match values.count() {
            0 if statistic == Statistic::Count => Estimate::new(Some(0.0), Range::new(0.0, unknown), None),
            0 if unknown > 0.0 => Estimate::unknown(Range::NOT_NEGATIVE, Reason::ClientDelay),
            0 => return Err(Missing::Absent(self.why_no(metric).into())),
            _ => values.estimate(statistic, unknown),
        };
        if estimate.range.low.is_infinite() {
            return Err(Missing::Absent("too many replies ended with only reasoning, and never answered".into()));
        }
        Ok(estimate.over(self.sampled))
    }

    fn why_no(&self, metric: RequestMetric) -> &'static str {
        match metric {
            RequestMetric::Lag => "no request was sent",
            RequestMetric::SlotWait => "the stage has no `max_in_flight`",
            _ if self.successes == 0 => "no request succeeded",
            _ if self.excused > 0 => "no reply had more than one token",
            _ => "the replies had no such tokens",
        }
    }
}
