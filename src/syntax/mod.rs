//! Source text to syntax tree, and the diagnostics that point back at it. It knows no unit or metric, and no key
//! but those whose values must stay out of a quote.

mod diagnostic;
mod expression;
mod layout;
mod mask;
mod mistake;
mod parser;
mod source;
#[cfg(test)]
pub mod tests;
mod token;
mod tree;

pub use diagnostic::{Diagnostic, Quote, Severity, is_unprintable};
pub use layout::format;
pub use mask::without_credentials;
pub use parser::{MAX_DEPTH, parse, parse_expression};
pub use source::{Source, Span};
pub use tree::*;
