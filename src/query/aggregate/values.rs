//! The samples of one metric, and the range of each of their statistics.

use super::amount::Causes;
use crate::measure::{Distribution, nearest_rank, steps_per_unit};
use crate::plan::{Range, RequestMetric, Statistic};
use crate::query::estimate::Estimate;
use crate::query::reason::Reason;
use crate::query::request::{Sample, in_units};

pub struct Values {
    pub measured: Distribution,
    /// The lower and the upper end of every sample. They are kept only once a sample has not been exact.
    ends: Option<Box<[Distribution; 2]>>,
    squared_widths: u128,
    causes: Causes,
}

impl Values {
    pub fn new(metric: RequestMetric) -> Self {
        Self { measured: Distribution::of(metric), ends: None, squared_widths: 0, causes: Causes::default() }
    }

    pub fn add(&mut self, sample: Sample) {
        if self.ends.is_none() && (sample.width() > 0 || sample.value.is_none()) {
            self.ends = Some(Box::new([self.measured.clone(), self.measured.clone()]));
        }
        if let Some([lows, highs]) = self.ends.as_deref_mut() {
            lows.add(sample.low);
            highs.add(sample.high);
        }
        sample.value.into_iter().for_each(|value| self.measured.add(value));
        self.squared_widths = self.squared_widths.saturating_add(u128::from(sample.width()).pow(2));
        self.causes.observe(sample);
    }

    /// With those that have only a range.
    pub fn count(&self) -> u64 {
        self.ends()[0].count()
    }

    /// `unknown` is how many more samples there may be, of any size. There must be at least one known sample.
    pub fn estimate(&self, statistic: Statistic, unknown: f64) -> Estimate {
        let reason = self.causes.main(self.measured.metric());
        let range = self.range(statistic, unknown);
        let measured = match statistic {
            Statistic::Count => Some(Range::point(self.count() as f64)),
            _ => of(&self.measured, statistic),
        };
        let Some(measured) = measured.filter(|it| it.high.is_finite()) else { return Estimate::unknown(range, reason) };
        let mut estimate = Estimate::exact(measured.high, None);
        estimate.widen(measured, Reason::Rounding);
        estimate.widen(range, reason);
        estimate
    }

    fn range(&self, statistic: Statistic, unknown: f64) -> Range {
        let ([lows, highs], known) = (self.ends(), self.count() as f64);
        let low = |statistic| of(lows, statistic).map_or(0.0, |it| it.low);
        let high = |statistic| of(highs, statistic).map_or(f64::INFINITY, |it| it.high);
        match statistic {
            Statistic::Count => Range::new(known, known + unknown),
            Statistic::Sd => self.sd_range().filter(|_| unknown == 0.0).unwrap_or(Range::NOT_NEGATIVE),
            _ if unknown == 0.0 => Range::new(low(statistic), high(statistic)),
            Statistic::Min => Range::new(0.0, high(statistic)),
            Statistic::Max | Statistic::Percentile(100.0) => Range::new(low(Statistic::Max), f64::INFINITY),
            _ if unknown.is_infinite() => Range::NOT_NEGATIVE,
            Statistic::Mean => Range::new(low(statistic) * known / (known + unknown), f64::INFINITY),
            Statistic::Percentile(percent) => {
                // At the two extremes, the unknown samples are all below the known ones, or all above.
                let rank = nearest_rank(percent, self.count().saturating_add(unknown as u64));
                let low = at_rank(lows, rank.saturating_sub(unknown as u64)).map_or(0.0, |it| it.low);
                Range::new(low, at_rank(highs, rank).map_or(f64::INFINITY, |it| it.high))
            }
        }
    }

    /// A standard deviation moves by no more than the root mean square of the changes to its samples.
    fn sd_range(&self) -> Option<Range> {
        let sd = of(&self.measured, Statistic::Sd).filter(|_| self.measured.count() == self.count())?.low;
        let change = (self.squared_widths as f64 / self.count() as f64).sqrt() / steps_per_unit(self.measured.metric());
        Some(Range::new((sd - change).max(0.0), sd + change))
    }

    fn ends(&self) -> [&Distribution; 2] {
        self.ends.as_ref().map_or([&self.measured; 2], |ends| ends.each_ref())
    }
}

/// A statistic within the rounding of the histogram. It is infinite where an unbounded sample reaches it.
fn of(values: &Distribution, statistic: Statistic) -> Option<Range> {
    let largest = at_rank(values, values.count())?;
    match statistic {
        Statistic::Percentile(percent) => at_rank(values, nearest_rank(percent, values.count())),
        Statistic::Min => at_rank(values, 1),
        _ if largest.high.is_infinite() => Some(largest),
        _ => values.statistic(statistic).map(Range::point),
    }
}

fn at_rank(values: &Distribution, rank: u64) -> Option<Range> {
    let (least, most) = values.steps_at_rank(rank)?;
    Some(Range::new(in_units(least, values.metric()), in_units(most, values.metric())))
}

/// How many values a percentile needs for one to lie beyond it, if that is more than `count`.
pub fn needed_for_percentile(percent: f64, count: u64) -> Option<u64> {
    let needed = (100.0 / percent.min(100.0 - percent) - 1e-6).ceil();
    (needed.is_finite() && (count as f64) < needed).then_some(needed as u64)
}
