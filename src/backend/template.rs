//! Renders a user's request template so that no value can change the structure of the JSON around it.

use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::de::IgnoredAny;

const NAME: &str = "request";
/// Enough for a loop over thousands of messages.
const FUEL: u64 = 200_000;
/// Set around each printed value. JSON holds no raw control character, so no value can forge it.
const MARK: &str = "\u{1}\u{1f}\u{2}\u{1e}\u{3}";

pub struct Template(Environment<'static>);

impl Template {
    pub fn new(source: &str) -> Result<Self, String> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        environment.set_debug(true);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_formatter(|output, _, value| Ok(write!(output, "{MARK}{}{MARK}", to_json(value)?)?));
        // Every value is printed as JSON already.
        for filter in ["tojson", "escape", "e"] {
            environment.add_filter(filter, |value: Value| value);
        }
        environment.add_template_owned(NAME, source.to_owned()).map_err(|error| explain(&error))?;
        Ok(Self(environment))
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.0.get_template(NAME).is_ok_and(|template| template.undeclared_variables(false).contains(variable))
    }

    pub fn render(&self, variables: Value) -> Result<Vec<u8>, String> {
        let marked = self.0.get_template(NAME).and_then(|template| template.render(variables));
        let json = place_values(&marked.map_err(|error| explain(&error))?);
        match serde_json::from_str::<IgnoredAny>(&json) {
            Ok(_) => Ok(json.into_bytes()),
            Err(error) => Err(format!("the `request` template does not give JSON: {error}")),
        }
    }
}

fn to_json(value: &Value) -> Result<String, Error> {
    if value.is_undefined() {
        return Err(Error::from(ErrorKind::UndefinedError));
    }
    // Such output mixes the template's JSON with values, and filters could stir the two together.
    if value.as_str().is_some_and(|text| text.contains(MARK)) {
        return Err(Error::new(ErrorKind::InvalidOperation, "the output of a macro or a block cannot be printed"));
    }
    serde_json::to_string(value).map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))
}

/// A value stands as JSON by itself, but between the template's own quotes it becomes part of that string.
fn place_values(marked: &str) -> String {
    let mut json = String::with_capacity(marked.len());
    let (mut in_string, mut escaped) = (false, false);
    for (index, piece) in marked.split(MARK).enumerate() {
        if index % 2 == 0 {
            for byte in piece.bytes() {
                in_string ^= byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
            }
            json.push_str(piece);
        } else if escaped {
            // A backslash of the template's would pair with the value's first character. This makes it invalid.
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

fn explain(error: &Error) -> String {
    let place = error.line().map(|line| format!(", line {line}")).unwrap_or_default();
    let quoted = error.template_source().zip(error.range()).and_then(|(source, range)| source.get(range));
    let quoted = quoted.map(|text| format!(" at `{text}`")).unwrap_or_default();
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("the `request` template{place}: {}{quoted}{detail}", error.kind())
}
