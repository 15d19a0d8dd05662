//! What a scenario can assert: its rules, and the metrics that they name.

mod deployment;
mod error_kind;
mod metric;
mod rule;
mod server_metric;

pub use deployment::{Conversion, Deployment};
pub use error_kind::ErrorKind;
pub(crate) use metric::request_metrics;
pub use metric::{MetricKind, RequestMetric, Total, Unit};
pub use rule::*;
pub use server_metric::{PortableMetric, ms_per_unit};
