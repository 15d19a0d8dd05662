//! Interval arithmetic that proves a formula of one variable straight or gentle over a stretch, without sampling it.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::compiled::Formula;
use super::function::Function::{self, *};
use super::tree::Node;

/// What a formula does over a stretch in which it has no step, corner or pole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outline {
    /// Its values at both ends. A constant, even one that is not finite, has a slope of 0.
    Line { first: f64, last: f64, slope: f64 },
    /// No function in it moves far by its own scale, so samples can miss no spike. The bounds may be loose.
    Gentle { low: f64, high: f64 },
}

/// Why a stretch has no outline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Break {
    /// A step or a corner may lie in it: this far from its start, where that can be solved for.
    Step(Option<f64>),
    /// It is too long for some function in the formula.
    Steep,
}

type Traced = Result<Outline, Break>;

impl Formula {
    /// The outline from `x0 = from` to `x0 = to`.
    pub(in crate::plan) fn outline(&self, from: f64, to: f64) -> Traced {
        self.tree().fold(|node, arguments: &[Traced]| match (node, arguments) {
            (Node::Number(value), _) => Ok(constant(value)),
            (Node::Variable(0), _) => Ok(Outline::Line { first: from, last: to, slope: 1.0 }),
            (Node::Variable(_), _) => Ok(constant(f64::NAN)),
            (Node::Call(operator, _), &[left, right]) if operator.is_operator() => binary(operator, left?, right?),
            (Node::Call(function, _), _) => call(function, arguments),
        })
    }

    /// The operations in one evaluation.
    pub(in crate::plan) fn cost(&self) -> u64 {
        self.tree().size() as u64
    }
}

impl Outline {
    fn bounds(self) -> (f64, f64) {
        match self {
            Self::Line { first, last, .. } => (first.min(last), first.max(last)),
            Self::Gentle { low, high } => (low, high),
        }
    }

    fn as_constant(self) -> Option<f64> {
        match self {
            Self::Line { first, slope: 0.0, .. } => Some(first),
            _ => None,
        }
    }

    fn is_nan(self) -> bool {
        self.as_constant().is_some_and(f64::is_nan)
    }

    fn width(self) -> f64 {
        let (low, high) = self.bounds();
        high - low
    }

    /// Whether it keeps at least its own width away from `pole`.
    fn avoids(self, pole: f64) -> bool {
        let (low, high) = self.bounds();
        (low - pole).max(pole - high) >= high - low
    }

    /// The step that comes of meeting `level`.
    fn step_at(self, level: f64) -> Break {
        match self {
            Self::Line { first, slope, .. } => Break::Step(Some((level - first) / slope)),
            Self::Gentle { .. } => Break::Step(None),
        }
    }
}

fn constant(value: f64) -> Outline {
    Outline::Line { first: value, last: value, slope: 0.0 }
}

fn line(first: f64, last: f64, slope: f64) -> Traced {
    let finite = first.is_finite() && last.is_finite() && slope.is_finite();
    if finite { Ok(Outline::Line { first, last, slope }) } else { spanning(&[first, last]) }
}

/// The outline of a gentle function whose extremes are among `values`.
fn spanning(values: &[f64]) -> Traced {
    let low = values.iter().copied().fold(f64::NAN, f64::min);
    let high = values.iter().copied().fold(f64::NAN, f64::max);
    if low.is_nan() || values.iter().all(|value| *value == low) {
        Ok(constant(low))
    } else if values.iter().all(|value| value.is_finite()) {
        Ok(Outline::Gentle { low, high })
    } else {
        Err(Break::Step(None))
    }
}

fn corners(left: Outline, right: Outline, function: fn(f64, f64) -> f64) -> Traced {
    let ((a, b), (c, d)) = (left.bounds(), right.bounds());
    spanning(&[function(a, c), function(a, d), function(b, c), function(b, d)])
}

fn negate(operand: Outline) -> Outline {
    match operand {
        Outline::Line { first, last, slope } => Outline::Line { first: -first, last: -last, slope: -slope },
        Outline::Gentle { low, high } => Outline::Gentle { low: -high, high: -low },
    }
}

fn binary(operator: Function, left: Outline, right: Outline) -> Traced {
    use Outline::Line;
    match (operator, left, right) {
        (Add, Line { first: a, last: b, slope: m }, Line { first: c, last: d, slope: n }) => line(a + c, b + d, m + n),
        (Add, ..) => corners(left, right, |a, b| a + b),
        (Subtract, ..) => binary(Add, left, negate(right)),
        (Multiply, Line { first, last, slope }, Line { first: factor, slope: 0.0, .. })
        | (Multiply, Line { first: factor, slope: 0.0, .. }, Line { first, last, slope }) => {
            line(first * factor, last * factor, slope * factor)
        }
        (Multiply, ..) => corners(left, right, |a, b| a * b),
        (Divide, Line { first, last, slope }, Line { first: divisor, slope: 0.0, .. }) => {
            line(first / divisor, last / divisor, slope / divisor)
        }
        (Divide, ..) if right.as_constant().is_some() || right.avoids(0.0) => corners(left, right, |a, b| a / b),
        (Divide, ..) => Err(Break::Steep),
        _ => power(left, right),
    }
}

fn power(base: Outline, exponent: Outline) -> Traced {
    let (low, high) = base.bounds();
    match (base.as_constant(), exponent.as_constant()) {
        (Some(base), Some(exponent)) => Ok(constant(base.powf(exponent))),
        (_, Some(n)) if n.fract() == 0.0 && (1.0..=8.0).contains(&n) => {
            spanning(&[low.powf(n), high.powf(n), 0f64.max(low).min(high).powf(n)])
        }
        (_, Some(_)) if base.avoids(0.0) => corners(base, exponent, f64::powf),
        (_, Some(_)) => Err(Break::Steep),
        (Some(0.0), _) => sign(exponent).map(|sign| constant(0f64.powf(sign))),
        (None, None) | (Some(_), None) => curved(Exp, binary(Multiply, exponent, curved(Ln, base)?)?),
    }
}

fn remainder(dividend: Outline, divisor: Outline, quotient: Outline) -> Traced {
    binary(Subtract, dividend, binary(Multiply, quotient, divisor)?)
}

/// `floor` or `ceil`, which must give one value throughout.
fn whole(operand: Outline, round: fn(f64) -> f64) -> Traced {
    let (low, high) = operand.bounds();
    match operand {
        _ if operand.is_nan() || round(low) == round(high) => Ok(constant(round(low))),
        Outline::Line { slope, .. } if slope < 0.0 => Err(operand.step_at(high.ceil() - 1.0)),
        _ => Err(operand.step_at(low.floor() + 1.0)),
    }
}

/// -1, 0 or 1, which must hold throughout. Touching 0 without crossing it takes no time, so it does not count.
fn sign(operand: Outline) -> Result<f64, Break> {
    match operand.bounds() {
        (0.0, 0.0) => Ok(0.0),
        (low, high) if low < 0.0 && high > 0.0 => Err(operand.step_at(0.0)),
        (low, high) => Ok((low + high).signum()),
    }
}

/// The sign of `left - right`.
fn order(left: Outline, right: Outline) -> Result<f64, Break> {
    if left.as_constant().is_some() && left == right { Ok(0.0) } else { sign(binary(Subtract, left, right)?) }
}

fn greater(left: Outline, right: Outline) -> Traced {
    Ok(if order(left, right)? > 0.0 { left } else { right })
}

fn lesser(left: Outline, right: Outline) -> Traced {
    Ok(if order(left, right)? < 0.0 { left } else { right })
}

fn call(function: Function, arguments: &[Traced]) -> Traced {
    if let (If, &[condition, then, otherwise]) = (function, arguments) {
        return match sign(condition?)? {
            0.0 => otherwise,
            sign if sign.is_nan() => Ok(constant(f64::NAN)),
            _ => then,
        };
    }
    for argument in arguments {
        if (*argument)?.is_nan() {
            return *argument;
        }
    }
    match (function, arguments) {
        (Min, &[first, ref rest @ ..]) => rest.iter().try_fold(first?, |least, next| lesser(least, (*next)?)),
        (Max, &[first, ref rest @ ..]) => rest.iter().try_fold(first?, |most, next| greater(most, (*next)?)),
        (Clamp, &[Ok(value), Ok(low), Ok(high)]) if order(low, high)? <= 0.0 => lesser(greater(value, low)?, high),
        (Less | AtMost | Greater | AtLeast | Equal, &[Ok(a), Ok(b)]) => {
            Ok(constant(function.apply(&[order(a, b)?, 0.0])))
        }
        (And | Or, &[Ok(a), Ok(b)]) => Ok(constant(function.apply(&[sign(a)?, sign(b)?]))),
        (Mod | Atan2, &[Ok(a), Ok(b)]) if a.as_constant().and(b.as_constant()).is_some() => {
            corners(a, b, if function == Mod { f64::rem_euclid } else { f64::atan2 })
        }
        (Mod, &[Ok(a), Ok(b)]) if b.as_constant().is_some_and(f64::is_infinite) => {
            Ok(if sign(a)? < 0.0 { constant(f64::INFINITY) } else { a })
        }
        (Mod, &[Ok(a), b]) => {
            let divisor = call(Abs, &[b])?;
            remainder(a, divisor, whole(binary(Divide, a, divisor)?, f64::floor)?)
        }
        (Atan2, &[Ok(y), Ok(x)]) => {
            sign(y)?;
            let distance = |of: Outline| 0f64.max(of.bounds().0).max(-of.bounds().1);
            let gentle = distance(x).max(distance(y)) >= x.width().max(y.width());
            if gentle { corners(y, x, f64::atan2) } else { Err(Break::Steep) }
        }
        (_, &[Ok(a)]) if a.as_constant().is_some() => Ok(constant(function.apply(&[a.bounds().0]))),
        (Not | Signum, &[Ok(a)]) => Ok(constant(function.apply(&[sign(a)?]))),
        (Abs, &[Ok(a)]) => Ok(if sign(a)? < 0.0 { negate(a) } else { a }),
        (Floor, &[Ok(a)]) => whole(a, f64::floor),
        (Ceil, &[Ok(a)]) => whole(a, f64::ceil),
        (Round, &[Ok(a)]) => whole(binary(Add, a, constant(0.5))?, f64::floor),
        (_, &[Ok(a)]) => curved(function, a),
        _ => Ok(constant(f64::NAN)),
    }
}

/// A smooth function of one argument. Each is gentle over a width that its nearest pole or its period sets.
fn curved(function: Function, argument: Outline) -> Traced {
    let (low, high) = argument.bounds();
    let width = high - low;
    let gentle = match function {
        _ if argument.as_constant().is_some() => true,
        Sin | Cos | Sinh | Cosh => width <= 4.0,
        Exp => width <= 4.0 || high < -50.0 || low > 710.0,
        Tanh => width <= 1.0 || low > 20.0 || high < -20.0,
        Tan => argument.avoids((low / PI).floor() * PI + FRAC_PI_2),
        Atan | Asinh => width <= 1.0 || argument.avoids(0.0),
        Asin | Acos | Atanh | Acosh => argument.avoids(1.0) && argument.avoids(-1.0),
        _ => argument.avoids(0.0),
    };
    if !gentle {
        return Err(Break::Steep);
    }
    let next = |phase: f64| (phase + ((low - phase) / TAU).ceil() * TAU).min(high);
    let turns = match function {
        Sin => [next(FRAC_PI_2), next(-FRAC_PI_2)],
        Cos => [next(0.0), next(PI)],
        Cosh => [0f64.max(low).min(high); 2],
        _ => [low, high],
    };
    spanning(&[low, high, turns[0], turns[1]].map(|value| function.apply(&[value])))
}
