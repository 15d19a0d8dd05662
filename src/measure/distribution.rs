//! The values of one metric in bounded memory: exact while few of them differ, then an HDR histogram.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;

use super::request::steps_per_unit;
use super::{Record, Summary};
use crate::plan::{RequestMetric, Statistic};

/// This many distinct values take about as much memory as a small histogram.
const MOST_EXACT_VALUES: usize = 2048;

/// Nothing that it reports depends on the order in which it saw the values.
#[derive(Clone, Debug)]
pub struct Distribution {
    metric: RequestMetric,
    counts: Counts,
    count: u64,
    sum: u128,
    squares: u128,
    min: u64,
    max: u64,
}

#[derive(Clone, Debug)]
enum Counts {
    Exact(BTreeMap<u64, u64>),
    Rounded(Box<Histogram<u64>>),
}

impl Distribution {
    pub fn of(metric: RequestMetric) -> Self {
        Self { metric, counts: Counts::Exact(BTreeMap::new()), count: 0, sum: 0, squares: 0, min: u64::MAX, max: 0 }
    }

    pub fn metric(&self) -> RequestMetric {
        self.metric
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn observe(&mut self, record: &Record) {
        record.samples(self.metric, |steps| self.add(steps));
    }

    /// Adds one value, in the steps of [`Record::samples`].
    pub fn add(&mut self, steps: u64) {
        self.counts.add(steps, 1);
        self.count += 1;
        self.sum += u128::from(steps);
        self.squares = self.squares.saturating_add(u128::from(steps) * u128::from(steps));
        self.min = self.min.min(steps);
        self.max = self.max.max(steps);
    }

    pub fn merge(&mut self, other: &Self) {
        match &other.counts {
            Counts::Exact(values) => values.iter().for_each(|(&steps, &count)| self.counts.add(steps, count)),
            Counts::Rounded(histogram) => {
                self.counts.round();
                for bucket in histogram.iter_recorded() {
                    self.counts.add(bucket.value_iterated_to(), bucket.count_at_value());
                }
            }
        }
        self.count += other.count;
        self.sum += other.sum;
        self.squares = self.squares.saturating_add(other.squares);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// Nearest rank, for `percent` from 0 to 100. It is never too low, and at most 0.1% too high.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        Some(self.at_rank(nearest_rank(percent, self.count))?.1)
    }

    /// The least and the most that the value of this rank, from 1, can be.
    pub fn at_rank(&self, rank: u64) -> Option<(f64, f64)> {
        let (least, most) = self.steps_at_rank(rank)?;
        Some((self.in_units(least as f64), self.in_units(most as f64)))
    }

    /// The same in the steps of [`Record::samples`].
    pub fn steps_at_rank(&self, rank: u64) -> Option<(u64, u64)> {
        if rank == 0 || rank > self.count {
            return None;
        }
        let mut seen = 0;
        let mut reached = |count: u64| {
            seen += count;
            seen >= rank
        };
        let (least, most) = match &self.counts {
            _ if rank == 1 => (self.min, self.min),
            _ if rank == self.count => (self.max, self.max),
            Counts::Exact(values) => values.iter().find(|(_, count)| reached(**count)).map(|(&at, _)| (at, at))?,
            Counts::Rounded(histogram) => {
                let top =
                    histogram.iter_recorded().find(|bucket| reached(bucket.count_at_value()))?.value_iterated_to();
                (histogram.lowest_equivalent(top), top)
            }
        };
        Some((least.max(self.min), most.min(self.max)))
    }

    pub fn in_units(&self, steps: f64) -> f64 {
        steps / steps_per_unit(self.metric)
    }

    /// `None` without values, except for their count.
    pub fn statistic(&self, statistic: Statistic) -> Option<f64> {
        let count = self.count as f64;
        match statistic {
            Statistic::Count => Some(count),
            _ if self.count == 0 => None,
            Statistic::Mean => Some(self.in_units(self.sum as f64 / count)),
            Statistic::Min => Some(self.in_units(self.min as f64)),
            Statistic::Max => Some(self.in_units(self.max as f64)),
            Statistic::Sd => Some(self.in_units(self.variance().sqrt())),
            Statistic::Percentile(percent) => self.percentile(percent),
        }
    }

    pub fn summary(&self) -> Option<Summary> {
        Some(Summary {
            count: self.count,
            sum: self.in_units(self.sum as f64),
            mean: self.statistic(Statistic::Mean)?,
            sd: self.statistic(Statistic::Sd)?,
            min: self.statistic(Statistic::Min)?,
            p5: (self.metric == RequestMetric::OutputSpeed).then(|| self.percentile(5.0)).flatten(),
            median: self.percentile(50.0)?,
            p90: self.percentile(90.0)?,
            p95: self.percentile(95.0)?,
            p99: self.percentile(99.0)?,
            max: self.statistic(Statistic::Max)?,
        })
    }

    /// Taken about the whole part of the mean, in integers, so that large and nearly equal values lose nothing.
    fn variance(&self) -> f64 {
        let count = u128::from(self.count);
        let (whole, rest) = (self.sum / count, self.sum % count);
        let squares = self.squares.saturating_sub(whole.saturating_mul(self.sum + rest));
        (squares as f64 / count as f64 - (rest as f64 / count as f64).powi(2)).max(0.0)
    }
}

/// The rank, from 1, of a percentile of `count` values.
pub fn nearest_rank(percent: f64, count: u64) -> u64 {
    // In integers, because 99.9% of 1000 is just above 999 in floating point.
    let billionths = (percent * 1e7).round() as u128;
    ((billionths * u128::from(count)).div_ceil(1_000_000_000) as u64).clamp(1, count.max(1))
}

impl Counts {
    fn add(&mut self, steps: u64, count: u64) {
        match self {
            Self::Exact(values) => {
                *values.entry(steps).or_default() += count;
                if values.len() > MOST_EXACT_VALUES {
                    self.round();
                }
            }
            Self::Rounded(histogram) => {
                if histogram.record_n(steps, count).is_err() {
                    histogram.saturating_record_n(steps, count);
                }
            }
        }
    }

    fn round(&mut self) {
        if let Self::Exact(values) = self {
            let values = std::mem::take(values);
            *self = Self::Rounded(Box::new(Histogram::new(3).expect("three digits are allowed")));
            values.into_iter().rev().for_each(|(steps, count)| self.add(steps, count));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Moment;
    use crate::plan::Key;

    fn latencies(micros: &[u64]) -> Distribution {
        let mut distribution = Distribution::of(RequestMetric::Latency);
        for &value in micros {
            distribution.observe(&Record { last_token: Some(Moment::from_micros(value)), ..Record::default() });
        }
        distribution
    }

    fn scattered(count: u64) -> Vec<u64> {
        (0..count).map(|index| 1000 + Key::new(1).indexed(index).bits() % 90_000_000).collect()
    }

    #[test]
    fn few_values_are_exact() {
        let values: Vec<u64> = (1..=1000).map(|value| value * 7001).collect();
        let distribution = latencies(&values);
        assert_eq!(distribution.percentile(99.9), Some(6993.999));
        assert_eq!(distribution.percentile(50.0), Some(3500.5));
        let summary = latencies(&[2000, 4000, 4000, 4000, 5000, 5000, 7000, 9000]).summary().unwrap();
        assert_eq!((summary.mean, summary.sd, summary.median, summary.sum), (5.0, 2.0, 4.0, 40.0));
    }

    #[test]
    fn many_values_are_bracketed_within_a_thousandth() {
        let mut values = scattered(20_000);
        let distribution = latencies(&values);
        values.sort_unstable();
        for rank in [1, 2, 777, 10_000, 19_800, 19_999, 20_000] {
            let (least, most) = distribution.steps_at_rank(rank).unwrap();
            let exact = values[rank as usize - 1];
            assert!(least <= exact && exact <= most && (most - least) * 1000 <= exact, "{least} {exact} {most}");
        }
    }

    #[test]
    fn merging_in_any_order_equals_observing_all() {
        let values = scattered(6000);
        let mut merged = latencies(&values[5900..]);
        merged.merge(&latencies(&values[..3000]));
        merged.merge(&latencies(&values[3000..5900]));
        assert_eq!(merged.summary(), latencies(&values).summary());
    }

    #[test]
    fn no_values_give_no_figures() {
        assert_eq!(latencies(&[]).summary(), None);
        assert_eq!(latencies(&[]).percentile(99.0), None);
    }
}
