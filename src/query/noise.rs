//! All that a statistical test needs to know of one figure.

use crate::plan::Conversion;
use crate::stats::{Blocks, Deviations, Spread};

/// A closed loop sends a few more requests in one run than in another, and its batches still mostly match.
const SIMILAR_SIZE: f64 = 1.25;

#[derive(Debug)]
pub struct FigureNoise {
    pub blocks: Blocks,
    pub deviations: Option<Deviations>,
    /// `None` if they are not known, or differ between the runs of a reference.
    pub draws: Option<Draws>,
    /// How far the figure moves when the server's speed does, for each share of that speed.
    pub drift_scale: f64,
    /// The share of its budget that its stage has used, if that may stop early.
    pub budget_used: Option<f64>,
    /// How many runs it is the mean of.
    pub runs: usize,
    /// Set if those are enough to show it.
    pub spread: Option<Spread>,
    /// Each of those runs had a seed of its own, so their spread holds the noise of any other seed.
    pub spans_seeds: bool,
}

/// What fixes the arrivals and lengths in each batch of a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draws {
    pub seed: u64,
    /// How many requests, or interleaved rounds, the batches were cut from.
    pub size: u64,
}

impl Draws {
    pub fn pairs_with(self, other: Self) -> bool {
        self.seed == other.seed && self.size.max(other.size) as f64 <= SIMILAR_SIZE * self.size.min(other.size) as f64
    }
}

impl FigureNoise {
    /// Of one run, whose draws are not known.
    pub fn new(blocks: Blocks, drift_scale: f64) -> Self {
        let deviations = blocks.deviations();
        Self {
            blocks,
            deviations,
            draws: None,
            drift_scale,
            budget_used: None,
            runs: 1,
            spread: None,
            spans_seeds: false,
        }
    }

    /// That of a figure which follows from this one, a rate that was measured as `rate`.
    pub(super) fn converted(self, conversion: Conversion, rate: f64) -> Self {
        let slope = conversion.slope(rate);
        let blocks = match conversion {
            Conversion::Times(factor) => Blocks::Scaled { of: Box::new(self.blocks), factor },
            Conversion::Over(numerator) => Blocks::Reciprocal { of: Box::new(self.blocks), numerator, slope },
        };
        Self { deviations: blocks.deviations(), blocks, drift_scale: self.drift_scale * slope.abs(), ..self }
    }

    pub fn has_same_draws(&self, other: &Self) -> bool {
        self.draws.zip(other.draws).is_some_and(|(ours, theirs)| ours.pairs_with(theirs))
    }
}
