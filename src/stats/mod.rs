//! Confidence bounds for correlated samples. It knows no scenario and passes no judgement.

mod batches;
mod blocks;
mod bounds;
mod congestion;
mod deviations;
mod quantiles;
mod sequential;
mod spread;

pub use batches::Batches;
pub use blocks::Blocks;
pub use bounds::fewest_requests;
pub use congestion::{Congestion, LoadReading};
pub use deviations::{BATCHES, Deviations};
pub use quantiles::{normal, with_power};
pub use sequential::confidence_at_look;
pub use spread::{Scale, Spread};
