//! Arithmetic that is evaluated during a run or after it: a typed tree, its value, and its range.

mod compiled;
mod function;
mod outline;
mod range;
mod tree;

pub use compiled::Formula;
pub use function::Function;
pub(super) use outline::{Break, Outline};
pub use range::Range;
pub use tree::Expr;
