//! The metrics of a group of requests, as `results.json` holds them. A metric with no data is `None`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CountedBy, ErrorKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    pub requests: u64,
    pub errors: u64,
    pub error_rate: Option<f64>,
    pub errors_by_kind: BTreeMap<ErrorKind, u64>,
    /// The time that throughputs are divided by.
    pub duration_s: Option<f64>,
    pub throughput: Option<f64>,
    pub input_throughput: Option<f64>,
    pub output_throughput: Option<f64>,
    pub total_throughput: Option<f64>,
    pub offered_rate: Option<f64>,
    pub steady_throughput: Option<f64>,
    pub ttft_ms: Option<Summary>,
    pub answer_ttft_ms: Option<Summary>,
    pub latency_ms: Option<Summary>,
    pub tpot_ms: Option<Summary>,
    pub itl_ms: Option<Summary>,
    pub max_itl_ms: Option<Summary>,
    pub latency_per_token_ms: Option<Summary>,
    pub latency_per_output_token_ms: Option<Summary>,
    pub input_tokens: Option<Summary>,
    pub output_tokens: Option<Summary>,
    pub cached_tokens: Option<Summary>,
    pub lag_ms: Option<Summary>,
    pub slot_wait_ms: Option<Summary>,
    /// How many requests had their tokens counted in each way.
    pub input_counted_by: BTreeMap<CountedBy, u64>,
    pub output_counted_by: BTreeMap<CountedBy, u64>,
}

/// Percentiles are nearest rank, within 0.1%. The other figures are exact.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub count: u64,
    pub sum: f64,
    pub mean: f64,
    /// Of the population.
    pub sd: f64,
    pub min: f64,
    pub median: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}
