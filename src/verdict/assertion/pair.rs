//! The noise in the change of one figure, from one run or target to another.

use super::propagation::Measured;
use crate::query::FigureNoise;
use crate::stats::{Deviations, Scale, Spread, normal};
use crate::verdict::outcome::Test;

pub struct Pair {
    pub scale: Scale,
    /// Those of the change, on `scale`. `None` for a figure that has no batches.
    deviations: Option<Deviations>,
    between_runs: BetweenRuns,
}

/// On the pair's scale.
enum BetweenRuns {
    Drift { sd: f64 },
    Spread(Spread),
}

impl Pair {
    /// `None` unless they are the same figure, and the noise that they share can be told from the rest.
    pub fn new(before: &Measured, after: &Measured, drift: f64) -> Option<Self> {
        if before.measure != after.measure || !before.scope.is_counterpart_of(&after.scope) {
            return None;
        }
        let (from, to) = (before.estimate.value?, after.estimate.value?);
        let (theirs, ours) = (before.estimate.noise.as_deref()?, after.estimate.noise.as_deref());
        let is_linear = before.measure.is_share() || from <= 0.0 || to <= 0.0;
        let usual_scale = if is_linear { Scale::Linear } else { Scale::Logarithmic };
        let scale = theirs.spread.map_or(usual_scale, |spread| spread.scale);
        if scale == Scale::Logarithmic && is_linear {
            return None;
        }
        let has_same_draws = ours.is_some_and(|ours| ours.has_same_draws(theirs));
        let deviations = ours.filter(|_| has_same_draws).and_then(|ours| {
            let change = ours.deviations.as_ref()?.scaled(scale.slope(to));
            let change = change.plus(&theirs.deviations.as_ref()?.scaled(-scale.slope(from)));
            change.reach(0.95).is_some().then_some(change)
        });
        let between_runs = match theirs.spread {
            Some(spread) if has_same_draws || theirs.spans_seeds || !before.measure.has_interval() => {
                BetweenRuns::Spread(spread)
            }
            None if deviations.is_some() => {
                let sd = |noise: &FigureNoise, value| {
                    drift * noise.drift_scale * scale.slope(value) / (noise.runs as f64).sqrt()
                };
                BetweenRuns::Drift { sd: sd(theirs, from).hypot(sd(ours?, to)) }
            }
            _ => return None,
        };
        Some(Self { scale, deviations, between_runs })
    }

    pub fn test(&self) -> Test {
        match self.between_runs {
            BetweenRuns::Drift { .. } => Test::Paired,
            BetweenRuns::Spread(_) => Test::History,
        }
    }

    /// How far the true change may lie from the measured one, on its scale, in runs `growth` times as long.
    pub fn reach(&self, confidence: f64, growth: f64) -> f64 {
        let within_runs = self.deviations.as_ref().and_then(|it| it.reach(confidence)).unwrap_or(0.0) / growth.sqrt();
        match self.between_runs {
            BetweenRuns::Drift { sd } => within_runs.hypot(normal(confidence) * sd),
            // The spread holds the noise within runs too, unless this one met a stall that none of the others did.
            BetweenRuns::Spread(spread) => within_runs.max(spread.reach(confidence)),
        }
    }
}
