//! Rows from JSON: an array of them, one after another as in JSONL, or a table as pandas writes it.
//!
//! The end of each row is found by its brackets before it is parsed, which holds memory to one row.

use serde_json::{Map, Value};

use super::stream::Stream;
use super::{Expectation, LARGEST_ROW, Sink, fields};

/// Whether a text begins as only JSON does. A line of prose may begin with a bracket too.
pub fn opens(head: &str) -> bool {
    let start: String = head.chars().filter(|letter| !letter.is_whitespace()).take(3).collect();
    ["{\"", "[{", "[\"", "[[{", "[]"].iter().any(|opening| start.starts_with(opening))
}

pub fn read(stream: &mut Stream, expectation: &Expectation, sink: &mut Sink) -> Result<(), String> {
    while let Some(first) = next_byte(stream)? {
        if first == b'[' {
            read_array(stream, sink)?;
            continue;
        }
        let (line, value) = next_value(stream, sink)?;
        let is_whole_file = sink.rows == 0 && next_byte(stream)?.is_none();
        match is_whole_file.then(|| unwrapped(&value, expectation)).flatten() {
            Some(rows) => rows.iter().try_for_each(|row| sink.row(None, row))?,
            None => sink.row(Some(line), &value)?,
        }
    }
    Ok(())
}

fn read_array(stream: &mut Stream, sink: &mut Sink) -> Result<(), String> {
    let opened = stream.line();
    stream.consume(1);
    loop {
        match next_byte(stream)? {
            None => return Err(format!("the `[` on line {opened} is never closed; is the file cut short?")),
            Some(b']') => break,
            Some(_) => {
                let (line, value) = next_value(stream, sink)?;
                sink.row(Some(line), &value)?;
            }
        }
    }
    stream.consume(1);
    Ok(())
}

/// Passes over what may stand between rows: white space, commas, remarks, and the byte-order marks of joined files.
fn next_byte(stream: &mut Stream) -> Result<Option<u8>, String> {
    loop {
        let available = stream.fill()?;
        let found = available.iter().position(|byte| !b" \t\r\n,\xef\xbb\xbf".contains(byte));
        let (passed, byte) = (found.unwrap_or(available.len()), found.map(|at| available[at]));
        stream.consume(passed);
        match byte {
            Some(b'#' | b'/' | b'`') => skip_remark(stream)?,
            None if passed > 0 => {}
            _ => return Ok(byte),
        }
    }
}

/// A comment, or the fence of a Markdown block that the rows were copied from.
fn skip_remark(stream: &mut Stream) -> Result<(), String> {
    let mut line = String::new();
    let number = stream.next_line(&mut line)?.unwrap_or_default();
    match ["#", "//", "```"].iter().any(|mark| line.starts_with(mark)) {
        true => Ok(()),
        false => Err(format!("line {number} is not valid JSON; it begins `{}`", fields::excerpt(&line))),
    }
}

/// The next value, with the line that it starts on.
fn next_value(stream: &mut Stream, sink: &Sink) -> Result<(u64, Value), String> {
    let line = stream.line();
    let place = sink.next_place(Some(line));
    let (mut bytes, mut scanner) = (Vec::new(), Scanner::default());
    loop {
        let available = stream.fill()?;
        let end = scanner.end_in(available);
        let length = end.unwrap_or(available.len());
        bytes.extend_from_slice(&available[..length]);
        stream.consume(length);
        if bytes.len() > LARGEST_ROW {
            return Err(format!("{place} is longer than 64 MiB; a large file must be an array of rows, or JSONL"));
        }
        if end.is_some() || length == 0 {
            break;
        }
    }
    let text = stream.text(bytes, line);
    let value = serde_json::from_str(&text).or_else(|_| serde_json::from_str(&mended(&text)));
    value.map(|value| (line, value)).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let cause = if error.is_eof() { "the file ends inside it" } else { cause };
        let at = line + error.line().saturating_sub(1) as u64;
        let at = if at == line { String::new() } else { format!(" on line {at}") };
        format!("{place} is not valid JSON: {cause}{at}; it begins `{}`", fields::excerpt(&text))
    })
}

/// Follows brackets and strings across buffers.
#[derive(Default)]
struct Scanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
    begun: bool,
}

impl Scanner {
    /// How many of `bytes` belong to the value, if it ends among them.
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            if std::mem::take(&mut self.escaped) {
                at += 1;
            } else if self.in_string {
                at += memchr::memchr3(b'"', b'\\', b'\n', &bytes[at..])? + 1;
                match bytes[at - 1] {
                    b'\\' => self.escaped = true,
                    b'"' if self.depth > 0 => self.in_string = false,
                    // No string goes past its line; stopping here makes the error name the right row.
                    _ => return Some(at),
                }
            } else {
                match bytes[at] {
                    b',' | b']' | b'\n' if self.depth == 0 && self.begun => return Some(at),
                    b'"' => self.in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' if self.depth <= 1 => return Some(at + 1),
                    b'}' | b']' => self.depth -= 1,
                    _ => {}
                }
                self.begun = true;
                at += 1;
            }
        }
        None
    }
}

/// Python writes `NaN` for a missing value and half of a surrogate pair for an emoji that was cut, and people leave a
/// last comma. JSON has none of them.
fn mended(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut json, mut rest, mut in_string) = (String::with_capacity(text.len()), text, false);
    while let Some(next) = rest.chars().next() {
        let (length, replacement) = match (next, unit(rest)) {
            (_, Some(0xd800..=0xdbff)) if matches!(unit(&rest[6..]), Some(0xdc00..=0xdfff)) => (12, None),
            (_, Some(0xd800..=0xdfff)) => (6, Some("\u{fffd}")),
            ('\\', _) => (1 + rest[1..].chars().next().map_or(0, char::len_utf8), None),
            ('N', _) if !in_string && rest.starts_with("NaN") => (3, Some("null")),
            (',', _) if !in_string && rest[1..].trim_start().starts_with(['}', ']']) => (1, Some("")),
            _ => (next.len_utf8(), None),
        };
        in_string ^= next == '"';
        json.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    json
}

/// The rows of a file that is one object, unless that object is itself a row.
fn unwrapped(whole: &Value, expectation: &Expectation) -> Option<Vec<Value>> {
    let object = whole.as_object().filter(|object| !object.is_empty())?;
    let table = |names: &[Value], cells: &Value| {
        let names = names.iter().map(|name| name.as_str().unwrap_or_default().to_owned());
        Some(Value::Object(names.zip(cells.as_array()?.iter().cloned()).collect()))
    };
    if let (Some(Value::Array(names)), Some(Value::Array(rows))) = (object.get("columns"), object.get("data")) {
        return rows.iter().map(|cells| table(names, cells)).collect();
    }
    let is_numbered = |object: &Map<_, _>| object.keys().all(|key: &String| key.parse::<u64>().is_ok());
    if is_numbered(object) {
        return Some(object.values().cloned().collect());
    }
    if object.values().all(|column| column.as_object().is_some_and(is_numbered)) {
        let row = |key: &String| object.iter().map(|(name, column)| (name.clone(), column[key].clone())).collect();
        return Some(object.values().next()?.as_object()?.keys().map(row).map(Value::Object).collect());
    }
    if fields::find(whole, &expectation.fields).is_some() {
        return None;
    }
    let mut lists = object.values().filter_map(Value::as_array);
    let named = fields::find(whole, &["data", "rows", "records", "items", "prompts"]).and_then(|it| it.1.as_array());
    named.or_else(|| lists.next().filter(|_| lists.next().is_none())).cloned()
}
