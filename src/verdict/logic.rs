//! Walks a condition with its negations pushed into the comparisons, so that `not` can never turn no data into a pass.

use crate::plan::{Comparison, Condition, Measure, Operand, Relation};

/// A comparison as it must come out for its condition to hold.
#[derive(Clone, Copy)]
pub struct Test<'a> {
    pub comparison: &'a Comparison,
    negated: bool,
}

#[derive(Clone, Copy)]
pub enum Join {
    All,
    Any,
}

pub fn fold<'a, T>(condition: &'a Condition, mut leaf: impl FnMut(Test<'a>) -> T, join: impl Fn(Join, T, T) -> T) -> T {
    fn walk<'a, T>(
        condition: &'a Condition,
        negated: bool,
        leaf: &mut impl FnMut(Test<'a>) -> T,
        join: &impl Fn(Join, T, T) -> T,
    ) -> T {
        match condition {
            Condition::Compare(comparison) => leaf(Test { comparison, negated }),
            Condition::Not(inner) => walk(inner, !negated, leaf, join),
            Condition::All(parts) | Condition::Any(parts) => {
                let kind = if matches!(condition, Condition::All(_)) != negated { Join::All } else { Join::Any };
                let parts = parts.iter().map(|part| walk(part, negated, leaf, join));
                parts.reduce(|a, b| join(kind, a, b)).expect("`and` and `or` have operands")
            }
        }
    }
    walk(condition, false, &mut leaf, &join)
}

pub fn holds<'a>(condition: &'a Condition, leaf: impl FnMut(Test<'a>) -> bool) -> bool {
    fold(condition, leaf, |join, a, b| match join {
        Join::All => a && b,
        Join::Any => a || b,
    })
}

/// The operands of a condition's own comparisons, without those inside a measure.
pub fn outer_operands(condition: &Condition) -> impl Iterator<Item = &Operand> {
    condition.comparisons().into_iter().flat_map(Comparison::operands)
}

/// A condition without the text of its operands, so that two which differ only in spacing are equal.
pub fn unspelt(condition: &Condition) -> Condition {
    match condition {
        Condition::All(parts) => Condition::All(parts.iter().map(unspelt).collect()),
        Condition::Any(parts) => Condition::Any(parts.iter().map(unspelt).collect()),
        Condition::Not(inner) => Condition::Not(Box::new(unspelt(inner))),
        Condition::Compare(comparison) => {
            let mut bare = comparison.clone();
            for operand in bare.left.operands.iter_mut().chain(&mut bare.right.operands) {
                operand.text.clear();
                if let Measure::Attainment(inner)
                | Measure::Goodput(inner)
                | Measure::Recovery { condition: inner, .. } = &mut operand.measure
                {
                    *inner = unspelt(inner);
                }
            }
            Condition::Compare(bare)
        }
    }
}

impl<'a> Test<'a> {
    pub fn operands(self) -> impl Iterator<Item = &'a Operand> {
        self.comparison.operands()
    }

    pub fn is_equality(self) -> bool {
        self.comparison.relation == Relation::Equal
    }

    /// Both sides, given a value for each of [`Self::operands`].
    pub fn sides(self, values: &[f64]) -> (f64, f64) {
        let (left, right) = values.split_at(self.comparison.left.operands.len());
        (self.comparison.left.formula.evaluate(left), self.comparison.right.formula.evaluate(right))
    }

    /// By how much it holds; below zero, by how much it does not.
    pub fn margin(self, values: &[f64]) -> f64 {
        let (left, right) = self.sides(values);
        // `0.1% * 3` and three in a thousand are the same number, though not the same float.
        let same = (left - right).abs() <= 1e-14 * left.abs().min(right.abs());
        let margin = match self.comparison.relation {
            _ if same => 0.0,
            Relation::Less | Relation::AtMost => right - left,
            Relation::Greater | Relation::AtLeast => left - right,
            Relation::Equal => -(left - right).abs(),
        };
        if self.negated { -margin } else { margin }
    }

    pub fn is_met_by(self, margin: f64) -> bool {
        let strict = matches!(self.comparison.relation, Relation::Less | Relation::Greater) != self.negated;
        margin > 0.0 || (margin == 0.0 && !strict)
    }

    pub fn holds(self, values: &[f64]) -> bool {
        self.is_met_by(self.margin(values))
    }

    /// Whether it comes nearer to failing as the operand at `position` grows large.
    pub fn caps(self, position: usize) -> bool {
        let margin_at = |value: f64| {
            let mut values = vec![0.5; self.operands().count()];
            values[position] = value;
            self.margin(&values)
        };
        margin_at(1e18) < margin_at(1e-9) && !self.is_met_by(margin_at(1e18))
    }
}
