//! What a run records, and the arithmetic from records to metrics. It passes no judgement.

pub mod figure;

mod distribution;
mod metrics;
mod moment;
mod record;
mod recording;
mod request;
mod scrape;
mod series;
mod tally;

pub use distribution::*;
pub use metrics::*;
pub use moment::*;
pub use record::*;
pub use recording::*;
pub use scrape::*;
pub use series::*;
pub use tally::*;
