//! What each request adds to a count, a share or a rate, and the sum of that with its range.

use std::collections::BTreeMap;

use crate::plan::{Measure, Range, RequestMetric, Total};
use crate::query::estimate::Estimate;
use crate::query::reason::Reason;
use crate::query::request::{Cause, Outcome, Request, Sample, UNBOUNDED};

/// `None` if the measure adds nothing up, or the request has none of the tokens that it counts.
pub fn amount(measure: &Measure, request: &Request) -> Option<Sample> {
    let total = match measure {
        Measure::Attainment(condition) | Measure::Goodput(condition) => return Some(request.meets(condition, 1.0)),
        Measure::Total(total) | Measure::OfKind(total, _) => total,
        _ => return None,
    };
    let (input, output) = (RequestMetric::InputTokens, RequestMetric::OutputTokens);
    let error = request.record.error.as_ref();
    let as_error = || Sample::exact(error.is_some_and(|error| measure.counts_error(error.kind)).into());
    match (total, request.outcome) {
        (Total::CacheHitRate | Total::CacheEfficiency, _) => None,
        (Total::Requests | Total::OfferedRate, _) => Some(Sample::exact(1)),
        (Total::Abandoned, _) => Some(request.abandonment()),
        // It may have been a success, or an error of any kind.
        (Total::Errors | Total::ErrorRate, Outcome::Unknown) => Some(Sample { low: 0, high: 1, ..as_error() }),
        (Total::Errors | Total::ErrorRate, _) => Some(as_error()),
        (Total::Throughput | Total::SteadyThroughput, Outcome::Unknown) => Some(Sample { high: 1, ..Sample::exact(0) }),
        (Total::Throughput | Total::SteadyThroughput, outcome) => {
            Some(Sample::exact((outcome == Outcome::Succeeded).into()))
        }
        (_, Outcome::Unknown) => Some(Sample { high: UNBOUNDED, ..Sample::exact(0) }),
        (Total::InputThroughput, _) => request.sample(input),
        (Total::OutputThroughput | Total::OutputThroughputPerGpu | Total::CostPerMillionTokens, _) => {
            request.sample(output)
        }
        (Total::AllTokensThroughput, _) => {
            request.sample(input).into_iter().chain(request.sample(output)).reduce(added)
        }
    }
}

fn added(a: Sample, b: Sample) -> Sample {
    let value = a.value.zip(b.value).map(|(a, b)| a + b);
    Sample { value, low: a.low + b.low, high: a.high + b.high, cause: a.cause.max(b.cause) }
}

/// How much each cause has widened the samples seen so far.
#[derive(Clone, Debug, Default)]
pub struct Causes(BTreeMap<Cause, u128>);

impl Causes {
    pub fn observe(&mut self, sample: Sample) {
        if sample.width() > 0 {
            *self.0.entry(sample.cause).or_default() += u128::from(sample.width());
        }
    }

    pub fn main(&self, metric: RequestMetric) -> Reason {
        match self.0.iter().max_by_key(|(_, width)| **width).map(|(cause, _)| cause) {
            Some(Cause::ClientDelay) | None => Reason::ClientDelay,
            Some(Cause::Buffered) => Reason::Buffered,
            Some(Cause::NotReported) => Reason::NotReported(metric),
            Some(Cause::Abandoned) => Reason::Abandoned,
            Some(Cause::EstimatedTokens) => Reason::EstimatedTokens,
        }
    }
}

/// Whole numbers, so that no sum depends on the order of the records.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    /// How many requests added to it.
    pub terms: u64,
    pub value: u64,
    pub low: u64,
    pub high: u64,
    causes: Causes,
}

impl Sum {
    pub fn add(&mut self, sample: Sample) {
        self.terms += 1;
        self.value = self.value.saturating_add(sample.value.unwrap_or_default());
        self.low = self.low.saturating_add(sample.low);
        self.high = self.high.saturating_add(sample.high);
        self.causes.observe(sample);
    }

    pub fn range(&self) -> Range {
        Range::new(self.low as f64, if self.high >= UNBOUNDED { f64::INFINITY } else { self.high as f64 })
    }

    /// The sum over a number of requests or seconds.
    pub fn per(&self, divisor: f64, count: u64) -> Estimate {
        let mut estimate = Estimate::exact(self.value as f64 / divisor, Some(count));
        let Range { low, high } = self.range();
        // Of the metrics in a condition, only this one can go unreported.
        estimate.widen(Range::new(low / divisor, high / divisor), self.causes.main(RequestMetric::CachedTokens));
        estimate
    }
}
