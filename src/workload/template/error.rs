//! Why a template does not compile or render.

use std::fmt;

use minijinja::{Error, ErrorKind};

use super::rewrite;

#[derive(Debug)]
pub struct TemplateError {
    kind: ErrorKind,
    message: String,
}

impl TemplateError {
    /// Whether the template used a variable or a field that does not exist.
    pub fn is_undefined_value(&self) -> bool {
        self.kind == ErrorKind::UndefinedError
    }
}

impl From<Error> for TemplateError {
    fn from(error: Error) -> Self {
        let mut message = error.line().map(|line| format!("line {line}: ")).unwrap_or_default();
        if error.kind() == ErrorKind::OutOfFuel {
            message += "it runs out of fuel, which allows a million steps or 64 MB of data";
        } else {
            message += &error.kind().to_string();
            let quoted = error.template_source().zip(error.range()).and_then(|(source, range)| source.get(range));
            message.extend(quoted.map(|text| format!(" at `{text}`")));
            message.extend(error.detail().map(|detail| format!(": {detail}")));
        }
        Self { kind: error.kind(), message: rewrite::without_filters(&message) }
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
