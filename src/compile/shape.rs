//! The kinds of value that keys take, each with the words that describe it in an error.

use std::time::Duration;

use indexmap::IndexMap;

use super::expression::term::Dimension;
use super::expression::value::Value;
use super::problems::Checked;
use super::scope::Scope;
use crate::plan::{Arrival, Length};
use crate::syntax::Expr;

const MAX_MILLISECONDS: f64 = 30.0 * 86_400_000.0;
/// Past this, a number cannot hold every whole value.
pub const MAX_EXACT: f64 = 9_007_199_254_740_991.0;
const MAX_TOKENS: f64 = 10_000_000.0;

pub struct Shape<T> {
    pub wanted: &'static str,
    pub convert: fn(&Value) -> Option<T>,
}

impl<T> Shape<T> {
    /// `subject` is what the value is for, as a message would name it.
    pub fn read(&self, scope: &Scope, subject: &str, expr: &Expr) -> Checked<T> {
        let value = scope.constant(expr)?;
        (self.convert)(&value).ok_or_else(|| {
            match value.stray_word().filter(|_| !self.wanted.contains("list of names")) {
                Some(word) => {
                    let mut fault = scope.unknown_name(word, false);
                    fault.diagnostic.help.insert(0, format!("{subject} must be {}", self.wanted));
                    fault
                }
                None => {
                    // Of a string, a list or a map only the type could be told, which may well be the right one.
                    let is_telling = !expr.span.holds_secret()
                        && match &value {
                            Value::List(_) => !self.wanted.starts_with("a list"),
                            Value::Map(_) => !self.wanted.starts_with("a map"),
                            Value::Text(text) => text.is_empty() || !self.wanted.contains('"'),
                            Value::Loose(text) => text.is_empty(),
                            _ => true,
                        };
                    let found = if is_telling { format!(", found {}", value.describe()) } else { String::new() };
                    expr.span.error(format!("{subject} must be {}{found}", self.wanted)).into()
                }
            }
        })
    }
}

pub const TRUTH: Shape<bool> =
    Shape { wanted: "`true` or `false`", convert: |value| value.constant(Dimension::Truth).map(|truth| truth == 1.0) };

pub const TEXT: Shape<String> =
    Shape { wanted: "a string", convert: |value| value.text().filter(|text| !text.is_empty()).map(String::from) };

pub const NAME: Shape<String> = Shape { wanted: "a name", convert: name };

pub const NAMES: Shape<Vec<String>> = Shape {
    wanted: "a list of names, such as `[\"a\", \"b\"]`",
    convert: |value| match value {
        Value::List(items) => items.iter().map(name).collect(),
        _ => None,
    },
};

pub const SEED: Shape<u64> =
    Shape { wanted: "a whole number from 0 to 2^53 - 1", convert: |value| whole(value, 0.0, MAX_EXACT) };

pub const REQUESTS: Shape<u64> =
    Shape { wanted: "a whole number from 1 to a billion", convert: |value| whole(value, 1.0, 1e9) };

pub const COUNT: Shape<u32> =
    Shape { wanted: "a whole number from 0 to a billion", convert: |value| whole(value, 0.0, 1e9)?.try_into().ok() };

pub const POSITIVE_COUNT: Shape<u32> =
    Shape { wanted: REQUESTS.wanted, convert: |value| whole(value, 1.0, 1e9)?.try_into().ok() };

pub const POSITIVE: Shape<f64> = Shape { wanted: "a number above 0", convert: positive };

pub const WEIGHT: Shape<f64> = Shape { wanted: "a weight of 0 or more", convert: weight };

pub const WEIGHTS: Shape<IndexMap<String, f64>> = Shape {
    wanted: "a map of names to weights, one of them above 0, such as `{ \"base\": 9, \"lora\": 1 }`",
    convert: |value| {
        let Value::Map(fields) = value else { return None };
        let weights =
            fields.iter().map(|(name, value)| Some((name.clone(), weight(value).filter(|_| !name.is_empty())?)));
        let mut weights: IndexMap<_, _> = weights.collect::<Option<_>>()?;
        weights.retain(|_, weight| *weight > 0.0);
        Some(weights).filter(|weights| !weights.is_empty())
    },
};

pub const SHARE: Shape<f64> = Shape {
    wanted: "a share from 0% to 100%",
    convert: |value| share(value).filter(|share| (0.0..=1.0).contains(share)),
};

pub const CONFIDENCE: Shape<f64> = Shape {
    wanted: "above 50% and below 100%, such as `95%`",
    convert: |value| share(value).filter(|&share| share > 0.5 && share < 1.0),
};

pub const PRECISION: Shape<f64> = Shape {
    wanted: "a share from 0.01% to 100%, such as `5%`",
    convert: |value| share(value).filter(|share| (1e-4..=1.0).contains(share)),
};

pub const WAIT: Shape<Duration> =
    Shape { wanted: "a duration of up to 30 days, such as `30s`", convert: |value| duration(value, 0.0) };

pub const DURATION: Shape<Duration> =
    Shape { wanted: "a duration above 0 and up to 30 days, such as `30s`", convert: |value| duration(value, 0.001) };

pub const WINDOW: Shape<Duration> =
    Shape { wanted: "a duration of 1ms or more, such as `10s`", convert: |value| duration(value, 1.0) };

/// A recorded trace may be longer than any stage.
pub const OFFSET: Shape<Duration> = Shape {
    wanted: "a duration, such as `10m`",
    convert: |value| Duration::try_from_secs_f64(value.constant(Dimension::Time)? / 1000.0).ok(),
};

pub const RANGE: Shape<(f64, f64)> = Shape {
    wanted: "a rising range above 0 and up to a million, such as `1..200`",
    convert: |value| match *value {
        Value::Range(low, high) if 0.0 < low && low < high && high <= 1e6 => Some((low, high)),
        _ => None,
    },
};

pub const ARRIVAL: Shape<Arrival> = Shape {
    wanted: "`poisson`, `even` or `gamma(shape)` with a shape from 0.001 to a million",
    convert: |value| match (value, value.word()) {
        (_, Some("poisson")) => Some(Arrival::Poisson),
        (_, Some("even")) => Some(Arrival::Even),
        (Value::Distribution("gamma", arguments), _) => match arguments[..] {
            [(shape, Dimension::Plain)] if (1e-3..=1e6).contains(&shape) => Some(Arrival::Gamma { shape }),
            _ => None,
        },
        _ => None,
    },
};

pub const LENGTH: Shape<Length> = Shape {
    wanted: "a whole number from 1 to 10 million, or `uniform(low, high)`, `normal(mean, sd)` or \
             `lognormal(median, sigma)` in that range",
    convert: |value| match value {
        Value::Distribution(..) => distribution(value, Dimension::Plain, 1.0, MAX_TOKENS),
        _ => whole(value, 1.0, MAX_TOKENS).map(|count| Length::Fixed(count as f64)),
    },
};

pub const THINK_TIME: Shape<Length> = Shape {
    wanted: "a duration, or one drawn like `uniform(1s, 5s)`, `normal(3s, 1s)` or `lognormal(3s, 0.5)`",
    convert: |value| match value {
        Value::Distribution(..) => distribution(value, Dimension::Time, 0.0, MAX_MILLISECONDS),
        _ => duration(value, 0.0).and(value.constant(Dimension::Time)).map(Length::Fixed),
    },
};

fn name(value: &Value) -> Option<String> {
    value.word().filter(|name| !name.is_empty()).map(String::from)
}

fn number(value: &Value) -> Option<f64> {
    let dimensions = [Dimension::Plain, Dimension::Count, Dimension::PerSecond];
    dimensions.into_iter().find_map(|dimension| value.constant(dimension)).filter(|number| number.is_finite())
}

fn positive(value: &Value) -> Option<f64> {
    number(value).filter(|&number| number > 0.0)
}

fn share(value: &Value) -> Option<f64> {
    value.constant(Dimension::Share).or_else(|| value.constant(Dimension::Plain))
}

fn weight(value: &Value) -> Option<f64> {
    share(value).filter(|weight| (0.0..=MAX_EXACT).contains(weight))
}

/// It forgives the rounding of binary fractions, as in `1.1 * 100`.
pub fn whole(value: &Value, least: f64, most: f64) -> Option<u64> {
    let number = number(value)?;
    let rounded = number.round();
    ((number - rounded).abs() < 1e-6 && (least..=most).contains(&rounded)).then_some(rounded as u64)
}

fn duration(value: &Value, least_ms: f64) -> Option<Duration> {
    let milliseconds = value.constant(Dimension::Time).filter(|found| (least_ms..=MAX_MILLISECONDS).contains(found))?;
    Some(Duration::from_nanos((milliseconds * 1e6).round() as u64))
}

fn distribution(value: &Value, dimension: Dimension, least: f64, most: f64) -> Option<Length> {
    let Value::Distribution(kind, arguments) = value else { return None };
    let [(first, first_dimension), (second, second_dimension)] = arguments[..] else { return None };
    let (length, spread, spread_dimension) = match *kind {
        "uniform" => (Length::Uniform { low: first, high: second }, first..=most, dimension),
        "normal" => (Length::Normal { mean: first, sd: second }, 0.0..=most, dimension),
        "lognormal" if first > 0.0 => {
            (Length::Lognormal { median: first, sigma: second }, 0.0..=10.0, Dimension::Plain)
        }
        _ => return None,
    };
    let fits = (first_dimension, second_dimension) == (dimension, spread_dimension);
    (fits && (least..=most).contains(&first) && spread.contains(&second)).then_some(length)
}
