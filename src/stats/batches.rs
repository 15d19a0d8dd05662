//! Sums over batches of consecutive requests, whose spread shows how far neighbours go together.

use super::deviations::{BATCHES, Deviations};

/// A sum and the number of values in it, for each batch of consecutive requests.
#[derive(Clone, Debug, Default)]
pub struct Batches([(u128, u64); BATCHES]);

impl Batches {
    pub fn add(&mut self, batch: usize, value: u64) {
        self.0[batch].0 += u128::from(value);
        self.0[batch].1 += 1;
    }

    pub(super) fn count(&self) -> f64 {
        self.0.iter().map(|batch| batch.1).sum::<u64>() as f64
    }

    pub(super) fn mean(&self) -> f64 {
        self.0.iter().map(|batch| batch.0).sum::<u128>() as f64 / self.count()
    }

    /// Those of the mean. `step` is as in [`Deviations`], for the sum.
    pub(super) fn deviations(&self, step: f64) -> Deviations {
        let (mean, count) = (self.mean(), self.count());
        let of_batch = |&(sum, n): &(u128, u64)| (n > 0).then(|| (sum as f64 - mean * n as f64) / count);
        Deviations { of_batches: self.0.iter().map(of_batch).collect(), step: step / count }
    }

    /// Those of a rate, as shares of it, where these are the sums of slices of time that lasted `seconds`.
    pub(super) fn rate_deviations(&self, seconds: &[f64; BATCHES]) -> Option<Deviations> {
        let total = self.0.iter().map(|slice| slice.0).sum::<u128>() as f64;
        let total_s: f64 = seconds.iter().sum();
        // Long slices only: a closed loop's requests come in waves, which short ones would take for noise.
        let of_long_slice = |first: usize| {
            let sum = self.0[first..first + 4].iter().map(|slice| slice.0).sum::<u128>() as f64;
            let length_s: f64 = seconds[first..first + 4].iter().sum();
            (length_s > 0.0).then(|| sum / total - length_s / total_s)
        };
        let of_batches = (0..BATCHES).map(|index| index.is_multiple_of(4).then(|| of_long_slice(index))?).collect();
        (total > 0.0).then_some(Deviations { of_batches, step: 0.0 })
    }

    pub(super) fn variance(&self, confidence: f64) -> Option<f64> {
        self.deviations(0.0).variance(confidence)
    }

    /// For batches of ones and zeros: how many requests are worth one independent one.
    pub(super) fn dependence(&self, confidence: f64) -> f64 {
        let independent = self.mean() * (1.0 - self.mean()) / self.count();
        if independent > 0.0 {
            self.variance(confidence).map_or(self.count(), |variance| (variance / independent).max(1.0))
        } else {
            1.0
        }
    }
}
