//! Statistics as NumPy gives them, in bounded memory: the population's spread, and percentiles that interpolate.

use std::collections::BTreeMap;

/// Past this many different values, each keeps 14 bits of its mantissa, which moves a percentile by under 0.01%.
const MOST_EXACT_VALUES: usize = 200_000;
const ROUNDED_AWAY: u64 = (1 << (52 - 14)) - 1;

/// Values that are finite and not negative, whose bits therefore sort as they do.
#[derive(Default)]
pub struct Sample {
    counts: BTreeMap<u64, u64>,
    dropped_bits: u64,
    count: u64,
    mean: f64,
    squared_deviations: f64,
}

impl Sample {
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then_some(self.mean)
    }

    pub fn sd(&self) -> Option<f64> {
        (self.count > 0).then(|| (self.squared_deviations / self.count as f64).sqrt())
    }

    /// The value at rank (n - 1) × percent / 100, between its neighbours: the p75 of 10 and 20 is 17.5.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let rank = self.count.checked_sub(1)? as f64 * percent.clamp(0.0, 100.0) / 100.0;
        let (below, above) = (self.at_rank(rank.floor() as u64)?, self.at_rank(rank.ceil() as u64)?);
        Some(below + (above - below) * rank.fract())
    }

    fn at_rank(&self, rank: u64) -> Option<f64> {
        let mut seen = 0;
        let found = self.counts.iter().find(|(_, count)| {
            seen += **count;
            seen > rank
        });
        found.map(|(bits, _)| f64::from_bits(*bits))
    }

    fn add(&mut self, value: f64) {
        self.count += 1;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (value - self.mean);
        *self.counts.entry(value.abs().to_bits() & !self.dropped_bits).or_default() += 1;
        if self.dropped_bits == 0 && self.counts.len() > MOST_EXACT_VALUES {
            self.dropped_bits = ROUNDED_AWAY;
            for (bits, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(bits & !ROUNDED_AWAY).or_default() += count;
            }
        }
    }
}

impl Extend<f64> for Sample {
    fn extend<T: IntoIterator<Item = f64>>(&mut self, values: T) {
        values.into_iter().filter(|value| value.is_finite() && *value >= 0.0).for_each(|value| self.add(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(values: impl IntoIterator<Item = f64>) -> Sample {
        let mut sample = Sample::default();
        sample.extend(values);
        sample
    }

    #[test]
    fn percentiles_interpolate_and_the_spread_is_the_populations() {
        let sample = sample([9.0, 2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0]);
        assert_eq!([0.0, 50.0, 75.0, 100.0].map(|percent| sample.percentile(percent).unwrap()), [2.0, 4.5, 5.5, 9.0]);
        assert!((sample.mean().unwrap() - 5.0).abs() < 1e-12 && (sample.sd().unwrap() - 2.0).abs() < 1e-12);
    }

    #[test]
    fn no_values_give_no_figures() {
        assert_eq!([sample([]).mean(), sample([]).sd(), sample([]).percentile(50.0)], [None; 3]);
    }

    #[test]
    fn many_values_are_rounded_and_stay_close() {
        let sample = sample((0..=210_000).map(|index| 1000.0 + f64::from(index) / 1000.0));
        assert!(sample.counts.len() < 10_000);
        assert!((sample.percentile(90.0).unwrap() / 1189.0 - 1.0).abs() < 1e-4);
    }
}
