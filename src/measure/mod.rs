//! What a run records, and the arithmetic from records to metrics. It passes no judgement.

pub mod figure;

mod cache;
mod distribution;
mod doubt;
mod finish_reason;
mod metrics;
mod moment;
mod record;
mod recording;
mod request;
mod scrape;
mod series;
mod stall;
mod tally;

pub use cache::{CacheShare, CacheUse, next_prefix_length, whole_prompt};
pub use distribution::*;
pub use doubt::*;
pub use finish_reason::*;
pub use metrics::*;
pub use moment::*;
pub use record::*;
pub use recording::*;
pub use request::{speed_steps, steps_per_unit};
pub use scrape::*;
pub use series::*;
pub use stall::*;
pub use tally::*;
