//! Renders a user's request template so that no value can change the structure of the JSON around it.

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::de::IgnoredAny;

use crate::workload::{Template, TemplateError};

/// Printed before and after each value. JSON holds no raw control character, so no value can contain it.
const MARK: &str = "\u{1}\u{1f}\u{2}\u{1e}\u{3}";

pub struct RequestTemplate(Template);

impl RequestTemplate {
    pub fn new(source: &str) -> Result<Self, String> {
        Template::compile(source, print_values_as_json).map(Self).map_err(describe)
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.0.variables().any(|path| path.split('.').next() == Some(variable))
    }

    pub fn render(&self, variables: Value) -> Result<Vec<u8>, String> {
        let json = embed_values(&self.0.render(variables).map_err(describe)?);
        match serde_json::from_str::<IgnoredAny>(&json) {
            Ok(_) => Ok(json.into_bytes()),
            Err(error) => Err(format!("the `request` template does not give JSON: {error}")),
        }
    }
}

fn print_values_as_json(environment: &mut Environment) {
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_formatter(|output, _, value| Ok(write!(output, "{MARK}{}{MARK}", to_json(value)?)?));
    // These would escape a value twice.
    for filter in ["tojson", "escape", "e"] {
        environment.add_filter(filter, |value: Value| value);
    }
}

fn to_json(value: &Value) -> Result<String, Error> {
    if value.is_undefined() {
        return Err(Error::from(ErrorKind::UndefinedError));
    }
    // Captured output holds both the template's JSON and values, and a filter could have removed the marks between them.
    if value.as_str().is_some_and(|text| text.contains(MARK)) {
        return Err(Error::new(ErrorKind::InvalidOperation, "the output of a macro or a block cannot be printed"));
    }
    serde_json::to_string(value).map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))
}

/// Removes the marks. A value between the template's own quotes becomes part of that string; any other stays JSON.
fn embed_values(marked: &str) -> String {
    let mut json = String::with_capacity(marked.len());
    let (mut in_string, mut escaped) = (false, false);
    for (index, piece) in marked.split(MARK).enumerate() {
        let is_template_text = index % 2 == 0;
        if is_template_text {
            for byte in piece.bytes() {
                in_string ^= byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
            }
            json.push_str(piece);
        } else if escaped {
            // The template's backslash would escape the value's first character. A mark makes the JSON invalid instead.
            json.push_str(MARK);
        } else if !in_string {
            json.push_str(piece);
        } else if let Some(text) = piece.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            json.push_str(text);
        } else {
            json.push_str(&piece.replace('\\', "\\\\").replace('"', "\\\""));
        }
    }
    json
}

fn describe(error: TemplateError) -> String {
    format!("the `request` template: {error}")
}
