//! Evaluates expressions, with params and units.

pub mod evaluate;
pub mod function;
pub mod term;
pub mod value;
