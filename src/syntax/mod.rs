//! Reads, formats and writes `.bench` text, and draws diagnostics that quote it. It knows no units or metrics, and
//! only those keys whose values are secret.

pub mod encoding;
pub mod writer;

mod ast;
mod diagnostic;
mod expression;
mod format;
mod grammar;
mod parse_error;
mod parser;
mod redact;
mod source;
#[cfg(test)]
pub mod tests;
mod token;

pub use ast::*;
pub use diagnostic::{Diagnostic, Quote, Severity, is_unprintable};
pub use format::format;
pub use grammar::MAX_DEPTH;
pub use parser::{parse, parse_expression};
pub use redact::without_credentials;
pub use source::{Source, Span};
