//! A figure's samples in blocks of consecutive requests, which is what its confidence bounds are worked out from.

use super::batches::Batches;
use super::bounds::{self, tail_dependence};
use super::congestion::Congestion;
use super::deviations::{BATCHES, Deviations};
use crate::measure::{Distribution, nearest_rank};

/// With fewer values beyond a percentile, their spacing says too little of how far it can move.
const FEWEST_BEYOND: u64 = 10;

#[derive(Debug)]
pub enum Blocks {
    /// `above` marks the values above the measured percentile, and those in a wider tail.
    Percentile {
        values: Distribution,
        percent: f64,
        above: [Batches; 2],
        congestion: Congestion,
    },
    Mean {
        values: Distribution,
        sums: Batches,
        congestion: Congestion,
    },
    /// The requests that count towards the share, and those of a commoner event that comes at the same times.
    Share {
        hits: [Batches; 2],
        congestion: Congestion,
    },
    /// What each slice of time added to the rate, and how long it was.
    Rate {
        rate: f64,
        slices: Box<Batches>,
        seconds: Box<[f64; BATCHES]>,
    },
    /// Another figure times a positive factor.
    Scaled {
        of: Box<Blocks>,
        factor: f64,
    },
    /// `numerator` divided by another figure. `slope` is how far it moves with that one, at its measured value.
    Reciprocal {
        of: Box<Blocks>,
        numerator: f64,
        slope: f64,
    },
    /// A figure of which only a summary was kept.
    Summarised {
        value: f64,
        deviations: Deviations,
    },
    /// The figure has no sampling noise that could be estimated.
    Exact(f64),
    /// The figure has sampling noise, but its source does not show how much.
    Unavailable,
}

impl Blocks {
    /// One-sided bounds on the true value, in a run `growth` times as long. An end that the data cannot give is
    /// zero or infinite.
    pub fn bounds(&self, confidence: f64, growth: f64) -> (f64, f64) {
        match self {
            Self::Percentile { values, percent, above, congestion } => {
                let dependence = tail_dependence(above, *congestion, confidence);
                bounds::percentile_bounds(values, *percent, dependence, confidence, growth)
            }
            Self::Mean { values, sums, congestion } => {
                bounds::mean_bounds(values, sums, *congestion, confidence, growth)
            }
            Self::Share { hits, congestion } => {
                bounds::share_bounds(&hits[0], tail_dependence(hits, *congestion, confidence), confidence, growth)
            }
            Self::Rate { rate: value, .. } | Self::Summarised { value, .. } => {
                let reach = self.deviations().and_then(|it| it.reach(confidence));
                let reach = reach.unwrap_or(if *value == 0.0 { 0.0 } else { f64::INFINITY }) / growth.sqrt();
                ((value - reach).max(0.0), value + reach)
            }
            Self::Scaled { of, factor } => {
                let (low, high) = of.bounds(confidence, growth);
                (low * factor, high * factor)
            }
            Self::Reciprocal { of, numerator, .. } => {
                let (low, high) = of.bounds(confidence, growth);
                (numerator / high, numerator / low)
            }
            Self::Exact(value) => (*value, *value),
            Self::Unavailable => (0.0, f64::INFINITY),
        }
    }

    /// `None` if the samples are too few, or were not kept.
    pub fn deviations(&self) -> Option<Deviations> {
        match self {
            Self::Percentile { values, percent, above, .. } => {
                Some(above[0].deviations(1.0).scaled(percentile_slope(values, *percent)?))
            }
            Self::Mean { values, sums, .. } => Some(sums.deviations(0.0).scaled(values.in_units(1.0))),
            Self::Share { hits, .. } => Some(hits[0].deviations(1.0)),
            Self::Rate { rate, slices, seconds } => Some(slices.rate_deviations(seconds)?.scaled(*rate)),
            Self::Scaled { of, factor: slope } | Self::Reciprocal { of, slope, .. } => {
                Some(of.deviations()?.scaled(*slope))
            }
            Self::Summarised { deviations, .. } => Some(deviations.clone()),
            Self::Exact(_) | Self::Unavailable => None,
        }
    }
}

/// How far a percentile moves for each share of the values that crosses it, over two standard errors of its rank.
fn percentile_slope(values: &Distribution, percent: f64) -> Option<f64> {
    let (count, rank) = (values.count(), nearest_rank(percent, values.count()));
    let beyond = Some((rank - 1).min(count.saturating_sub(rank))).filter(|&beyond| beyond >= FEWEST_BEYOND)?;
    let ranks = (2.0 * (beyond as f64 * (1.0 - beyond as f64 / count as f64)).sqrt()).ceil() as u64;
    let rise = values.at_rank(rank + ranks)?.1 - values.at_rank(rank - ranks)?.0;
    Some(rise * count as f64 / (2 * ranks) as f64)
}
