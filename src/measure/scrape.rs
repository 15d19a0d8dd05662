//! One reading of a server's Prometheus metrics.

use serde::{Deserialize, Serialize};

use super::Moment;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scrape {
    pub scenario: String,
    pub target: String,
    #[serde(rename = "at_ms")]
    pub at: Moment,
    /// Each series as `name{label="value"}` or a bare `name`, with its finite value.
    pub series: Vec<(String, f64)>,
    /// Named as series are, with neither `_bucket` nor the label `le`. Runs of format 1 have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histograms: Vec<(String, Histogram)>,
    /// Why there are no series.
    pub error: Option<String>,
    /// The error shows that the server has no such page, and is no passing fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_endpoint: bool,
}

/// All that a server has observed of one quantity since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// Those that are not empty, in rising order.
    pub buckets: Vec<Bucket>,
    pub sum: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    pub above: f64,
    /// `None` for the last bucket, which has no upper bound.
    pub up_to: Option<f64>,
    pub count: f64,
}

impl Histogram {
    pub fn count(&self) -> f64 {
        self.buckets.iter().map(|bucket| bucket.count).sum()
    }
}
