//! JSON as Python and people write it, converted to standard JSON for `serde_json`.
//!
//! It accepts `NaN` and `Infinity`, a trailing comma, half of a surrogate pair (an emoji that was cut in two), and
//! Python's literals: `None`, `True`, `False` and single quotes. Line breaks stay, so errors keep their line numbers.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::syntax::encoding;

/// Strings are matched whole so that nothing inside them is taken for one of the other tokens.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|NaN|-?Infinity|None|True|False|,[ \t\r\n]*[}\]]"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// A surrogate pair, a lone surrogate, Python's `\xhh` and `\Uhhhhhhhh`, any other escape, or a bare double quote.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"\\u[dD][89abAB]H{2}\\u[dD][c-fC-F]H{2}|\\u[dD][89a-fA-F]H{2}|\\xH{2}|\\UH{8}|\\.|""#;
    Regex::new(&pattern.replace('H', "[[:xdigit:]]")).expect("the pattern is valid")
});

/// The text of a file of at most `most_mib` MiB.
pub fn read(path: &Path, most_mib: u64) -> io::Result<String> {
    let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
    let mut bytes = Vec::new();
    File::open(path)?.take((most_mib << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most_mib << 20 {
        return Err(invalid(format!("it is over the limit of {most_mib} MiB")));
    }
    encoding::decode(&bytes).map_err(|error| invalid(format!("it {error}")))
}

/// Standard JSON, with the strings `"nan"`, `"inf"` and `"-inf"` for numbers that are not finite.
pub fn standardised(text: &str) -> String {
    convert(text, ["\"nan\"", "\"inf\"", "\"-inf\""])
}

/// Standard JSON, with `null` for numbers that are not finite. pandas writes `NaN` for a missing value.
pub fn standardised_with_nulls(text: &str) -> String {
    convert(text, ["null"; 3])
}

fn convert(text: &str, [nan, infinity, minus_infinity]: [&'static str; 3]) -> String {
    replace_matches(&TOKEN, text, &|token| match token {
        "NaN" => nan.into(),
        "Infinity" => infinity.into(),
        "-Infinity" => minus_infinity.into(),
        "None" => "null".into(),
        "True" => "true".into(),
        "False" => "false".into(),
        _ if token.starts_with(',') => token[1..].into(),
        // A string that is not closed stays as it is: the rest of it may not have been read yet.
        _ => match string_contents(token) {
            Some(contents) => format!("\"{}\"", replace_matches(&ESCAPE, contents, &standard_escape)).into(),
            None => token.into(),
        },
    })
}

/// What stands between the quotes, or `None` if there is no closing quote.
fn string_contents(token: &str) -> Option<&str> {
    let (quote, rest) = token.split_at(1);
    let contents = rest.strip_suffix(quote)?;
    let final_backslashes = contents.len() - contents.trim_end_matches('\\').len();
    final_backslashes.is_multiple_of(2).then_some(contents)
}

fn standard_escape(escape: &str) -> Cow<'_, str> {
    match (escape.as_bytes(), escape.len()) {
        (b"\"", _) => "\\\"".into(),
        (b"\\'", _) => "'".into(),
        ([_, b'u', ..], 6) => "\u{fffd}".into(),
        ([_, b'x' | b'U', ..], 4 | 10) => {
            let character = u32::from_str_radix(&escape[2..], 16).ok().and_then(char::from_u32);
            let mut units = [0; 2];
            let units = character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf16(&mut units);
            units.iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>().into()
        }
        _ => escape.into(),
    }
}

/// `Regex::replace_all` finds capture groups for a closure, which is several times slower.
fn replace_matches(pattern: &Regex, text: &str, replacement: &dyn Fn(&str) -> Cow<'_, str>) -> String {
    let (mut replaced, mut end) = (String::with_capacity(text.len()), 0);
    for found in pattern.find_iter(text) {
        replaced.extend([&text[end..found.start()], &replacement(found.as_str())]);
        end = found.end();
    }
    replaced + &text[end..]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn numbers_that_are_not_finite_change_only_outside_strings() {
        let text = r#"{"a\"NaN": NaN, "é\\": [Infinity, -Infinity], "Infinity": 1}"#;
        assert_eq!(standardised(text), r#"{"a\"NaN": "nan", "é\\": ["inf", "-inf"], "Infinity": 1}"#);
    }

    #[test]
    fn a_python_literal_keeps_its_strings() {
        let literal = r#"[{'a': "it's None,]", 'b': None, 'c': NaN,}, 'say "hi"\n\xa0\U0001f600\\ \'']"#;
        let value: Value = serde_json::from_str(&standardised_with_nulls(literal)).unwrap();
        assert_eq!(value, json!([{ "a": "it's None,]", "b": null, "c": null }, "say \"hi\"\n\u{a0}😀\\ '"]));
    }

    #[test]
    fn converting_a_prefix_first_does_not_change_the_result() {
        let text = "[{'a': 'x\\'y', \"b\": \"\\ud83d\\ude00 \\ud83d \\\" NaN\", 'c': -Infinity,\n}, None]";
        for cut in 0..text.len() {
            let in_two_steps = standardised(&(standardised(&text[..cut]) + &text[cut..]));
            assert_eq!(in_two_steps, standardised(text), "{cut}");
        }
    }
}
