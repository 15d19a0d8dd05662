//! Writes `.bench` text. Any string becomes a literal that is safe to print and reads back the same.

use std::fmt::Display;

use itertools::Itertools;
use serde_json::Value;

use super::diagnostic::is_unprintable;
use super::format::format;
use super::source::Source;

/// The longest block that goes on one line.
const MAX_ONE_LINE_BYTES: usize = 90;

/// `header { ... }`. Values are written as they are, so a string must come through [`quoted`].
#[derive(Clone)]
pub struct Block {
    header: String,
    statements: Vec<String>,
}

impl Block {
    pub fn new(header: impl Into<String>) -> Self {
        Self { header: header.into(), statements: Vec::new() }
    }

    pub fn scenario(name: &str) -> Self {
        Self::new(format!("scenario {}", quoted(name)))
    }

    pub fn key(self, name: &str, value: impl Display) -> Self {
        self.line(format!("{name} = {value}"))
    }

    pub fn optional(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |block, value| block.key(name, value))
    }

    pub fn line(mut self, text: impl Into<String>) -> Self {
        self.statements.push(text.into());
        self
    }

    pub fn blocks(self, inner: impl IntoIterator<Item = Self>) -> Self {
        inner.into_iter().fold(self, |block, inner| block.line(inner.text()))
    }

    pub fn text(&self) -> String {
        let one_line = format!("{} {{ {} }}", self.header, self.statements.join("; "));
        let is_simple_key = |statement: &String| statement.contains(" = ") && !statement.contains('{');
        if one_line.len() <= MAX_ONE_LINE_BYTES && self.statements.iter().all(is_simple_key) {
            return one_line;
        }
        let lines = self.statements.iter().flat_map(|statement| statement.split('\n'));
        let indented = lines.map(|line| if line.is_empty() { String::new() } else { format!("  {line}") }).join("\n");
        format!("{} {{\n{indented}\n}}", self.header)
    }
}

pub fn seconds(seconds: f64) -> String {
    format!("{seconds}s")
}

pub fn quoted(text: &str) -> String {
    printable_json(&Value::from(text).to_string())
}

/// The same JSON, with `\u` escapes for what could control a terminal, reorder a line or give a CI runner a command.
/// In valid JSON all of that is inside strings.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        let is_unsafe = match character {
            '\n' => false,
            '\u{2028}' | '\u{2029}' => true,
            '[' => escaped.ends_with("##"),
            _ => is_unprintable(character),
        };
        if is_unsafe {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A JSON value as an expression.
pub fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).join(", ")),
        Value::Object(fields) => map(fields.iter().map(|(name, value)| (name, literal(value)))).unwrap_or("{}".into()),
        _ => value.to_string(),
    }
}

/// `{ "name": value }`, of values that are already expressions. `None` if there are none.
pub fn map(fields: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>) -> Option<String> {
    let fields = fields.into_iter().map(|(name, value)| format!("{}: {value}", quoted(name.as_ref()))).join(", ");
    (!fields.is_empty()).then(|| format!("{{ {fields} }}"))
}

/// A file of these scenarios after `preface`, laid out as `benchrun fmt` would.
pub fn file(preface: &str, scenarios: &[Block]) -> String {
    let text = preface.to_owned() + &scenarios.iter().map(|scenario| scenario.text() + "\n").join("\n");
    // Text that is over a limit of the parser stays unformatted, and the compiler reports it.
    format(&Source::new("", "".as_ref(), &text)).unwrap_or(text)
}
