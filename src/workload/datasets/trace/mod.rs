//! The `trace` dataset: recorded times and lengths, with text that is made as each request comes due.

mod file;
mod generator;

pub use file::{Trace, expected_fields, lengths};
pub use generator::{TraceGenerator, TraceSettings};
