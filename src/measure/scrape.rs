//! One reading of a server's Prometheus metrics.

use serde::{Deserialize, Serialize};

use super::Moment;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scrape {
    pub scenario: String,
    pub target: String,
    #[serde(rename = "at_ms")]
    pub at: Moment,
    /// Each series as `name{label="value"}` or a bare `name`, with its finite value. Histogram buckets are left out.
    pub series: Vec<(String, f64)>,
    /// Why there are no series.
    pub error: Option<String>,
    /// The error shows that the server has no such page, and is no passing fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_endpoint: bool,
}
