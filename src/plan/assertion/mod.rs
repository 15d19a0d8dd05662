//! What a scenario can assert: its rules, and the metrics that they name.

mod metric;
mod rule;

pub(crate) use metric::request_metrics;
pub use metric::{MetricKind, RequestMetric, Total, Unit};
pub use rule::*;
