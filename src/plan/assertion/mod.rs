//! What a scenario can assert: its rules, and the metrics that they name.

mod deployment;
mod metric;
mod rule;
mod server_metric;

pub use deployment::{Conversion, Deployment};
pub(crate) use metric::request_metrics;
pub use metric::{MetricKind, RequestMetric, Total, Unit};
pub use rule::*;
pub use server_metric::{PortableMetric, ms_per_unit};
