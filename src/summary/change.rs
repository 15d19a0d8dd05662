//! The change of one figure between two runs. It is marked by the test that a gate on that figure would use.

use serde::Serialize;

use crate::plan::{Function, Range, Scenario};
use crate::query::{Estimate, Query, Scope};
use crate::verdict::{Drift, Interval, Measured, Noise, Operands, Test, USUAL_CONFIDENCE};

/// The search for the ends of a ratio's interval goes to e to this power, and as far below 1.
const FARTHEST_LOG_RATIO: f64 = 16.0;

/// A share of the first run's value; for a metric that is itself a share, a difference.
#[derive(Debug, Serialize)]
pub struct Change {
    pub change: f64,
    pub interval: Option<Interval>,
    pub test: Option<Test>,
    pub mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Better,
    Worse,
    WithinNoise,
    /// The figure has no interval, or too few requests for one.
    Unknown,
}

impl Change {
    /// `plan` gives the confidence and the drift.
    pub(super) fn new(query: &Query, before: &Estimate, after: &Estimate, plan: Option<&Scenario>) -> Option<Self> {
        let Query { scope, measure, .. } = query;
        let change = if measure.is_share() { after.value? - before.value? } else { after.value? / before.value? - 1.0 };
        if !change.is_finite() {
            return None;
        }
        if before.noise.is_none() || after.noise.is_none() {
            return Some(Self { change, interval: None, test: None, mark: Mark::Unknown });
        }
        let measured = |baseline, estimate: &Estimate| Measured {
            scope: Scope { baseline, ..scope.clone() },
            measure,
            estimate: estimate.clone(),
        };
        let operands = Operands::new(vec![measured(true, before), measured(false, after)]);
        let noise = Noise::new(&operands, plan.map_or(Drift::DEFAULT, Drift::of));
        let confidence = plan.and_then(|plan| plan.confidence).unwrap_or(USUAL_CONFIDENCE);
        let noisy = noise.ranges(noise.at_this_look(confidence), 1.0);
        let excess_over = |factor: f64| {
            noisy.of(|ranges| {
                let limit = Range::of_call(Function::Multiply, &[Range::point(factor), ranges[0]]);
                Range::of_call(Function::Subtract, &[ranges[1], limit])
            })
        };
        let excess = excess_over(1.0);
        let less_is_better = measure.is_better_when_lower();
        let mark = match (excess.low > 0.0, excess.high < 0.0) {
            (false, false) if noisy.are_bounded() => Mark::WithinNoise,
            (false, false) => Mark::Unknown,
            (_, fell) if fell == less_is_better => Mark::Better,
            _ => Mark::Worse,
        };
        let interval = if measure.is_share() { excess } else { undecided_changes(excess_over) };
        Some(Self { change, interval: Some(Interval::new(interval, confidence)), test: noise.test(), mark })
    }
}

/// The changes `c` for which `after <= (1 + c) * before` would neither fail nor pass.
fn undecided_changes(excess_over: impl Fn(f64) -> Range) -> Range {
    let low = least_factor(|factor| excess_over(factor).low <= 0.0);
    let high = least_factor(|factor| excess_over(factor).high <= 0.0);
    Range::new(low - 1.0, high - 1.0)
}

fn least_factor(holds: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (-FARTHEST_LOG_RATIO, FARTHEST_LOG_RATIO);
    if !holds(high.exp()) {
        return f64::INFINITY;
    }
    for _ in 0..30 {
        let middle = f64::midpoint(low, high);
        *(if holds(middle.exp()) { &mut high } else { &mut low }) = middle;
    }
    high.exp()
}
