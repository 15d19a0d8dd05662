//! One reading of a server's Prometheus metrics.

use serde::{Deserialize, Serialize};

use super::Moment;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scrape {
    pub scenario: String,
    pub target: String,
    #[serde(rename = "at_ms")]
    pub at: Moment,
    /// Each series as `name{label="value"}` or a bare `name`, with its finite value. Histogram buckets are left out.
    pub series: Vec<(String, f64)>,
    /// Why there are no series.
    pub error: Option<String>,
}
