//! What can be said of a scenario before it runs.

mod refusals;
mod sample_size;

pub use refusals::errors;
pub use sample_size::warnings;
