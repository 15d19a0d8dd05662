//! Compiles `assert`, `require` and `abort if` lines.

pub mod condition;
pub mod context;
pub mod metric;
pub mod rule;
