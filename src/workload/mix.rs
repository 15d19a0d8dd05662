//! Weighted choices that keep their shares exactly. Any choice can be computed without the ones before it.

use rand::seq::SliceRandom;

use super::length::fraction;
use crate::plan::Key;

/// Choices come in blocks. Each holds the parts in their proportions, in an order of its own.
const BLOCK: u64 = 64;

pub struct Mix {
    /// For each part, its share of the weight of itself and the parts after it.
    shares: Vec<f64>,
    key: Key,
}

impl Mix {
    /// `weights` are positive, and there is at least one.
    pub fn new(weights: &[f64], key: Key) -> Self {
        let shares = (0..weights.len()).map(|part| weights[part] / weights[part..].iter().sum::<f64>()).collect();
        Self { shares, key }
    }

    /// The part chosen at `position`, and how often it was chosen before.
    pub fn choose(&self, position: u64) -> (usize, u64) {
        let (before, block) = self.block(position / BLOCK);
        let (earlier, rest) = block.split_at((position % BLOCK) as usize);
        (rest[0], before[rest[0]] + earlier.iter().filter(|part| **part == rest[0]).count() as u64)
    }

    /// How often each part is chosen in the first `choices`.
    pub fn counts(&self, choices: u64) -> Vec<u64> {
        let (mut counts, block) = self.block(choices / BLOCK);
        block[..(choices % BLOCK) as usize].iter().for_each(|part| counts[*part] += 1);
        counts
    }

    /// The counts before a block, and its parts in order.
    fn block(&self, number: u64) -> (Vec<u64>, Vec<usize>) {
        let (before, after) = (self.quotas(number * BLOCK), self.quotas((number + 1) * BLOCK));
        let sizes = before.iter().zip(after).map(|(before, after)| after.saturating_sub(*before) as usize);
        let mut block: Vec<_> = sizes.enumerate().flat_map(|(part, size)| std::iter::repeat_n(part, size)).collect();
        block.shuffle(&mut self.key.indexed(number).generator());
        (before, block)
    }

    /// Each part takes its share of what the parts before it left, so that no quota ever shrinks as `total` grows.
    fn quotas(&self, total: u64) -> Vec<u64> {
        let rounding = fraction(self.key);
        let mut left = total;
        let take = |share: &f64| {
            let quota = ((left as f64 * share + rounding) as u64).min(left);
            left -= quota;
            quota
        };
        self.shares.iter().map(take).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_numbered_without_gaps_and_keeps_its_share() {
        let mix = Mix::new(&[6.0, 3.0, 0.99, 0.01], Key::new(1));
        let mut counts = [0; 4];
        for position in 0..6400 {
            assert_eq!(mix.counts(position), counts);
            let (part, earlier) = mix.choose(position);
            assert_eq!(earlier, counts[part]);
            counts[part] += 1;
        }
        for (count, expected) in counts.into_iter().zip([3840.0, 1920.0, 633.6, 6.4]) {
            assert!((count as f64 - expected).abs() < 2.0, "{counts:?}");
        }
    }
}
