//! Python's way of printing a list, which is what pandas puts in a CSV cell.

use std::str::Chars;

/// The JSON for a literal. What is not a literal gives `None`, or text that is not JSON.
pub fn json(literal: &str) -> Option<String> {
    let (mut json, mut rest) = (String::new(), literal);
    while let Some(quote) = rest.find(['\'', '"']) {
        json += &between_strings(&rest[..quote]);
        let mut letters = rest[quote..].chars();
        json += &serde_json::to_string(&string(&mut letters)?).ok()?;
        rest = letters.as_str();
    }
    Some(json + &between_strings(rest))
}

fn between_strings(text: &str) -> String {
    text.replace("None", "null").replace("True", "true").replace("False", "false")
}

/// Reads from an opening quote to past the closing one.
fn string(letters: &mut Chars) -> Option<String> {
    let (quote, mut text) = (letters.next()?, String::new());
    loop {
        match letters.next()? {
            '\\' => text.push(escaped(letters)?),
            letter if letter == quote => return Some(text),
            letter => text.push(letter),
        }
    }
}

fn escaped(letters: &mut Chars) -> Option<char> {
    let digits = match letters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        letter => return Some(letter),
    };
    let code = u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?;
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_keep_their_text() {
        let literal = r#"[{'a': "it's None", 'b': None}, 'say "hi"\n\xa0\\ \'']"#;
        let value: serde_json::Value = serde_json::from_str(&json(literal).unwrap()).unwrap();
        assert_eq!(value, serde_json::json!([{ "a": "it's None", "b": null }, "say \"hi\"\n\u{a0}\\ '"]));
        assert_eq!(json("['open"), None);
    }
}
