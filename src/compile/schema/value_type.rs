//! The types of value that keys take, each with the words that describe it in an error.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value as Json};
use url::Url;

use crate::compile::expression::evaluate::constant;
use crate::compile::expression::term::Dimension;
use crate::compile::expression::value::{Text, Value};
use crate::compile::problems::{Checked, CompileError};
use crate::compile::scope::Scope;
use crate::plan::{Address, Arrival, Expect, HIDDEN, Length, Secret, TimeUnit, is_secret_name};
use crate::syntax::{Expr, MAX_DEPTH};

const MAX_MILLISECONDS: f64 = 30.0 * 86_400_000.0;
/// Past this, a number cannot hold every whole value.
const MAX_EXACT: f64 = 9_007_199_254_740_991.0;
const MAX_TOKENS: f64 = 10_000_000.0;

pub struct ValueType<T> {
    form: Form,
    /// Completes the sentence "`key` must be ...".
    expected: &'static str,
    pub convert: fn(&Value) -> Option<T>,
}

/// The outer form of a type's values. An error does not say "found a map" where a map is expected.
#[derive(PartialEq)]
enum Form {
    Text,
    Names,
    Map,
    Path,
    Other,
}

impl<T> ValueType<T> {
    pub const fn is_path(&self) -> bool {
        matches!(self.form, Form::Path)
    }

    /// `subject` is what the value is for, as a message would name it.
    pub fn read(&self, scope: &Scope, subject: &str, expr: &Expr) -> Checked<T> {
        let value = constant(scope, expr)?;
        (self.convert)(&value).ok_or_else(|| self.mismatch(scope, subject, expr, &value, expr.span.holds_secret()))
    }

    /// As `read`, but the error never repeats the value.
    pub fn read_secret(&self, scope: &Scope, subject: &str, expr: &Expr) -> Checked<T> {
        let value = constant(scope, expr)?;
        let is_secret = matches!(value, Value::Term(_)) || expr.span.holds_secret();
        (self.convert)(&value).ok_or_else(|| self.mismatch(scope, subject, expr, &value, is_secret))
    }

    fn mismatch(&self, scope: &Scope, subject: &str, expr: &Expr, value: &Value, is_secret: bool) -> CompileError {
        let requirement = format!("{subject} must be {}", self.expected);
        if let Some(word) = value.unknown_word().filter(|_| self.form != Form::Names) {
            let mut error = scope.unknown_name(word, false);
            error.diagnostic.help.insert(0, requirement);
            return error;
        }
        let has_expected_form = match value {
            Value::List(_) => self.form == Form::Names,
            Value::Map(_) => self.form == Form::Map,
            Value::Text(text) => !text.content.is_empty() && (text.is_untyped || self.form == Form::Text),
            _ => false,
        };
        let found =
            if is_secret || has_expected_form { String::new() } else { format!(", found {}", value.describe()) };
        expr.span.error(requirement + &found).into()
    }
}

pub const TRUTH: ValueType<bool> = ValueType {
    form: Form::Other,
    expected: "`true` or `false`",
    convert: |value| value.constant(Dimension::Truth).map(|truth| truth == 1.0),
};

pub const TEXT: ValueType<String> = ValueType {
    form: Form::Other,
    expected: "a string",
    convert: |value| value.text().filter(|text| !text.is_empty()).map(String::from),
};

/// As it is written. `Keys::path` says where it leads.
pub const PATH: ValueType<PathBuf> =
    ValueType { form: Form::Path, expected: "a string", convert: |value| (TEXT.convert)(value).map(PathBuf::from) };

pub const NAME: ValueType<String> = ValueType { form: Form::Other, expected: "a name", convert: name };

pub const NAMES: ValueType<Vec<String>> = ValueType {
    form: Form::Names,
    expected: "a list of names, such as `[\"a\", \"b\"]`",
    convert: |value| match value {
        Value::List(items) => items.iter().map(name).collect(),
        _ => None,
    },
};

pub const SEED: ValueType<u64> = ValueType {
    form: Form::Other,
    expected: "a whole number from 0 to 2^53 - 1",
    convert: |value| whole(value, 0.0, MAX_EXACT),
};

pub const REQUESTS: ValueType<u64> = ValueType {
    form: Form::Other,
    expected: "a whole number from 1 to a billion",
    convert: |value| whole(value, 1.0, 1e9),
};

pub const COUNT: ValueType<u32> = ValueType {
    form: Form::Other,
    expected: "a whole number from 0 to a billion",
    convert: |value| whole(value, 0.0, 1e9)?.try_into().ok(),
};

pub const POSITIVE_COUNT: ValueType<u32> = ValueType {
    form: Form::Other,
    expected: REQUESTS.expected,
    convert: |value| whole(value, 1.0, 1e9)?.try_into().ok(),
};

pub const POSITIVE: ValueType<f64> = ValueType { form: Form::Other, expected: "a number above 0", convert: positive };

pub const WEIGHT: ValueType<f64> = ValueType { form: Form::Other, expected: "a weight of 0 or more", convert: weight };

pub const WEIGHTS: ValueType<IndexMap<String, f64>> = ValueType {
    form: Form::Map,
    expected: "a map of names to weights, one of them above 0, such as `{ \"base\": 9, \"lora\": 1 }`",
    convert: |value| {
        let Value::Map(fields) = value else { return None };
        let weights =
            fields.iter().map(|(name, value)| Some((name.clone(), weight(value).filter(|_| !name.is_empty())?)));
        let mut weights: IndexMap<_, _> = weights.collect::<Option<_>>()?;
        weights.retain(|_, weight| *weight > 0.0);
        Some(weights).filter(|weights| !weights.is_empty())
    },
};

pub const SHARE: ValueType<f64> = ValueType {
    form: Form::Other,
    expected: "a share from 0% to 100%",
    convert: |value| share(value).filter(|share| (0.0..=1.0).contains(share)),
};

pub const CONFIDENCE: ValueType<f64> = ValueType {
    form: Form::Other,
    expected: "above 50% and below 100%, such as `95%`",
    convert: |value| share(value).filter(|&share| share > 0.5 && share < 1.0),
};

pub const DECIDED: ValueType<()> = ValueType {
    form: Form::Other,
    expected: "`decided`",
    convert: |value| (value.word() == Some("decided")).then_some(()),
};

pub const DRIFT: ValueType<f64> = ValueType {
    form: Form::Other,
    expected: "a share from 0% to 50%, such as `2.5%`",
    convert: |value| share(value).filter(|share| (0.0..=0.5).contains(share)),
};

pub const PRECISION: ValueType<f64> = ValueType {
    form: Form::Other,
    expected: "a share from 0.01% to 100%, such as `5%`",
    convert: |value| share(value).filter(|share| (1e-4..=1.0).contains(share)),
};

pub const WAIT: ValueType<Duration> = ValueType {
    form: Form::Other,
    expected: "a duration of up to 30 days, such as `30s`",
    convert: |value| duration(value, 0.0),
};

pub const DURATION: ValueType<Duration> = ValueType {
    form: Form::Other,
    expected: "a duration above 0 and up to 30 days, such as `30s`",
    convert: |value| duration(value, 0.001),
};

pub const WINDOW: ValueType<Duration> = ValueType {
    form: Form::Other,
    expected: "a duration of 1ms or more, such as `10s`",
    convert: |value| duration(value, 1.0),
};

/// A recorded trace may be longer than any stage.
pub const OFFSET: ValueType<Duration> = ValueType {
    form: Form::Other,
    expected: "a duration, such as `10m`",
    convert: |value| Duration::try_from_secs_f64(value.constant(Dimension::Time)? / 1000.0).ok(),
};

pub const RANGE: ValueType<(f64, f64)> = ValueType {
    form: Form::Other,
    expected: "a rising range above 0 and up to a million, such as `1..200`",
    convert: |value| match *value {
        Value::Range(low, high) if 0.0 < low && low < high && high <= 1e6 => Some((low, high)),
        _ => None,
    },
};

pub const ARRIVAL: ValueType<Arrival> = ValueType {
    form: Form::Other,
    expected: "`poisson`, `even` or `gamma(shape)` with a shape from 0.001 to a million",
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

pub const TIME_UNIT: ValueType<TimeUnit> = ValueType {
    form: Form::Other,
    expected: "`s` or `ms`",
    convert: |value| match value.word()? {
        "s" => Some(TimeUnit::Seconds),
        "ms" => Some(TimeUnit::Milliseconds),
        _ => None,
    },
};

pub const EXPECT: ValueType<Expect> = ValueType {
    form: Form::Other,
    expected: "`json`, `json_schema(\"FILE\")`, `tool_call` or `matches(\"REGEX\")`",
    convert: |value| match (value, value.word()) {
        (_, Some("json")) => Some(Expect::Json),
        (_, Some("tool_call")) => Some(Expect::ToolCall),
        (Value::Expect(expect, _), _) => Some(expect.clone()),
        _ => None,
    },
};

pub const SCALE: ValueType<f64> = ValueType {
    form: Form::Other,
    expected: "a factor from 0.001 to 100, such as `0.1`",
    convert: |value| share(value).filter(|factor| (1e-3..=100.0).contains(factor)),
};

pub const LENGTH: ValueType<Length> = ValueType {
    form: Form::Other,
    expected: "a whole number from 1 to 10 million, or `uniform(low, high)`, `normal(mean, sd)` or \
             `lognormal(median, sigma)` in that range",
    convert: |value| match value {
        Value::Distribution(..) => distribution(value, Dimension::Plain, 1.0, MAX_TOKENS),
        _ => whole(value, 1.0, MAX_TOKENS).map(|count| Length::Fixed(count as f64)),
    },
};

pub const THINK_TIME: ValueType<Length> = ValueType {
    form: Form::Other,
    expected: "a duration, or one drawn like `uniform(1s, 5s)`, `normal(3s, 1s)` or `lognormal(3s, 0.5)`",
    convert: |value| match value {
        Value::Distribution(..) => distribution(value, Dimension::Time, 0.0, MAX_MILLISECONDS),
        _ => duration(value, 0.0).and(value.constant(Dimension::Time)).map(Length::Fixed),
    },
};

pub const URL: ValueType<Address> =
    ValueType { form: Form::Text, expected: "an http or https URL, such as \"http://localhost:8000\"", convert: url };

pub const URLS: ValueType<Vec<Address>> = ValueType {
    form: Form::Text,
    expected: "an http or https URL, or a list of different ones",
    convert: |value| {
        let Value::List(items) = value else { return Some(vec![url(value)?]) };
        let urls: Vec<_> = items.iter().map(url).collect::<Option<_>>()?;
        (!urls.is_empty() && urls.iter().map(Address::expose).all_unique()).then_some(urls)
    },
};

pub const API_KEY: ValueType<Secret> = ValueType {
    form: Form::Text,
    expected: "a string on one line, such as `env(\"API_KEY\")`",
    convert: |value| header_value(value.text()?).filter(|key| !key.expose().is_empty()),
};

pub const HEADERS: ValueType<IndexMap<String, Secret>> = ValueType {
    form: Form::Map,
    expected: "a map of header names to strings on one line, such as `{ \"X-Team\": \"search\" }`",
    convert: |value| {
        let Value::Map(fields) = value else { return None };
        let header = |(name, value): (&String, &Value)| {
            let is_scalar = value.text().is_some() || value.term().is_some();
            Some((name.clone(), header_value(&value.to_string()).filter(|_| is_scalar && is_header_name(name))?))
        };
        fields.iter().map(header).collect()
    },
};

pub const SESSION_HEADER: ValueType<String> = ValueType {
    form: Form::Text,
    expected: "the name of a header that HTTP and the key do not need, such as \"x-session-id\"",
    convert: |value| {
        let taken = ["authorization", "connection", "content-length", "content-type", "host", "transfer-encoding"];
        let name = value.text()?.to_ascii_lowercase();
        (is_header_name(&name) && !taken.contains(&name.as_str())).then_some(name)
    },
};

pub const BODY: ValueType<Body> =
    ValueType { form: Form::Map, expected: "a map of JSON values, such as `{ \"top_p\": 0.9 }`", convert: body };

pub const POINTER: ValueType<String> = ValueType {
    form: Form::Text,
    expected: "a JSON pointer, such as \"/choices/0/text\"",
    convert: |value| value.text().filter(|text| text.is_empty() || text.starts_with('/')).map(String::from),
};

pub const IMAGE_SIZE: ValueType<(u32, u32)> = ValueType {
    form: Form::Text,
    expected: "a width and a height of up to 8192, such as \"512x512\"",
    convert: |value| {
        let (width, height) = value.text()?.split_once(['x', 'X', '×'])?;
        let side = |text: &str| text.trim().parse().ok().filter(|side| (1..=8192).contains(side));
        Some((side(width)?, side(height)?))
    },
};

pub const BATCH: ValueType<u32> = ValueType {
    form: Form::Other,
    expected: "a whole number from 1 to 100,000",
    convert: |value| whole(value, 1.0, 1e5)?.try_into().ok(),
};

pub const IMAGES: ValueType<u32> = ValueType {
    form: Form::Other,
    expected: "a whole number from 0 to 1,000",
    convert: |value| whole(value, 0.0, 1e3)?.try_into().ok(),
};

pub const TOKENS: ValueType<u32> = ValueType {
    form: Form::Other,
    expected: "a whole number from 1 to 10 million",
    convert: |value| whole(value, 1.0, MAX_TOKENS)?.try_into().ok(),
};

pub const TEMPLATE: ValueType<Text> = ValueType {
    form: Form::Other,
    expected: "a string",
    convert: |value| match value {
        Value::Text(text) if !text.content.is_empty() => Some(text.clone()),
        _ => None,
    },
};

/// For a key that is read from its syntax tree, such as a load curve.
pub const EXPRESSION: ValueType<()> = ValueType { form: Form::Other, expected: "an expression", convert: |_| Some(()) };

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

/// It allows for the rounding of binary fractions, as in `1.1 * 100`.
fn whole(value: &Value, least: f64, most: f64) -> Option<u64> {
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

fn is_header_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

/// It is trimmed, since a key from a file or a secret store often ends in a newline.
fn header_value(text: &str) -> Option<Secret> {
    Some(text.trim()).filter(|text| !text.contains(char::is_control)).map(Secret::new)
}

fn url(value: &Value) -> Option<Address> {
    let written = value.text()?.trim();
    // In `http://ann:/password@host`, the password would be sent as a path to the host `ann`.
    let after_scheme = written.split_once("//").map_or(written, |(_, rest)| rest);
    let (authority, rest) = after_scheme.split_once(['/', '\\', '?', '#']).unwrap_or_default();
    let has_cut_password = authority.ends_with(':') && rest.contains('@');
    let url = Url::parse(written).ok()?;
    (matches!(url.scheme(), "http" | "https") && url.has_host() && !has_cut_password).then(|| Address::new(url))
}

/// A target's `body`.
#[derive(Default)]
pub struct Body {
    /// With `***` for each secret.
    pub fields: Map<String, Json>,
    /// Each secret, with the JSON pointer to it.
    pub secrets: Vec<(String, Secret)>,
}

fn body(value: &Value) -> Option<Body> {
    let mut secrets = Vec::new();
    let Json::Object(fields) = json(value, &mut Vec::new(), &mut secrets)? else { return None };
    Some(Body { fields, secrets })
}

/// `path` holds the names and indexes that lead to `value`. A string is secret if a variable went into it, or if its
/// field is named like a key.
fn json(value: &Value, path: &mut Vec<String>, secrets: &mut Vec<(String, Secret)>) -> Option<Json> {
    if path.len() > MAX_DEPTH {
        return None;
    }
    let is_named_like_a_key = path.last().is_some_and(|name| is_secret_name(name));
    let mut child = |step: String, value: &Value| {
        path.push(step);
        let converted = json(value, path, secrets);
        path.pop();
        converted
    };
    Some(match value {
        Value::Null => Json::Null,
        // TOML has no null.
        Value::Text(text) if text.is_untyped && text.content == "null" => Json::Null,
        Value::Text(text) if is_named_like_a_key || !text.variables.is_empty() => {
            let pointer = path.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).join("");
            secrets.push((pointer, Secret::new(&text.content)));
            HIDDEN.into()
        }
        Value::Text(text) => text.content.as_str().into(),
        Value::List(items) => {
            let items = items.iter().enumerate().map(|(index, item)| child(index.to_string(), item));
            Json::Array(items.collect::<Option<_>>()?)
        }
        Value::Map(fields) => {
            let fields = fields.iter().map(|(name, value)| Some((name.clone(), child(name.clone(), value)?)));
            Json::Object(fields.collect::<Option<_>>()?)
        }
        Value::Term(term) => match (term.constant()?, term.dimension) {
            (_, Dimension::Time) => return None,
            (truth, Dimension::Truth) => (truth == 1.0).into(),
            (number, _) if number.fract() == 0.0 && number.abs() <= MAX_EXACT => (number as i64).into(),
            (number, _) => serde_json::Number::from_f64(number)?.into(),
        },
        Value::Word(_) | Value::Range(..) | Value::Distribution(..) | Value::Expect(..) => return None,
    })
}
