//! Reports for a pull request or a job summary.

mod comparison;
mod summary;
mod syntax;

pub use comparison::render as comparison;
pub use summary::render as summary;
