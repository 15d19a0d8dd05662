//! Confidence bounds for correlated samples. It knows no scenario and passes no judgement.

mod blocks;
mod bounds;

pub use blocks::Blocks;
pub use bounds::{BATCHES, Batches, fewest_requests};
