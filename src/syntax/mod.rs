//! Source text to syntax tree, and the diagnostics that point back at it. It knows no key, unit or metric.

mod diagnostic;

pub use diagnostic::{Diagnostic, Quote, Severity};
