//! Sums over batches of consecutive requests, whose spread shows how far neighbours go together.

use std::ops::Range;

use super::deviations::{BATCHES, Deviations};

/// A sum and the number of values in it, for each batch of consecutive requests.
#[derive(Clone, Debug, Default)]
pub struct Batches {
    /// Only those that have a value, in order, since a run may have thousands of stages with a few requests each.
    filled: Vec<Batch>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Batch {
    index: usize,
    sum: u128,
    count: u64,
}

impl Batches {
    pub fn add(&mut self, index: usize, value: u64) {
        let place = self.place(index).unwrap_or_else(|place| {
            self.filled.insert(place, Batch { index, ..Batch::default() });
            place
        });
        self.filled[place].sum += u128::from(value);
        self.filled[place].count += 1;
    }

    fn place(&self, index: usize) -> Result<usize, usize> {
        self.filled.binary_search_by_key(&index, |batch| batch.index)
    }

    fn sum(&self, indexes: Range<usize>) -> f64 {
        self.filled.iter().filter(|batch| indexes.contains(&batch.index)).map(|batch| batch.sum).sum::<u128>() as f64
    }

    pub(super) fn count(&self) -> f64 {
        self.filled.iter().map(|batch| batch.count).sum::<u64>() as f64
    }

    pub fn mean(&self) -> f64 {
        self.sum(0..BATCHES) / self.count()
    }

    /// Those of the mean. `step` is as in [`Deviations`], for the sum.
    pub(super) fn deviations(&self, step: f64) -> Deviations {
        let (mean, count) = (self.mean(), self.count());
        let batches = (0..BATCHES).map(|index| Some(self.filled[self.place(index).ok()?]));
        let of_batches =
            batches.map(|batch| batch.map(|it| (it.sum as f64 - mean * it.count as f64) / count)).collect();
        Deviations { of_batches, step: step / count }
    }

    /// Those of a rate, as shares of it, where these are the sums of slices of time that lasted `seconds`.
    pub(super) fn rate_deviations(&self, seconds: &[f64; BATCHES]) -> Option<Deviations> {
        let total = self.sum(0..BATCHES);
        let total_s: f64 = seconds.iter().sum();
        // Long slices only: a closed loop's requests come in waves, which short ones would take for noise.
        let of_long_slice = |first: usize| {
            let sum = self.sum(first..first + 4);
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
