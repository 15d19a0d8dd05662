//! Why a dataset or a tokenizer cannot be loaded.

use crate::syntax::Diagnostic;

#[derive(Clone, Debug)]
pub struct LoadError {
    pub message: String,
    pub help: Vec<String>,
}

impl LoadError {
    pub fn into_diagnostic(self, subject: &str) -> Diagnostic {
        Diagnostic { help: self.help, ..Diagnostic::error(format!("{subject}: {}", self.message)) }
    }
}

impl From<String> for LoadError {
    fn from(message: String) -> Self {
        Self { message, help: Vec::new() }
    }
}
