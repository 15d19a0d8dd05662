//! Source text to syntax tree, and the diagnostics that point back at it. It knows no unit or metric, and no key
//! but those whose values must stay out of a quote.

pub mod encoding;

mod ast;
mod diagnostic;
mod expression;
mod format;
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
pub use parser::{MAX_DEPTH, parse, parse_expression};
pub use redact::without_credentials;
pub use source::{Source, Span};
