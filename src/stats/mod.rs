//! Confidence bounds for correlated samples. It knows no scenario and passes no judgement.

mod blocks;
mod bounds;
mod deviations;
mod quantiles;
mod sequential;
mod spread;

pub use blocks::Blocks;
pub use bounds::{Batches, fewest_requests};
pub use deviations::{BATCHES, Deviations};
pub use quantiles::{normal, with_power};
pub use sequential::confidence_at_look;
pub use spread::{Scale, Spread};
