//! Arithmetic that is evaluated while a run goes or after it. This is the only module that knows meval.

mod outline;

use std::str::FromStr;

use meval::{ContextProvider, Expr, FuncEvalError};
use serde::{Deserialize, Serialize};

pub(super) use outline::{Break, Outline};

/// A fully parenthesised meval expression over the variables `x0`, `x1`, ...
///
/// meval has no comparisons, so they are the functions `lt le gt ge eq and or not`, which give 1 or 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Formula {
    source: String,
    expression: Expr,
}

impl Formula {
    pub fn constant(value: f64) -> Self {
        Self::try_from(Self::literal(value)).expect("a number is a formula")
    }

    /// How to write `value` inside a formula's source.
    pub fn literal(value: f64) -> String {
        match value {
            _ if value.is_nan() => "(0/0)".into(),
            _ if value.is_infinite() => format!("({}/0)", value.signum()),
            _ => format!("({value:?})"),
        }
    }

    /// NaN stands for a result that is not a number, and no function hides one.
    pub fn evaluate(&self, variables: &[f64]) -> f64 {
        self.expression.eval_with_context(Variables(variables)).unwrap_or(f64::NAN)
    }

    /// What a function of formulas gives for known arguments.
    pub fn apply(function: &str, arguments: &[f64]) -> f64 {
        Variables(&[]).eval_func(function, arguments).unwrap_or(f64::NAN)
    }

    pub fn is_constant(&self) -> bool {
        !self.expression.iter().any(|token| matches!(token, meval::tokenizer::Token::Var(_)))
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl TryFrom<String> for Formula {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        // meval panics on input that is only white space.
        let expression = Expr::from_str(source.trim()).map_err(|error| format!("bad formula `{source}`: {error}"))?;
        Ok(Self { source, expression })
    }
}

impl From<Formula> for String {
    fn from(formula: Formula) -> Self {
        formula.source
    }
}

/// Stands in for meval's own context, which is not `Send` and whose `min` and `max` swallow NaN.
struct Variables<'a>(&'a [f64]);

impl ContextProvider for Variables<'_> {
    fn get_var(&self, name: &str) -> Option<f64> {
        self.0.get(name.strip_prefix('x')?.parse::<usize>().ok()?).copied()
    }

    fn eval_func(&self, name: &str, arguments: &[f64]) -> Result<f64, FuncEvalError> {
        let truth = |holds: bool| f64::from(u8::from(holds));
        Ok(match (name, arguments) {
            ("if", &[condition, then, otherwise]) if !condition.is_nan() => {
                if condition == 0.0 {
                    otherwise
                } else {
                    then
                }
            }
            _ if arguments.iter().any(|argument| argument.is_nan()) => f64::NAN,
            ("min", &[first, ref rest @ ..]) => rest.iter().copied().fold(first, f64::min),
            ("max", &[first, ref rest @ ..]) => rest.iter().copied().fold(first, f64::max),
            ("clamp", &[value, low, high]) if low <= high => value.clamp(low, high),
            ("clamp", _) => f64::NAN,
            ("mod", &[a, b]) => a.rem_euclid(b),
            ("atan2", &[a, b]) => a.atan2(b),
            ("lt", &[a, b]) => truth(a < b),
            ("le", &[a, b]) => truth(a <= b),
            ("gt", &[a, b]) => truth(a > b),
            ("ge", &[a, b]) => truth(a >= b),
            ("eq", &[a, b]) => truth(a == b),
            ("and", &[a, b]) => truth(a != 0.0 && b != 0.0),
            ("or", &[a, b]) => truth(a != 0.0 || b != 0.0),
            ("not", &[a]) => truth(a == 0.0),
            (_, &[a]) => match UNARY_FUNCTIONS.iter().find(|(known, _)| *known == name) {
                Some((_, function)) => function(a),
                None => return Err(FuncEvalError::UnknownFunction),
            },
            _ => return Err(FuncEvalError::UnknownFunction),
        })
    }
}

type UnaryFunction = fn(f64) -> f64;

pub const UNARY_FUNCTIONS: &[(&str, UnaryFunction)] = &[
    ("floor", f64::floor),
    ("ceil", f64::ceil),
    ("round", f64::round),
    ("abs", f64::abs),
    ("signum", f64::signum),
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("sinh", f64::sinh),
    ("cosh", f64::cosh),
    ("tanh", f64::tanh),
    ("asinh", f64::asinh),
    ("acosh", f64::acosh),
    ("atanh", f64::atanh),
];

#[cfg(test)]
mod tests {
    use super::*;

    fn value(source: &str, variables: &[f64]) -> f64 {
        Formula::try_from(source.to_owned()).unwrap().evaluate(variables)
    }

    #[test]
    fn evaluates_a_step() {
        let step = "min(40,(20+(20*floor((x0/300)))))";
        assert_eq!([299.9, 300.0, 900.0].map(|t| value(step, &[t])), [20.0, 40.0, 40.0]);
    }

    #[test]
    fn only_an_untaken_branch_hides_nan() {
        assert!(value("min(40,(0/0))", &[]).is_nan());
        assert!(value("lt((0/0),1)", &[]).is_nan());
        assert!(value("if((0/0),1,2)", &[]).is_nan());
        assert_eq!(value("if(0,clamp(1,3,2),5)", &[]), 5.0);
        assert_eq!(value("if(gt(x0,0),(1/x0),5)", &[0.0]), 5.0);
    }

    #[test]
    fn every_number_survives_as_a_literal() {
        for number in [0.0, -2.5, 1e-9, 1e300, 0.1 + 0.2, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(Formula::constant(number).evaluate(&[]), number);
        }
    }

    #[test]
    fn blank_source_is_an_error() {
        assert!(Formula::try_from(" ".to_owned()).is_err());
    }
}
