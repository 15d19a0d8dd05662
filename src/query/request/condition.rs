//! Whether one request meets the condition of `attainment` or `goodput`.

use super::metrics::{Outcome, Request};
use super::sample::{Cause, Sample, UNBOUNDED, in_units};
use crate::plan::{Condition, Measure, Range, RequestMetric, Unit};
use crate::query::predicate::{self, Join, Predicate};

impl Request<'_> {
    /// 1 if it succeeded and met the condition, and 0 if not, were its timings `slowdown` times as long.
    pub fn meets(&self, condition: &Condition, slowdown: f64) -> Sample {
        match self.outcome {
            Outcome::Succeeded => predicate::fold(condition, |predicate| self.meets_one(predicate, slowdown), joined),
            Outcome::Failed | Outcome::Abandoned => Sample::exact(0),
            Outcome::Unknown => Sample { high: 1, ..Sample::exact(0) },
        }
    }

    fn meets_one(&self, predicate: Predicate, slowdown: f64) -> Sample {
        let (mut values, mut ranges) = (Vec::new(), Vec::new());
        let (mut is_excused, mut widest) = (true, (0, Cause::ClientDelay));
        for operand in predicate.operands() {
            let Measure::OfRequest(metric) = operand.measure else { return Sample::exact(0) };
            is_excused &= self.is_excused_from(metric);
            let is_speed = metric == RequestMetric::OutputSpeed;
            let excused = self.is_excused_from(metric).then(|| Sample::exact(if is_speed { UNBOUNDED } else { 0 }));
            let Some(sample) = excused.or_else(|| self.sample(metric)) else { return Sample::exact(0) };
            let scale = match metric.unit() {
                Unit::Ms => slowdown,
                _ if is_speed && !self.is_excused_from(metric) => 1.0 / slowdown,
                _ => 1.0,
            };
            let Range { low, high } = sample.range(metric);
            ranges.push(Range::new(low * scale, high * scale));
            values.push(sample.value.map(|value| Range::point(in_units(value, metric) * scale)));
            widest = widest.max((sample.width(), sample.cause));
        }
        if let Some(holds) = is_excused.then_some(true).or_else(|| predicate.holds_over(&ranges)) {
            return Sample::exact(holds.into());
        }
        let as_measured = values.into_iter().collect::<Option<Vec<_>>>().and_then(|it| predicate.holds_over(&it));
        Sample { value: Some((as_measured == Some(true)).into()), low: 0, high: 1, cause: widest.1 }
    }
}

fn joined(join: Join, a: Sample, b: Sample) -> Sample {
    let of = |a: u64, b: u64| u64::from(join.of(a == 1, b == 1));
    Sample {
        value: a.value.zip(b.value).map(|(a, b)| of(a, b)),
        low: of(a.low, b.low),
        high: of(a.high, b.high),
        cause: if a.width() > 0 { a.cause } else { b.cause },
    }
}
