//! Interval arithmetic: the least and the most that a value can be.

use std::f64::consts::PI;

use super::function::Function;

/// Both ends are included, and may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub low: f64,
    pub high: f64,
}

impl Range {
    pub const ANY: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);
    pub const NOT_NEGATIVE: Self = Self::new(0.0, f64::INFINITY);
    pub const ZERO_TO_ONE: Self = Self::new(0.0, 1.0);

    pub const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    /// A value that is not a number could be anything.
    pub fn point(value: f64) -> Self {
        Self::spanning([value])
    }

    /// The smallest range that holds all of `values`.
    pub fn spanning(values: impl IntoIterator<Item = f64>) -> Self {
        let points = values.into_iter().map(|value| if value.is_nan() { Self::ANY } else { Self::new(value, value) });
        points.reduce(Self::union).unwrap_or(Self::ANY)
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn is_point(self) -> bool {
        self.low == self.high
    }

    pub fn contains(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// Where an argument may lie outside the function's domain, the result could be anything.
    pub fn of_call(function: Function, arguments: &[Self]) -> Self {
        use Function::*;
        let at = |end: fn(&Self) -> f64| function.apply(&arguments.iter().map(end).collect::<Vec<_>>());
        // Right for a function that only rises or only falls, and in the same way for each argument.
        let ends = || Self::spanning([at(|range| range.low), at(|range| range.high)]);
        match (function, arguments) {
            _ if arguments.iter().all(|range| range.is_point()) => ends(),
            (If, &[condition, then, otherwise]) => match condition {
                _ if !condition.contains(0.0) => then,
                _ if condition.is_point() => otherwise,
                _ => then.union(otherwise),
            },
            (Subtract, &[a, b]) => Self::spanning([a.low - b.high, a.high - b.low]),
            // An infinite end is a bound and never a value, so zero times it is zero.
            (Multiply, &[a, b]) => corners(a, b, |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
            (Divide, &[a, b]) if b.low > 0.0 || b.high < 0.0 => {
                corners(a, b, |a, b| if b.is_infinite() { 0.0 } else { a / b })
            }
            (Divide, &[a, b]) if a.low >= 0.0 && b.low == 0.0 && b.high > 0.0 => {
                Self::spanning([a.low / b.high, f64::INFINITY])
            }
            (Power, &[base, exponent]) if base.low >= 0.0 => corners(base, exponent, f64::powf),
            (Power, &[base, exponent]) if exponent.is_point() && exponent.low > 0.0 => {
                Self::spanning([base.low, base.high, base.nearest_to_zero()].map(|it| it.powf(exponent.low)))
            }
            (Less | AtMost | Greater | AtLeast, &[a, b]) => corners(a, b, |a, b| function.apply(&[a, b])),
            (Equal, &[a, b]) if a.high < b.low || b.high < a.low => Self::point(0.0),
            (Equal, _) => Self::ZERO_TO_ONE,
            (Abs | Cosh, &[a]) => Self::spanning([a.low, a.high, a.nearest_to_zero()].map(|it| function.apply(&[it]))),
            (Mod, &[a, b]) if b.is_point() && a.low.div_euclid(b.low) == a.high.div_euclid(b.low) => ends(),
            (Mod, &[_, b]) if !b.contains(0.0) => Self::new(0.0, b.low.abs().max(b.high.abs())),
            (Atan2, &[y, x]) if x.low > 0.0 => corners(y, x, f64::atan2),
            (Atan2, _) => Self::new(-PI, PI),
            (Sin | Tan, &[a]) if !a.crosses_multiple_of_pi(PI / 2.0) => ends(),
            (Cos, &[a]) if !a.crosses_multiple_of_pi(0.0) => ends(),
            (Sin | Cos, _) => Self::new(-1.0, 1.0),
            (Add | And | Or | Not | Min | Max | Clamp | Floor | Ceil | Round | Signum, _) => ends(),
            (Sqrt | Exp | Ln | Asin | Acos | Atan | Sinh | Tanh | Asinh | Acosh | Atanh, _) => ends(),
            _ => Self::ANY,
        }
    }

    fn nearest_to_zero(self) -> f64 {
        0f64.max(self.low).min(self.high)
    }

    fn crosses_multiple_of_pi(self, offset: f64) -> bool {
        (self.low - offset).div_euclid(PI) != (self.high - offset).div_euclid(PI)
    }
}

/// Right for a function whose extremes lie at the ends of both arguments.
fn corners(a: Range, b: Range, function: impl Fn(f64, f64) -> f64) -> Range {
    Range::spanning([(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)].map(|(a, b)| function(a, b)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::Formula;

    fn formula(source: &str) -> Formula {
        Formula::try_from(source.to_owned()).unwrap()
    }

    #[test]
    fn simple_formulas_get_their_exact_range() {
        let (a, open) = (Range::new(2.0, 4.0), Range::new(8.0, f64::INFINITY));
        let range = |source| formula(source).range(&[a, open]);
        assert_eq!(range("x1-2*x0"), Range::NOT_NEGATIVE);
        assert_eq!(range("x0/x1"), Range::new(0.0, 0.5));
        assert_eq!(range("abs(x0-3)"), Range::ZERO_TO_ONE);
        assert_eq!(range("min(x1,10)"), Range::new(8.0, 10.0));
        assert_eq!(range("if(lt(x0,x1),x0,100)"), a);
    }

    proptest! {
        #[test]
        fn a_range_holds_every_value_of_its_formula(points in prop::array::uniform6(-4.0..4.0_f64)) {
            let (a, b) = (&points[..3], &points[3..]);
            let ranges = [a, b].map(|it| Range::spanning(it.iter().copied()));
            let calls = "x0+x1 x0-x1 x0*x1 x0/x1 abs(x0)/abs(x1) x0^x1 x0^2 x0^3 mod(x0,x1) mod(x0,3) atan2(x0,x1) \
                min(x0,x1) max(x0,x1) clamp(x0,x1,5) if(gt(x0,0),x0,x1) eq(floor(x0),floor(x1)) \
                and(le(x0,1),not(ge(x1,1))) or(lt(x0,0),gt(x1,2))";
            let unary = Function::unary().map(|function| format!("{}(x0)", function.name()));
            for source in calls.split(' ').map(String::from).chain(unary) {
                let range = formula(&source).range(&ranges);
                for (a, b) in itertools::iproduct!(a, b) {
                    let value = formula(&source).evaluate(&[*a, *b]);
                    prop_assert!(range.contains(value) || range == Range::ANY, "{source}: {value} in {range:?}");
                }
            }
        }
    }
}
