//! The one form that every figure takes, whatever its source.

use std::rc::Rc;

use super::noise::FigureNoise;
use super::reason::Reason;
use crate::measure::Doubt;
use crate::plan::{Conversion, Measure, Range, RequestMetric, ServerStatistic, Statistic, Total, Unit};

pub type Reading = Result<Estimate, Missing>;

/// Why there is no figure.
#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    /// The run shows that it does not exist, which fails an assertion.
    Absent(String),
    /// The source cannot be used for it, which is an error.
    Unusable(String),
    /// It may be missing: a first night's baseline, or a window in which nothing was due.
    Excused(String),
}

#[derive(Clone, Debug)]
pub struct Estimate {
    /// As measured. `None` if only its range is known.
    pub value: Option<f64>,
    /// The least and the most that it could truly be.
    pub range: Range,
    widest: Option<Widening>,
    /// Its range beside the same figure of the same load in another run or on another target, if that is narrower.
    /// What a stage's start and end do to a rate is then alike on both sides.
    pub comparable_range: Option<Range>,
    pub coverage: Coverage,
    /// How many requests it rests on.
    pub count: Option<u64>,
    /// `None` if it has no noise that could be estimated, as a maximum or a count.
    pub noise: Option<Rc<FigureNoise>>,
}

/// What widened a range most, and by how much.
#[derive(Clone, Debug)]
struct Widening {
    reason: Box<Reason>,
    by: f64,
}

/// How much of the intended load, requests or time a figure rests on.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage {
    /// `None` if it is not known how much is missing.
    pub share: Option<f64>,
    /// Why the load that it speaks of was not all there. Any of them rules out a pass.
    pub shortfalls: Vec<Reason>,
}

impl Coverage {
    pub const FULL: Self = Self { share: Some(1.0), shortfalls: Vec::new() };

    /// How many requests have no record. Infinite if that is not known.
    pub(super) fn unrecorded(&self) -> f64 {
        self.shortfalls.iter().map(Reason::unrecorded).fold(0.0, |sum, count| sum + count)
    }

    /// Gives a reading this coverage, and widens its range to what the whole load might have given.
    pub(super) fn applied_to(&self, reading: Reading, measure: &Measure) -> Reading {
        let Some(shortfall) = self.shortfalls.first() else { return reading };
        let mut estimate = match reading {
            // The part that is missing might have given a value.
            Err(Missing::Absent(_)) => Estimate::unknown(domain(measure), shortfall.clone()),
            other => other?,
        };
        let is_other_load = self.shortfalls.iter().any(|it| matches!(it, Reason::Recorded(Doubt::OtherLoad { .. })));
        let only_smaller_requests =
            self.shortfalls.iter().all(|it| matches!(it, Reason::ShortReplies(_) | Reason::CutPrompts(_)));
        let range = if is_other_load {
            domain(measure)
        } else if only_smaller_requests {
            with_larger_requests(measure, estimate.range)
        } else {
            under_more_load(measure, estimate.range)
        };
        estimate.widen(range, shortfall.clone());
        Ok(Estimate { coverage: self.clone(), comparable_range: None, ..estimate })
    }
}

/// All the values that a measure can have.
pub(super) fn domain(measure: &Measure) -> Range {
    if measure.unit() == Unit::Share { Range::ZERO_TO_ONE } else { Range::NOT_NEGATIVE }
}

/// More load never makes a server quicker or more reliable, but it may raise or lower its throughput.
fn under_more_load(measure: &Measure, seen: Range) -> Range {
    let whole = domain(measure);
    match measure {
        Measure::Statistic(RequestMetric::OutputSpeed, Statistic::Sd) => whole,
        Measure::Statistic(RequestMetric::OutputSpeed, statistic) if *statistic != Statistic::Count => {
            Range { low: whole.low, ..seen }
        }
        Measure::Statistic(metric, _) if *metric == RequestMetric::Lag || metric.unit() != Unit::Ms => seen,
        Measure::Attainment(_) => Range { low: whole.low, ..seen },
        Measure::Server { statistic: ServerStatistic::Rate | ServerStatistic::Gauge(Statistic::Sd), .. } => whole,
        Measure::Statistic(_, Statistic::Sd) | Measure::Capacity => whole,
        Measure::Total(total) if total.is_of_cache() => whole,
        // Under more load, a request may fail in another way.
        Measure::OfKind(Total::ErrorRate, _) => whole,
        _ if measure.is_completion_rate() => whole,
        _ => Range { high: whole.high, ..seen },
    }
}

/// The same number of requests, each with more tokens, never ends more of them in a second.
fn with_larger_requests(measure: &Measure, seen: Range) -> Range {
    match measure {
        Measure::Total(Total::Throughput) | Measure::Goodput(_) => Range { low: 0.0, ..seen },
        _ => under_more_load(measure, seen),
    }
}

impl Estimate {
    pub fn exact(value: f64, count: Option<u64>) -> Self {
        Self::new(Some(value), Range::point(value), count)
    }

    /// A figure of which only the range is known.
    pub fn unknown(range: Range, reason: Reason) -> Self {
        Self { widest: Some(Widening { reason: Box::new(reason), by: f64::INFINITY }), ..Self::new(None, range, None) }
    }

    pub(super) fn new(value: Option<f64>, range: Range, count: Option<u64>) -> Self {
        Self { value, range, widest: None, comparable_range: None, coverage: Coverage::FULL, count, noise: None }
    }

    pub(super) fn over(self, requests: u64) -> Self {
        Self { count: Some(requests), ..self }
    }

    pub(super) fn with_noise(self, noise: Option<FigureNoise>) -> Self {
        Self { noise: noise.map(Rc::new), ..self }
    }

    /// A sum as a rate.
    pub fn per_seconds(self, seconds: f64) -> Self {
        Self {
            value: self.value.map(|sum| sum / seconds),
            range: Range::new(self.range.low / seconds, self.range.high / seconds),
            widest: self.widest.map(|widest| Widening { by: widest.by / seconds, ..widest }),
            ..self
        }
    }

    /// A figure that follows from this rate of output tokens.
    pub(super) fn converted(self, conversion: Conversion) -> Self {
        let of_range = |range: Range| {
            let (low, high) = conversion.of_ends(range.low, range.high);
            Range::new(low, high)
        };
        let rate = self.value.filter(|&rate| conversion.of(rate).is_finite());
        let range = of_range(self.range);
        let noise = self.noise.and_then(Rc::into_inner).zip(rate);
        Self {
            value: rate.map(|rate| conversion.of(rate)),
            range,
            widest: self.widest.map(|widest| Widening { by: range.high - range.low, ..widest }),
            comparable_range: self.comparable_range.map(of_range),
            noise: noise.map(|(noise, rate)| Rc::new(noise.converted(conversion, rate))),
            ..self
        }
    }

    /// Raises the top of its range to this, if it is lower.
    pub fn allow(&mut self, high: f64, reason: Reason) {
        self.widen(Range { high, ..self.range }, reason);
    }

    /// Makes its range hold `range` too.
    pub fn widen(&mut self, range: Range, reason: Reason) {
        let wider = self.range.union(range);
        let moved = |from: f64, to: f64| if from == to { 0.0 } else { (to - from).abs() };
        let added = moved(self.range.low, wider.low) + moved(self.range.high, wider.high);
        if added > self.widest.as_ref().map_or(0.0, |widest| widest.by) {
            self.widest = Some(Widening { reason: Box::new(reason), by: added });
        }
        self.range = wider;
    }

    /// The main reason why it cannot decide an assertion. `None` if it is exact and whole.
    pub fn reason(&self) -> Option<&Reason> {
        self.coverage.shortfalls.first().or(self.widest.as_ref().map(|widest| &*widest.reason))
    }
}
