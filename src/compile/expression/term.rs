//! Arithmetic with units. Constants are folded at once; the rest becomes a formula.

use std::fmt;

use crate::plan::{Expr, Formula, Function, Unit};
use crate::syntax::Operator;

/// A formula is evaluated for every request, so it has to stay short.
const MAX_WRITTEN_SIZE: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// A bare number or a ratio, which may stand for a share, a count or a rate.
    Plain,
    Share,
    Count,
    /// In milliseconds.
    Time,
    PerSecond,
    Truth,
}

use Dimension::{Count, PerSecond, Plain, Share, Time, Truth};

impl Dimension {
    pub fn noun(self) -> &'static str {
        match self {
            Plain => "a bare number",
            Share => "a share",
            Count => "a count",
            Time => "a duration",
            PerSecond => "a rate",
            Truth => "a condition",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Share => Unit::Share,
            Time => Unit::Ms,
            PerSecond => Unit::PerSecond,
            Plain | Count | Truth => Unit::Number,
        }
    }

    /// The dimension in which both can be added or compared.
    pub fn shared(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            (Plain, found @ (Share | Count | PerSecond)) | (found @ (Share | Count | PerSecond), Plain) => Some(found),
            _ => None,
        }
    }
}

impl From<Unit> for Dimension {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::Ms => Time,
            Unit::Share => Share,
            Unit::PerSecond => PerSecond,
            Unit::Number => Count,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    amount: Amount,
    pub dimension: Dimension,
}

#[derive(Clone, Debug, PartialEq)]
enum Amount {
    Known(f64),
    Open {
        tree: Expr,
        /// The numbers, names and operators as the user wrote them. `-a` and `a != b` take more nodes than that.
        written: usize,
    },
}

impl Term {
    pub fn new(value: f64, dimension: Dimension) -> Self {
        Self { amount: Amount::Known(value), dimension }
    }

    pub fn plain(value: f64) -> Self {
        Self::new(value, Plain)
    }

    pub fn truth(holds: bool) -> Self {
        Self::new(f64::from(u8::from(holds)), Truth)
    }

    pub fn variable(index: usize, dimension: Dimension) -> Self {
        Self { amount: Amount::Open { tree: Expr::variable(index), written: 1 }, dimension }
    }

    pub fn constant(&self) -> Option<f64> {
        match self.amount {
            Amount::Known(value) => Some(value),
            Amount::Open { .. } => None,
        }
    }

    /// The nodes of its formula; 0 for a constant.
    pub fn size(&self) -> usize {
        match &self.amount {
            Amount::Known(_) => 0,
            Amount::Open { tree, .. } => tree.size(),
        }
    }

    fn tree(&self) -> Expr {
        match &self.amount {
            Amount::Known(value) => Expr::number(*value),
            Amount::Open { tree, .. } => tree.clone(),
        }
    }

    pub fn formula(&self) -> Formula {
        Formula::new(self.tree())
    }

    pub fn negated(self) -> Self {
        let amount = match self.amount {
            Amount::Known(value) => Amount::Known(0.0 - value),
            Amount::Open { tree, written } => {
                Amount::Open { tree: Expr::call(Function::Subtract, [Expr::number(0.0), tree]), written: written + 1 }
            }
        };
        Self { amount, ..self }
    }

    /// Inside a load curve, a duration counts as its seconds.
    pub fn without_unit(self) -> Self {
        match (self.constant(), self.dimension) {
            (Some(milliseconds), Time) => Self::plain(milliseconds / 1000.0),
            (_, Truth) => self,
            _ => Self { dimension: Plain, ..self },
        }
    }

    pub fn call(function: Function, arguments: &[&Self], dimension: Dimension) -> Result<Self, String> {
        let written = 1 + arguments.iter().map(|term| term.written_size()).sum::<usize>();
        Self::apply(function, arguments, dimension, written).within_limit()
    }

    pub fn within_limit(self) -> Result<Self, String> {
        if self.written_size() > MAX_WRITTEN_SIZE {
            return Err("this expression is too long once its params are filled in".into());
        }
        Ok(self)
    }

    fn written_size(&self) -> usize {
        match self.amount {
            Amount::Known(_) => 1,
            Amount::Open { written, .. } => written,
        }
    }

    /// A step that the user did not write, and which does not count towards the limit.
    fn followed_by(&self, function: Function, operand: Option<f64>, dimension: Dimension) -> Self {
        let operand = operand.map(Self::plain);
        let arguments: Vec<_> = [self].into_iter().chain(&operand).collect();
        Self::apply(function, &arguments, dimension, self.written_size())
    }

    fn apply(function: Function, arguments: &[&Self], dimension: Dimension, written: usize) -> Self {
        if let Some(values) = arguments.iter().map(|term| term.constant()).collect::<Option<Vec<_>>>() {
            return Self::folded(function.apply(&values), &values, dimension);
        }
        let tree = Expr::call(function, arguments.iter().map(|term| term.tree()));
        Self { amount: Amount::Open { tree, written }, dimension }
    }

    pub fn combine(&self, operator: Operator, right: &Self) -> Result<Self, String> {
        let both = [self, right];
        let compare = |function| self.comparable(right).and_then(|_| Self::call(function, &both, Truth));
        let mismatch =
            |verb, link| format!("cannot {verb} {} {link} {}", self.dimension.noun(), right.dimension.noun());
        let summed = self.dimension.shared(right.dimension).filter(|&dimension| dimension != Truth);
        match operator {
            Operator::And | Operator::Or if (self.dimension, right.dimension) != (Truth, Truth) => {
                Err("`and` and `or` join conditions, such as `t < 60`".into())
            }
            Operator::And => Self::call(Function::And, &both, Truth),
            Operator::Or => Self::call(Function::Or, &both, Truth),
            Operator::Less => compare(Function::Less),
            Operator::AtMost => compare(Function::AtMost),
            Operator::Greater => compare(Function::Greater),
            Operator::AtLeast => compare(Function::AtLeast),
            Operator::Equal => compare(Function::Equal),
            Operator::Unequal => Ok(compare(Function::Equal)?.followed_by(Function::Not, None, Truth)),
            Operator::Add => self.arithmetic(Function::Add, right, summed.ok_or_else(|| mismatch("add", "and"))?),
            Operator::Subtract => {
                self.arithmetic(Function::Subtract, right, summed.ok_or_else(|| mismatch("reduce", "by"))?)
            }
            Operator::Multiply => self.times(right).unwrap_or_else(|| Err(mismatch("multiply", "by"))),
            Operator::Divide => self.divided_by(right).unwrap_or_else(|| Err(mismatch("divide", "by"))),
            Operator::Power => match (self.dimension, right.dimension) {
                (Plain | Share | Count, Plain | Share | Count) => self.arithmetic(Function::Power, right, Plain),
                _ => Err(mismatch("raise", "to")),
            },
            Operator::Range => Err("the ends of a range must be plain numbers".into()),
        }
    }

    /// The dimension in which the two are compared.
    pub fn comparable(&self, other: &Self) -> Result<Dimension, String> {
        let mismatch = || format!("cannot compare {} with {}", self.dimension.noun(), other.dimension.noun());
        self.dimension.shared(other.dimension).ok_or_else(mismatch)
    }

    fn times(&self, right: &Self) -> Option<Result<Self, String>> {
        let is_measured_share = |term: &Self| term.dimension == Share && term.constant().is_none();
        let dimension = match (self.dimension, right.dimension) {
            (Truth, _) | (_, Truth) | (Time, Time) | (PerSecond, PerSecond) => return None,
            (Time, PerSecond) | (PerSecond, Time) => {
                return Some(self.rescaled(Function::Multiply, right, Function::Divide, Count));
            }
            // `2 * error_rate` is a share, but `90% * peak` is not.
            (Share, Plain) | (Plain, Share) if !is_measured_share(self) && !is_measured_share(right) => Plain,
            (Plain, other) | (other, Plain) | (Share, other) | (other, Share) | (Count, other) | (other, Count) => {
                other
            }
        };
        Some(self.arithmetic(Function::Multiply, right, dimension))
    }

    fn divided_by(&self, right: &Self) -> Option<Result<Self, String>> {
        let dimension = match (self.dimension, right.dimension) {
            (Truth, _) | (_, Truth) => return None,
            (left, right) if left == right => Plain,
            (Count, Plain) if right.constant().is_none() => Plain,
            (left, Plain | Share | Count) => left,
            (Plain | Count, Time) => {
                return Some(self.rescaled(Function::Divide, right, Function::Multiply, PerSecond));
            }
            (Plain | Count, PerSecond) => {
                return Some(self.rescaled(Function::Divide, right, Function::Multiply, Time));
            }
            _ => return None,
        };
        Some(self.arithmetic(Function::Divide, right, dimension))
    }

    /// Durations are in milliseconds but rates are per second.
    fn rescaled(
        &self,
        operator: Function,
        right: &Self,
        scale: Function,
        dimension: Dimension,
    ) -> Result<Self, String> {
        Ok(self.arithmetic(operator, right, dimension)?.followed_by(scale, Some(1000.0), dimension))
    }

    fn arithmetic(&self, operator: Function, right: &Self, dimension: Dimension) -> Result<Self, String> {
        Self::call(operator, &[self, right], dimension)
    }

    /// Only a written `inf` is infinite, so that `rate = 1/0` is not taken for `rate = inf`.
    fn folded(value: f64, inputs: &[f64], dimension: Dimension) -> Self {
        let overflowed = value.is_infinite() && inputs.iter().all(|input| input.is_finite());
        Self::new(if overflowed { f64::NAN } else { value }, dimension)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Some(value) = self.constant() else { return formatter.write_str(self.dimension.noun()) };
        let (value, suffix) = match self.dimension {
            Truth => return write!(formatter, "{}", value != 0.0),
            Share => (value * 100.0, "%"),
            Time if value != 0.0 && value % 3_600_000.0 == 0.0 => (value / 3_600_000.0, "h"),
            Time if value != 0.0 && value % 60_000.0 == 0.0 => (value / 60_000.0, "m"),
            Time if value == 0.0 || value.abs() >= 1000.0 => (value / 1000.0, "s"),
            Time => (value, "ms"),
            Plain | Count | PerSecond => (value, ""),
        };
        // Fifteen digits hide the noise of binary fractions.
        let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
        if rounded != 0.0 && !(1e-9..1e15).contains(&rounded.abs()) {
            return write!(formatter, "{rounded:e}{suffix}");
        }
        write!(formatter, "{rounded}{suffix}")
    }
}
