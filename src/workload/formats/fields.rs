//! Finding a row's fields and reading their values, however they are spelled.

use std::borrow::Cow;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::numbers::whole_number;
use super::row_error::RowError;
use crate::plan::loose_json;
use crate::syntax::is_unprintable;

/// What a kind of dataset looks for in a file.
pub struct ExpectedFields<'a> {
    /// These tell a table's header from a title above it.
    pub names: Vec<&'a str>,
    /// Whether a file with no header may be lines of text, each a row with the field `text`.
    pub allows_plain_text: bool,
    /// The fields that make a row usable, for an error message.
    pub description: String,
    /// Every field whose value is read, so that the others need not be decoded. `None` is all of them.
    pub used: Option<Vec<&'a str>>,
}

impl ExpectedFields<'_> {
    /// Stands for the value of a field that was not decoded. Only its name can then be reported.
    pub const NOT_DECODED: Value = Value::Bool(true);

    pub fn uses(&self, name: &str) -> bool {
        self.used.as_ref().is_none_or(|used| used.iter().any(|known| same_name(name, known)))
    }
}

/// Whether two names differ only in case, spaces and punctuation: `Request tokens` and `request_tokens`.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b" \t_-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// The first of `names` that the row has, under the row's own spelling.
pub fn find<'a>(row: &'a Value, names: &[&str]) -> Option<(&'a str, &'a Value)> {
    all(row, names).next()
}

/// As `find`, but skips fields that are null or blank.
pub fn filled<'a>(row: &'a Value, names: &[&str]) -> Option<(&'a str, &'a Value)> {
    all(row, names).find(|(_, value)| !is_blank(value))
}

fn all<'a>(row: &'a Value, names: &[&str]) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let field = |name: &&str| {
        let object = row.as_object()?;
        object.get_key_value(*name).or_else(|| object.iter().find(|(key, _)| same_name(key, name)))
    };
    names.iter().filter_map(field).map(|(key, value)| (key.as_str(), value))
}

pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// A list, or the text of one in JSON or Python, as a CSV cell holds it.
pub fn list(value: &Value) -> Option<Cow<'_, [Value]>> {
    match value {
        Value::Array(items) => Some(Cow::Borrowed(items)),
        Value::String(text) => in_cell(text),
        _ => None,
    }
}

/// The object that a text holds, in JSON or Python.
pub fn object(text: &str) -> Option<Map<String, Value>> {
    in_cell(text)
}

fn in_cell<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&loose_json::standardised_with_nulls(text))).ok()
}

/// A name or a number that identifies something. `7`, `"7"` and `7.0` are the same.
pub fn id(row: &Value, names: &[&str]) -> Option<String> {
    let (_, value) = filled(row, names)?;
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let whole = text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
    Some(whole.unwrap_or(&text).to_owned()).filter(|text| !is_missing(text))
}

/// A count of tokens, as a number or as text. `None` if the row has none.
pub fn count(row: &Value, names: &[&str]) -> Result<Option<u32>, RowError> {
    let Some((name, value)) = filled(row, names) else { return Ok(None) };
    let number = match value {
        Value::String(text) if is_missing(text) => return Ok(None),
        Value::String(text) => whole_number(text.trim()),
        _ => value.as_f64(),
    };
    match number.filter(|number| number.fract() == 0.0 && *number >= 0.0) {
        Some(number) => Ok(Some(number as u32)),
        None => Err(malformed(name, value, "a whole number of tokens, such as 1200")),
    }
}

/// How spreadsheets, R, pandas and databases write that there is no value.
pub fn is_missing(text: &str) -> bool {
    ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "-"].iter().any(|word| text.trim().eq_ignore_ascii_case(word))
}

pub fn malformed(name: &str, value: &Value, expected: &str) -> RowError {
    let found = value.as_str().map_or_else(|| excerpt(&value.to_string()), excerpt);
    RowError::Malformed(format!("`{}` is `{found}`; expected {expected}", excerpt(name)))
}

/// The start of a text from a file, safe to put in a message.
pub fn excerpt(text: &str) -> String {
    let mut letters = text.trim().chars().map(|letter| if is_unprintable(letter) { ' ' } else { letter });
    let start: String = letters.by_ref().take(40).collect();
    if letters.next().is_some() { start + "..." } else { start }
}

pub fn listed(names: &[impl AsRef<str>]) -> String {
    names.iter().map(|name| format!("`{}`", name.as_ref())).join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn counts_are_read_in_every_spelling_that_has_one_meaning() {
        let read = |text: &str| count(&json!({ "n": text }), &["n"]).ok();
        for text in
            ["4808", " 4808 ", "4808.0", "4808,00", "4808.000", "4,808", "4.808", "4 808", "4.808,00", "4.808e3"]
        {
            assert_eq!(read(text), Some(Some(4808)), "{text}");
        }
        assert_eq!(["4,000", "1.000.000", "N/A"].map(read), [Some(Some(4000)), Some(Some(1_000_000)), Some(None)]);
        for text in ["4.000", "0.125", "12.5", "12,5", "-3", "many", "inf"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
