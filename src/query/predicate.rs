//! Walks a condition with its negations pushed into the comparisons, so that `not` can never turn no data into a pass.

use crate::plan::{Comparison, Condition, Function, Operand, Range, Relation};

/// A comparison as it must come out for its condition to hold.
#[derive(Clone, Copy)]
pub struct Predicate<'a> {
    pub comparison: &'a Comparison,
    negated: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Join {
    All,
    Any,
}

impl Join {
    pub fn of(self, a: bool, b: bool) -> bool {
        match self {
            Self::All => a && b,
            Self::Any => a || b,
        }
    }
}

pub fn fold<'a, T>(
    condition: &'a Condition,
    mut leaf: impl FnMut(Predicate<'a>) -> T,
    join: impl Fn(Join, T, T) -> T,
) -> T {
    fn walk<'a, T>(
        condition: &'a Condition,
        negated: bool,
        leaf: &mut impl FnMut(Predicate<'a>) -> T,
        join: &impl Fn(Join, T, T) -> T,
    ) -> T {
        match condition {
            Condition::Compare(comparison) => leaf(Predicate { comparison, negated }),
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

impl<'a> Predicate<'a> {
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

    /// The ranges of both sides, given one for each of [`Self::operands`].
    pub fn side_ranges(self, ranges: &[Range]) -> (Range, Range) {
        let (left, right) = ranges.split_at(self.comparison.left.operands.len());
        (self.comparison.left.formula.range(left), self.comparison.right.formula.range(right))
    }

    /// By how much it holds; below zero, by how much it does not.
    pub fn margin(self, ranges: &[Range]) -> Range {
        let (left, right) = self.side_ranges(ranges);
        let excess = Range::spanning([difference(left.low, right.high), difference(left.high, right.low)]);
        let margin = match self.comparison.relation {
            Relation::Greater | Relation::AtLeast => excess,
            Relation::Less | Relation::AtMost => negated(excess),
            Relation::Equal => negated(Range::of_call(Function::Abs, &[excess])),
        };
        if self.negated { negated(margin) } else { margin }
    }

    /// Whether it holds with every margin in the range, or with none. `None` if it holds with only some.
    pub fn holds_with(self, margin: Range) -> Option<bool> {
        let is_strict = matches!(self.comparison.relation, Relation::Less | Relation::Greater) != self.negated;
        let holds = |margin: f64| margin > 0.0 || (margin == 0.0 && !is_strict);
        (holds(margin.low) == holds(margin.high)).then(|| holds(margin.low))
    }

    pub fn holds_over(self, ranges: &[Range]) -> Option<bool> {
        self.holds_with(self.margin(ranges))
    }

    /// Whether it is an upper bound on the operand at `position`: it fails once that is large, whatever the others are.
    pub fn bounds_from_above(self, position: usize) -> bool {
        const ANY_MEASUREMENT: Range = Range::new(1e-9, 1e12);
        let mut ranges = vec![ANY_MEASUREMENT; self.operands().count()];
        ranges[position] = Range::point(1e30);
        self.holds_over(&ranges) == Some(false)
    }
}

/// `0.1% * 3` and three in a thousand are the same number, though not the same float.
fn difference(left: f64, right: f64) -> f64 {
    let is_same = (left - right).abs() <= 1e-14 * left.abs().min(right.abs());
    if is_same { 0.0 } else { left - right }
}

fn negated(range: Range) -> Range {
    Range::new(-range.high, -range.low)
}
