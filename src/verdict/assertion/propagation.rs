//! Carries the ranges and the noise of a formula's operands through to its result.

use itertools::Itertools;

use crate::plan::{Measure, Range};
use crate::query::{Estimate, Reason, Scope};

pub struct Measured<'a> {
    pub scope: Scope,
    pub measure: &'a Measure,
    pub estimate: Estimate,
}

/// The operands of one formula, in order.
pub struct Operands<'a> {
    operands: Vec<Measured<'a>>,
    ranges: Vec<Range>,
}

impl<'a> Operands<'a> {
    pub fn new(operands: Vec<Measured<'a>>) -> Self {
        let range = |own: &Measured| {
            let has_counterpart =
                operands.iter().any(|it| it.measure == own.measure && it.scope.is_counterpart_of(&own.scope));
            own.estimate.comparable_range.filter(|_| has_counterpart).unwrap_or(own.estimate.range)
        };
        Self { ranges: operands.iter().map(range).collect(), operands }
    }

    pub fn estimates(&self) -> impl Iterator<Item = &Estimate> {
        self.operands.iter().map(|operand| &operand.estimate)
    }

    /// `None` if only the range of some operand is known.
    pub fn values(&self) -> Option<Vec<f64>> {
        self.estimates().map(|estimate| estimate.value).collect()
    }

    pub fn ranges(&self) -> &[Range] {
        &self.ranges
    }

    /// Whether all the load that they speak of was delivered and recorded.
    pub fn are_covered(&self) -> bool {
        self.estimates().all(|estimate| estimate.coverage.shortfalls.is_empty())
    }

    pub fn all(&self) -> &[Measured<'a>] {
        &self.operands
    }

    /// Missing load if there is any, or else what made the widest range wide, for the size of its operand.
    pub fn reason(&self) -> Option<&Reason> {
        let weight = |(estimate, range): &(&Estimate, &Range)| {
            let relative_width = (range.high - range.low) / estimate.value.unwrap_or(0.0).abs().max(f64::MIN_POSITIVE);
            (!estimate.coverage.shortfalls.is_empty(), relative_width)
        };
        let uncertain = self.estimates().zip(&self.ranges).filter(|(estimate, _)| estimate.reason().is_some());
        uncertain.reduce(|a, b| if weight(&b) > weight(&a) { b } else { a })?.0.reason()
    }
}

/// The range of a formula whose operands lie in `noisy` with their noise, and in `exact` without.
/// `groups` has a label for each, the same for those that may err together.
///
/// Independent errors add in squares: if noise in one run moves the result by 3 and in another by 4, both move it by 5.
/// For a difference this is the method of variance estimates recovery. The errors of one group add in full.
pub fn propagate(exact: &[Range], noisy: &[Range], groups: &[usize], formula: &impl Fn(&[Range]) -> Range) -> Range {
    let result = formula(exact);
    // How far the result moves down and up. `max` also drops the NaN of two infinite ends.
    let moves = |ranges: &[Range]| {
        let moved = formula(ranges);
        ((result.low - moved.low).max(0.0), (moved.high - result.high).max(0.0))
    };
    let of_group = |group: &usize| {
        let chosen = |(index, own): (usize, &usize)| if own == group { noisy[index] } else { exact[index] };
        moves(&groups.iter().enumerate().map(chosen).collect::<Vec<_>>())
    };
    let ((below, above), together): ((Vec<_>, Vec<_>), _) =
        (groups.iter().unique().map(of_group).unzip(), moves(noisy));
    Range::new(result.low - combined(&below, together.0), result.high + combined(&above, together.1))
}

/// `alone` is how far each independent error moves a result, and `together` how far all do at their bounds at once.
/// That can be more than their sum: neither `a` nor `b` raises `min(a, b)` alone.
fn combined(alone: &[f64], together: f64) -> f64 {
    let (in_squares, sum) = (alone.iter().copied().fold(0.0, f64::hypot), alone.iter().sum::<f64>());
    let interaction = (together - sum).max(0.0);
    in_squares + interaction
}
