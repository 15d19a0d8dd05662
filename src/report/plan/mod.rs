//! The output of `benchrun plan`.

mod preview;
mod text;

pub use preview::*;
pub use text::text;
