//! How far each batch of requests pulls a figure from its value. Their squares add up to its variance.
//!
//! Where two runs had the same arrivals and lengths, a hard batch pulls both figures the same way. Taking one run's
//! deviations from the other's leaves only the noise that they do not share, which is the paired test.

use super::quantiles::{normal, student};

pub const BATCHES: usize = 32;

/// A backlog may last longer than a batch, so batches are joined in twos and fours as well, and the worst is taken.
const JOINED: [usize; 3] = [1, 2, 4];

/// Two runs can agree in every batch by chance, where few requests decide the figure. So this many are always taken to
/// have come out the other way. For two runs with no errors, that gives about the bound of three in `n`.
const UNSEEN_STEPS: f64 = 2.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Deviations {
    /// In the figure's unit, adding up to zero. `None` for a batch with no sample.
    pub of_batches: Vec<Option<f64>>,
    /// How far one request on the other side of a percentile or a condition would move the figure.
    pub step: f64,
}

impl Deviations {
    pub fn scaled(&self, factor: f64) -> Self {
        let of_batches = self.of_batches.iter().map(|deviation| Some((*deviation)? * factor)).collect();
        Self { of_batches, step: self.step * factor.abs() }
    }

    /// Those of the sum of two figures whose batches hold the same requests.
    pub fn plus(&self, other: &Self) -> Self {
        let batch = |index| added([self, other].map(|it| it.of_batches.get(index).copied().flatten()));
        Self { of_batches: (0..BATCHES).map(batch).collect(), step: self.step.hypot(other.step) }
    }

    /// How far the true figure may lie to either side. `None` with fewer than two batches.
    pub fn reach(&self, confidence: f64) -> Option<f64> {
        let variance = self.variance(confidence)? + UNSEEN_STEPS * self.step.powi(2);
        Some(normal(confidence) * variance.sqrt())
    }

    /// Widened for being estimated from few batches.
    pub(super) fn variance(&self, confidence: f64) -> Option<f64> {
        let of_size = |size: usize| {
            let joined = self.of_batches.chunks(size).filter_map(|part| added(part.iter().copied()));
            variance_of_sum(&joined.collect::<Vec<_>>(), confidence)
        };
        JOINED.into_iter().filter_map(of_size).reduce(f64::max)
    }
}

fn added(deviations: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    deviations.into_iter().flatten().reduce(|a, b| a + b)
}

fn variance_of_sum(deviations: &[f64], confidence: f64) -> Option<f64> {
    let count = deviations.len() as f64;
    let widening = student(confidence, deviations.len())? / normal(confidence);
    let squares: f64 = deviations.iter().map(|deviation| deviation * deviation).sum();
    Some(squares * count / (count - 1.0) * widening.powi(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Eight batches that pull up and down in turn.
    fn alternating(size: f64, step: f64) -> Deviations {
        let batch =
            |index: usize| index.is_multiple_of(4).then_some(if index.is_multiple_of(8) { size } else { -size });
        Deviations { of_batches: (0..BATCHES).map(batch).collect(), step }
    }

    #[test]
    fn the_reach_is_that_of_students_t() {
        let by_hand = 1.894_579 * (8.0_f64 * 8.0 / 7.0).sqrt();
        assert!((alternating(1.0, 0.0).reach(0.95).unwrap() - by_hand).abs() < 1e-4);
    }

    #[test]
    fn shared_noise_cancels_down_to_the_steps() {
        let difference = alternating(1.0, 0.01).plus(&alternating(1.0, 0.01).scaled(-1.0));
        assert!((difference.reach(0.95).unwrap() - 1.644_854 * 0.02).abs() < 1e-6);
    }
}
