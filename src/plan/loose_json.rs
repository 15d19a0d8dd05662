//! JSON as other tools leave it on disk: in any Unicode encoding, and with Python's `NaN` and `Infinity`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

/// The text of a file of at most `most_mib` MiB.
pub fn read(path: &Path, most_mib: u64) -> io::Result<String> {
    let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
    let mut bytes = Vec::new();
    File::open(path)?.take((most_mib << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most_mib << 20 {
        return Err(invalid(format!("it is over the limit of {most_mib} MiB")));
    }
    match UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(invalid("it is not text in UTF-8 or UTF-16".into())),
    }
}

/// `text` with `"nan"` for each `NaN` and `"inf"` for each `Infinity` that stands outside a string.
pub fn standardised(text: &str) -> String {
    const WORDS: [(&str, &str); 3] = [("NaN", "\"nan\""), ("Infinity", "\"inf\""), ("-Infinity", "\"-inf\"")];
    let (mut standard, mut rest) = (String::with_capacity(text.len()), text);
    let (mut in_string, mut escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        if !in_string && let Some((word, value)) = WORDS.iter().find(|(word, _)| rest.starts_with(word)) {
            standard.push_str(value);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= next == '"' && !escaped;
        escaped = in_string && next == '\\' && !escaped;
        standard.push(next);
        rest = &rest[next.len_utf8()..];
    }
    standard
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pythons_words_change_only_outside_strings() {
        let text = r#"{"a\"NaN": NaN, "é\\": [Infinity, -Infinity], "Infinity": 1}"#;
        assert_eq!(standardised(text), r#"{"a\"NaN": "nan", "é\\": ["inf", "-inf"], "Infinity": 1}"#);
    }
}
