//! A figure's samples in blocks of consecutive requests, which is what its confidence bounds are worked out from.

use super::bounds::{self, Batches};
use crate::measure::Distribution;

#[derive(Debug)]
pub enum Blocks {
    /// `above` marks the values above the measured percentile, and those in a wider tail.
    Percentile {
        values: Distribution,
        percent: f64,
        above: [Batches; 2],
    },
    Mean {
        values: Distribution,
        sums: Batches,
    },
    /// The requests that count towards the share, and those of a commoner event that comes at the same times.
    Share {
        hits: [Batches; 2],
    },
    /// What each equal slice of time added to the rate.
    Rate {
        rate: f64,
        slices: Batches,
    },
    /// The figure has sampling noise, but its source does not show how much.
    Unavailable,
}

impl Blocks {
    /// One-sided bounds on the true value, in a run `growth` times as long. An end that the data cannot give is
    /// zero or infinite.
    pub fn bounds(&self, confidence: f64, growth: f64) -> (f64, f64) {
        match self {
            Self::Percentile { values, percent, above } => {
                bounds::percentile_bounds(values, *percent, above, confidence, growth)
            }
            Self::Mean { values, sums } => bounds::mean_bounds(values, sums, confidence, growth),
            Self::Share { hits } => bounds::share_bounds(hits, confidence, growth),
            Self::Rate { rate, slices } => bounds::rate_bounds(*rate, slices, confidence, growth),
            Self::Unavailable => (0.0, f64::INFINITY),
        }
    }
}
