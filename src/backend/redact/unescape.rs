//! Reads text as it was before a server escaped it.
//!
//! Both the text and what is looked for in it are read in this way, so the reading may lose detail: case is folded,
//! all white space and `+` become a space, and backslashes are dropped, however often they were doubled.

use std::ops::Range;

/// A character, and the bytes of the text that stand for it.
pub type Located = (char, Range<usize>);

pub fn as_written(text: &str) -> impl Iterator<Item = Located> {
    text.char_indices().map(|(start, character)| (character, start..start + character.len_utf8()))
}

/// Undoes the escapes of JSON, Python, URLs and HTML.
pub fn unescaped(text: &str) -> impl Iterator<Item = Located> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let start = position;
        let (character, rest) = first_character(&text[start..])?;
        position = text.len() - rest.len();
        let is_space = character.is_whitespace() || character == '+';
        Some((if is_space { ' ' } else { character.to_ascii_lowercase() }, start..position))
    })
}

fn first_character(mut text: &str) -> Option<(char, &str)> {
    let mut after_backslash = false;
    loop {
        let first = text.chars().next()?;
        let rest = &text[first.len_utf8()..];
        let decoded = match first {
            '%' => utf8_sequence(text, percent_byte),
            '&' => html_entity(rest),
            'n' | 'r' | 't' if after_backslash => Some((' ', rest)),
            'u' if after_backslash => unicode_escape(rest),
            'U' if after_backslash => hexadecimal(rest, 8).and_then(|(code, rest)| Some((char::from_u32(code)?, rest))),
            'x' if after_backslash => utf8_sequence(text, backslash_byte),
            _ => None,
        };
        match decoded.unwrap_or((first, rest)) {
            ('\\', rest) => (text, after_backslash) = (rest, true),
            found => return Some(found),
        }
    }
}

fn hexadecimal(text: &str, digits: usize) -> Option<(u32, &str)> {
    let (number, rest) = text.split_at_checked(digits).filter(|(number, _)| !number.starts_with('+'))?;
    Some((u32::from_str_radix(number, 16).ok()?, rest))
}

/// `%2F`, or `%252F` if it was encoded twice.
fn percent_byte(text: &str) -> Option<(u32, &str)> {
    let mut found = hexadecimal(text.strip_prefix('%')?, 2)?;
    while let (0x25, rest) = found
        && let Some(inner) = hexadecimal(rest, 2)
    {
        found = inner;
    }
    Some(found)
}

/// `\xc3`
fn backslash_byte(text: &str) -> Option<(u32, &str)> {
    hexadecimal(text.trim_start_matches('\\').strip_prefix('x')?, 2)
}

/// One character from its escaped bytes. A byte that starts no UTF-8 sequence is read as Latin-1.
fn utf8_sequence(text: &str, next_byte: fn(&str) -> Option<(u32, &str)>) -> Option<(char, &str)> {
    let (first, after_first) = next_byte(text)?;
    let (mut bytes, mut rest) = ([first as u8, 0, 0, 0], after_first);
    let length = (bytes[0].leading_ones() as usize).clamp(1, 4);
    for byte in &mut bytes[1..length] {
        let Some((next, after)) = next_byte(rest) else { break };
        (*byte, rest) = (next as u8, after);
    }
    match str::from_utf8(&bytes[..length]) {
        Ok(decoded) => Some((decoded.chars().next()?, rest)),
        Err(_) => Some((char::from(bytes[0]), after_first)),
    }
}

/// What follows `\u`: four digits, and four more for the second half of a surrogate pair.
fn unicode_escape(text: &str) -> Option<(char, &str)> {
    let (first, rest) = hexadecimal(text, 4)?;
    if let Some(character) = char::from_u32(first) {
        return Some((character, rest));
    }
    let (second, rest) = hexadecimal(rest.trim_start_matches('\\').strip_prefix('u')?, 4)?;
    Some((char::decode_utf16([first as u16, second as u16]).next()?.ok()?, rest))
}

/// What follows `&`.
fn html_entity(text: &str) -> Option<(char, &str)> {
    const LONGEST_NAME: usize = "#x10ffff".len();
    let end = text.bytes().take(LONGEST_NAME + 1).position(|byte| byte == b';')?;
    let character = match &text[..end] {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        name => char::from_u32(match name.strip_prefix("#x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?,
            None => name.strip_prefix('#')?.parse().ok()?,
        })?,
    };
    Some((character, &text[end + 1..]))
}
