//! Shares out a scenario's `confidence` among its comparisons.
//!
//! One false failure fails the scenario, so each comparison gets a part of the chance of one. A false pass of the
//! scenario needs a false pass of the assertion that does not hold, so that chance is shared only under an `or`.

use super::placed::Placed;
use crate::plan::{Condition, Measure, Operand};
use crate::query::predicate::{self, Join, Predicate};

/// What the bounds of one comparison need, to pass it and to fail it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Confidence {
    /// As the scenario has it.
    pub asked: f64,
    pub to_pass: f64,
    pub to_fail: f64,
}

impl Confidence {
    pub fn of_one(asked: f64) -> Self {
        Self { asked, to_pass: asked, to_fail: asked }
    }

    /// `chances_to_fail` is that of all the rules that are judged together.
    pub fn of(asked: f64, condition: &Condition, chances_to_fail: u32) -> Self {
        let shared = |chances: u32| 1.0 - (1.0 - asked) / f64::from(chances.max(1));
        Self { asked, to_pass: shared(chances(condition, Join::Any)), to_fail: shared(chances_to_fail) }
    }
}

/// How many comparisons could each fail these rules by noise alone.
pub fn chances_to_fail(rules: &[Placed]) -> u32 {
    let whole = rules.iter().filter(|placed| placed.rule.every.is_none());
    whole.map(|placed| chances(&placed.rule.condition, Join::All)).sum()
}

/// Under the join `adding`, noise in either part is enough. Under the other, it takes both.
fn chances(condition: &Condition, adding: Join) -> u32 {
    let is_noisy = |it: &Operand| it.measure.has_interval() || it.selector.baseline || compares_capacity(it);
    let of_comparison = |it: Predicate| u32::from(!it.is_equality() && it.operands().any(is_noisy));
    predicate::fold(condition, of_comparison, |join, a, b| if join == adding { a + b } else { a.max(b) })
}

fn compares_capacity(operand: &Operand) -> bool {
    operand.measure == Measure::Capacity && operand.selector.target.is_some()
}
