//! Rows from JSON: an array, JSONL, an object around a list, or a table as pandas writes it.
//!
//! The rows of an array or of JSONL are parsed one at a time, so memory does not grow with the file.

use serde_json::{Map, Value};

use super::fields::{self, ExpectedFields};
use super::json_row;
use super::row_error::MAX_ROW_BYTES;
use super::sink::RowSink;
use super::text_stream::{TextStream, count_lines};
use crate::plan::loose_json;
use crate::workload::row_counts::Place;

/// A line of prose may start with a bracket too, so the characters after it must fit as well.
pub fn looks_like_json(text: &str) -> bool {
    let start: String = text.chars().filter(|character| !character.is_whitespace()).take(3).collect();
    ["{\"", "[{", "[\"", "[[{", "[]"].iter().any(|opening| start.starts_with(opening))
}

pub fn read(stream: &mut TextStream, expected: &ExpectedFields, sink: &mut RowSink) -> Result<(), String> {
    while let Some(first) = skip_to_value(stream)? {
        if first == '[' {
            read_array(stream, expected, sink)?;
            continue;
        }
        let line = Some(stream.line());
        let value = next_value(stream, expected, sink.next_place(line))?;
        let is_whole_file = sink.is_empty() && skip_to_value(stream)?.is_none();
        match is_whole_file.then(|| rows_inside(&value, expected)).flatten() {
            Some(rows) => rows.iter().try_for_each(|row| sink.push(None, row))?,
            None => sink.push(line, &value)?,
        }
    }
    Ok(())
}

fn read_array(stream: &mut TextStream, expected: &ExpectedFields, sink: &mut RowSink) -> Result<(), String> {
    let opening_line = stream.line();
    stream.consume(1);
    let unclosed = || format!("the `[` on line {opening_line} is never closed; is the file cut short?");
    while skip_to_value(stream)?.ok_or_else(unclosed)? != ']' {
        let line = Some(stream.line());
        sink.push(line, &next_value(stream, expected, sink.next_place(line))?)?;
    }
    stream.consume(1);
    Ok(())
}

/// Skips what may stand between rows, and returns the character after it.
fn skip_to_value(stream: &mut TextStream) -> Result<Option<char>, String> {
    loop {
        let rest = stream.pending().trim_start_matches([' ', '\t', '\n', ',', '\u{feff}']);
        let next = rest.chars().next();
        stream.consume(stream.pending().len() - rest.len());
        match next {
            Some('#' | '/' | '`') => skip_comment(stream)?,
            None if !stream.is_complete() => stream.read_more()?,
            _ => return Ok(next),
        }
    }
}

/// The fence of a Markdown code block counts as a comment.
fn skip_comment(stream: &mut TextStream) -> Result<(), String> {
    let (number, line) = stream.next_line()?.unwrap_or_default();
    if ["#", "//", "```"].iter().any(|mark| line.starts_with(mark)) {
        return Ok(());
    }
    Err(format!("line {number} is not valid JSON; it begins `{}`", fields::excerpt(line)))
}

/// Reads more of the file until the value is complete. Only text that is not standard JSON pays for being converted.
fn next_value(stream: &mut TextStream, expected: &ExpectedFields, place: Place) -> Result<Value, String> {
    let too_long = || format!("{place} is longer than 64 MiB; a large file must be an array of rows, or JSONL");
    let mut is_standardised = false;
    loop {
        let text = stream.pending();
        let (parsed, length) = json_row::parse(text, expected, place.row == 1);
        let is_over_limit = text.len() > MAX_ROW_BYTES;
        match parsed {
            Some(Ok(_)) if length > MAX_ROW_BYTES => return Err(too_long()),
            // A number at the very end of the text may have more digits.
            Some(Ok(value)) if length < text.len() || stream.is_complete() => {
                stream.consume(length);
                return Ok(value);
            }
            Some(Err(error)) if !error.is_eof() && !is_standardised => {
                stream.replace_pending(loose_json::standardised_with_nulls(text));
                is_standardised = true;
                continue;
            }
            Some(Err(error)) => {
                // An error on the last line of the text may be in a token that the next chunk completes.
                let is_certain = !error.is_eof() && (error.line() as u64 <= count_lines(text) || is_over_limit);
                if is_certain || stream.is_complete() && !is_over_limit {
                    return Err(describe(&error, place, stream));
                }
            }
            _ => {}
        }
        if is_over_limit {
            return Err(too_long());
        }
        stream.read_more()?;
        is_standardised = false;
    }
}

fn describe(error: &serde_json::Error, place: Place, stream: &TextStream) -> String {
    let message = error.to_string();
    let (cause, _position) = message.split_once(" at line ").unwrap_or((&message, ""));
    let cause = if error.is_eof() { "the file ends inside it" } else { cause };
    // Column 0 means the line break at the end of the line before.
    let lines_down = error.line().saturating_sub(if error.column() == 0 { 2 } else { 1 }) as u64;
    let line = if lines_down > 0 { format!(" on line {}", stream.line() + lines_down) } else { String::new() };
    format!("{place} is not valid JSON: {cause}{line}; it begins `{}`", fields::excerpt(stream.pending()))
}

/// The rows of a file that is a single object. `None` if that object is itself a row.
fn rows_inside(file: &Value, expected: &ExpectedFields) -> Option<Vec<Value>> {
    let object = file.as_object().filter(|object| !object.is_empty())?;
    // pandas' `split` layout.
    if let (Some(Value::Array(names)), Some(Value::Array(rows))) = (object.get("columns"), object.get("data")) {
        let names = || names.iter().map(|name| name.as_str().unwrap_or_default());
        return rows.iter().map(|cells| Some(names().zip(cells.as_array()?.iter().cloned()).collect())).collect();
    }
    // pandas' `index` layout.
    if has_numbers_as_keys(object) {
        return Some(object.values().cloned().collect());
    }
    // pandas' `columns` layout.
    if object.values().all(|column| column.as_object().is_some_and(has_numbers_as_keys)) {
        let row = |index: &String| object.iter().map(|(name, column)| (name, column[index].clone())).collect();
        return Some(object.values().next()?.as_object()?.keys().map(row).collect());
    }
    if fields::find(file, &expected.names).is_some() {
        return None;
    }
    let named_list = fields::find(file, &["data", "rows", "records", "items", "prompts"]);
    let mut lists = object.values().filter_map(Value::as_array);
    let only_list = lists.next().filter(|_| lists.next().is_none());
    named_list.and_then(|(_, list)| list.as_array()).or(only_list).cloned()
}

fn has_numbers_as_keys(object: &Map<String, Value>) -> bool {
    object.keys().all(|key| key.parse::<u64>().is_ok())
}
