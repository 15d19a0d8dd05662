//! What expressions evaluate to, and how numbers are written.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;

use super::term::{Dimension, Term};
use crate::plan::{Expect, Secret};
use crate::syntax::Word;

#[derive(Clone, Debug)]
pub enum Value {
    Term(Term),
    Text(Text),
    /// A name that is no param: a dataset, a target, a choice such as `even`, or a typo.
    Word(Word),
    Null,
    List(Vec<Value>),
    Map(IndexMap<String, Value>),
    Range(f64, f64),
    /// `uniform(1, 9)`, `gamma(0.5)`
    Distribution(&'static str, Vec<(f64, Dimension)>),
    /// `matches("^OK")`, `json_schema("order.json")`. The text is the call as it is shown.
    Expect(Expect, String),
}

#[derive(Clone, Debug, Default)]
pub struct Text {
    pub content: String,
    /// It comes from a variable, a flag or TOML, so it is read as a number wherever one is needed.
    pub is_untyped: bool,
    /// The values of the environment variables that went into it.
    pub variables: Vec<Secret>,
}

impl Text {
    pub fn quoted(content: &str) -> Self {
        Self { content: content.to_owned(), ..Self::default() }
    }

    pub fn untyped(content: &str) -> Self {
        Self { is_untyped: true, ..Self::quoted(content) }
    }
}

impl Value {
    pub fn variables(&self) -> &[Secret] {
        match self {
            Self::Text(text) => &text.variables,
            _ => &[],
        }
    }

    /// Marks each string in it as made from `variables`.
    pub fn add_variables(&mut self, variables: &[Secret]) {
        match self {
            Self::Text(text) => text.variables.extend_from_slice(variables),
            Self::List(items) => items.iter_mut().for_each(|item| item.add_variables(variables)),
            Self::Map(fields) => fields.values_mut().for_each(|field| field.add_variables(variables)),
            _ => {}
        }
    }

    pub fn term(&self) -> Option<Term> {
        match self {
            Self::Term(term) => Some(term.clone()),
            Self::Text(text) if text.is_untyped => match text.content.trim() {
                truth @ ("true" | "false") => Some(Term::truth(truth == "true")),
                "inf" => Some(Term::plain(f64::INFINITY)),
                number => read_number(number).ok(),
            },
            _ => None,
        }
    }

    /// The value of a constant of this dimension.
    pub fn constant(&self, dimension: Dimension) -> Option<f64> {
        self.term().filter(|term| term.dimension == dimension)?.constant()
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(&text.content),
            _ => None,
        }
    }

    /// A word may also be quoted.
    pub fn word(&self) -> Option<&str> {
        match self {
            Self::Word(word) => Some(&word.text),
            _ => self.text(),
        }
    }

    /// The first name in it that is no param.
    pub fn unknown_word(&self) -> Option<&Word> {
        match self {
            Self::Word(word) => Some(word),
            Self::List(items) => items.iter().find_map(Self::unknown_word),
            Self::Map(fields) => fields.values().find_map(Self::unknown_word),
            _ => None,
        }
    }

    /// Roughly what a copy costs, in steps.
    pub fn weight(&self) -> usize {
        1 + match self {
            Self::Term(term) => term.size() / 2,
            Self::Text(text) => {
                text.content.len() / 8 + text.variables.iter().map(|it| 1 + it.expose().len() / 8).sum::<usize>()
            }
            Self::Word(Word { text, .. }) | Self::Expect(_, text) => text.len() / 8,
            Self::List(items) => items.iter().map(Self::weight).sum(),
            Self::Map(fields) => fields.iter().map(|(name, value)| name.len() / 8 + value.weight()).sum(),
            Self::Null | Self::Range(..) | Self::Distribution(..) => 0,
        }
    }

    /// For messages. It never repeats a string, which may be a secret.
    pub fn describe(&self) -> String {
        match self {
            Self::Term(term) if term.constant().is_none() => term.dimension.noun().into(),
            Self::Term(term) if term.constant().is_some_and(f64::is_nan) => "a result that is not a number".into(),
            Self::Text(text) if text.content.is_empty() => "an empty string".into(),
            Self::Text(_) => "a string".into(),
            Self::List(items) if items.is_empty() => "an empty list".into(),
            Self::List(_) => "a list".into(),
            Self::Map(_) => "a map".into(),
            _ => format!("`{self}`"),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = match self {
            Self::Term(term) => term.to_string(),
            Self::Text(Text { content: text, .. }) | Self::Word(Word { text, .. }) | Self::Expect(_, text) => {
                text.clone()
            }
            Self::Null => "null".into(),
            Self::List(items) => format!("[{}]", items.iter().join(", ")),
            Self::Map(fields) => {
                format!("{{{}}}", fields.iter().map(|(name, value)| format!("{name}: {value}")).join(", "))
            }
            Self::Range(low, high) => format!("{low}..{high}"),
            Self::Distribution(name, arguments) => {
                format!(
                    "{name}({})",
                    arguments.iter().map(|&(value, dimension)| Term::new(value, dimension)).join(", ")
                )
            }
        };
        formatter.write_str(&text)
    }
}

/// From the largest, each in milliseconds.
const TIME_UNITS: [(&str, f64); 5] = [("h", 3_600_000.0), ("m", 60_000.0), ("s", 1_000.0), ("ms", 1.0), ("us", 0.001)];

/// Reads `40`, `1e3`, `10_000`, `0.1%` or `1h30m`. The error says what would fit.
pub fn read_number(written: &str) -> Result<Term, &'static str> {
    if let Some(rest) = written.strip_prefix('-').filter(|rest| !rest.starts_with('-')) {
        return read_number(rest).map(Term::negated);
    }
    let written = written.replace(['µ', 'μ'], "u");
    let (value, dimension) = match leading_number(&written, 0)? {
        (value, "") => (value, Dimension::Plain),
        // Moving the point keeps `0.1%` and `0.001` the same number, which dividing would not.
        (_, "%") => (leading_number(&written, -2)?.0, Dimension::Share),
        _ => (read_duration(&written)?, Dimension::Time),
    };
    if value.is_finite() { Ok(Term::new(value, dimension)) } else { Err("it is too large") }
}

fn read_duration(mut rest: &str) -> Result<f64, &'static str> {
    let mut units = TIME_UNITS.iter();
    let mut total = 0.0;
    while !rest.is_empty() {
        let (count, after) = leading_number(rest, 0)?;
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len()));
        let (_, size) = units
            .find(|(name, _)| *name == unit)
            .ok_or("the units are `us`, `ms`, `s`, `m`, `h` and `%`, with the largest first: `1h30m`")?;
        total += count * size;
        rest = after;
    }
    Ok((total * 1e6).round() / 1e6)
}

/// The number that starts `text`, times ten to the `shift`, and what follows it.
fn leading_number(text: &str, shift: i32) -> Result<(f64, &str), &'static str> {
    const ADVICE: &str = "numbers look like `40`, `.5`, `1e3` or `10_000`";
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').unwrap_or(text.len());
    let (digits, mut rest) = text.split_at(end);
    let mut exponent = 0_i32;
    if let Some(signed) = rest.strip_prefix(['e', 'E']) {
        let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
        exponent = signed[..signed.len() - rest.len()].parse().map_err(|_| ADVICE)?;
    }
    if digits.split(['_', '.']).skip(usize::from(digits.starts_with('.'))).any(str::is_empty) {
        return Err(ADVICE);
    }
    let value = format!("{}e{}", digits.replace('_', ""), exponent.saturating_add(shift)).parse();
    Ok((value.map_err(|_| ADVICE)?, rest))
}
