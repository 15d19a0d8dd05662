//! The little that is kept of a figure once its run is gone, and the figure of a reference of several such runs.

use itertools::Itertools;

use super::estimate::Estimate;
use super::noise::{Draws, FigureNoise};
use super::reason::Reason;
use crate::plan::{Measure, Range};
use crate::stats::{Blocks, Deviations, Scale, Spread, normal};

#[derive(Clone, Debug, PartialEq)]
pub struct FigureSummary {
    pub value: f64,
    pub range: Range,
    pub comparable_range: Option<Range>,
    pub count: Option<u64>,
    pub draws: Option<Draws>,
    pub deviations: Option<Deviations>,
    pub drift_scale: f64,
}

impl Estimate {
    /// `None` if only its range is known.
    pub fn summary(&self) -> Option<FigureSummary> {
        let (value, noise) = (self.value?, self.noise.as_deref());
        Some(FigureSummary {
            value,
            range: self.range,
            comparable_range: self.comparable_range,
            count: self.count,
            draws: noise.and_then(|noise| noise.draws),
            deviations: noise.and_then(|noise| noise.deviations.clone()),
            drift_scale: noise.map_or(value, |noise| noise.drift_scale),
        })
    }

    /// The mean of a figure over `runs`, geometric unless it is a share or was zero. `None` of no runs.
    pub fn of_reference(measure: &Measure, runs: &[FigureSummary]) -> Option<Self> {
        let value = scale(measure, runs).mean(&values(runs))?;
        let mean_range = |range: fn(&FigureSummary) -> Range| {
            let low = value - mean(runs, |run| run.value - range(run).low);
            Range::new(low.max(0.0), value + mean(runs, |run| range(run).high - run.value))
        };
        let mut estimate = Self::exact(value, runs.iter().map(|run| run.count).min().flatten());
        let reason = if *measure == Measure::Capacity { Reason::OpenSearch } else { Reason::ReferenceRange };
        estimate.widen(mean_range(|run| run.range), reason);
        estimate.comparable_range = Some(mean_range(|run| run.comparable_range.unwrap_or(run.range)));
        let noise = reference_noise(measure, value, runs);
        let has_noise = measure.has_interval() || *measure == Measure::Capacity || noise.spread.is_some();
        Some(estimate.with_noise(has_noise.then_some(noise)))
    }
}

/// Where one more run of an unchanged server is expected, with the same seed. Each end is a one-sided bound.
pub fn reference_band(measure: &Measure, runs: &[FigureSummary], confidence: f64, drift: f64) -> Option<Range> {
    let (scale, values) = (scale(measure, runs), values(runs));
    let value = scale.mean(&values)?;
    let of_drift = || {
        let sd = drift * mean(runs, |run| run.drift_scale) * scale.slope(value);
        normal(confidence) * sd * (1.0 + 1.0 / runs.len() as f64).sqrt()
    };
    let reach = Spread::of(&values, scale).map_or_else(of_drift, |spread| spread.reach(confidence));
    let high = scale.moved(value, reach);
    Some(Range::new(scale.moved(value, -reach), if measure.is_share() { high.min(1.0) } else { high }))
}

fn reference_noise(measure: &Measure, value: f64, runs: &[FigureSummary]) -> FigureNoise {
    let shares = runs.iter().map(|run| Some(run.deviations.as_ref()?.scaled(1.0 / runs.len() as f64)));
    let deviations = shares.reduce(|a, b| Some(a?.plus(&b?))).flatten();
    let blocks = match deviations {
        Some(deviations) => Blocks::Summarised { value, deviations },
        None if measure.has_interval() => Blocks::Unavailable,
        None => Blocks::Exact(value),
    };
    let draws: Option<Vec<Draws>> = runs.iter().map(|run| run.draws).collect();
    let draws = draws.unwrap_or_default();
    FigureNoise {
        draws: draws.first().copied().filter(|first| draws.iter().all(|other| other.pairs_with(*first))),
        runs: runs.len(),
        spread: Spread::of(&values(runs), scale(measure, runs)),
        spans_seeds: draws.len() > 1 && draws.iter().map(|draws| draws.seed).all_unique(),
        ..FigureNoise::new(blocks, mean(runs, |run| run.drift_scale))
    }
}

fn scale(measure: &Measure, runs: &[FigureSummary]) -> Scale {
    if measure.is_share() || runs.iter().any(|run| run.value <= 0.0) { Scale::Linear } else { Scale::Logarithmic }
}

fn values(runs: &[FigureSummary]) -> Vec<f64> {
    runs.iter().map(|run| run.value).collect()
}

fn mean(runs: &[FigureSummary], part: impl Fn(&FigureSummary) -> f64) -> f64 {
    runs.iter().map(part).sum::<f64>() / runs.len() as f64
}
