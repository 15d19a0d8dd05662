//! What a run records, and the arithmetic from records to metrics. It passes no judgement.

mod metrics;
mod moment;
mod record;
mod recording;
mod scrape;

pub use metrics::*;
pub use moment::*;
pub use record::*;
pub use recording::*;
pub use scrape::*;
