//! The `trace` dataset: recorded times and lengths, with text that is made as each request comes due.

mod dates;
mod file;
mod generator;
mod timestamp;

pub use file::Trace;
pub use generator::{TraceGenerator, TraceSettings};
