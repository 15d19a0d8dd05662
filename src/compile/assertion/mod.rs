//! Compiles `assert`, `require` and `abort if` lines.

pub mod binding;
pub mod condition;
pub mod metric;
pub mod rule;
