//! The metrics of a group of requests, as `results.json` holds them. A metric with no data is `None`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::{CountedBy, ErrorKind};
use crate::plan::{Deployment, RequestMetric, Statistic, Total, request_metrics};

macro_rules! declare_metrics {
    ($($(#[$doc:meta])* $variant:ident, $field:ident, $name:literal, $unit:ident, $kind:ident;)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct Metrics {
            pub requests: u64,
            pub errors: u64,
            pub error_rate: Option<f64>,
            pub errors_by_kind: BTreeMap<ErrorKind, u64>,
            /// Requests whose users hung up. They are not errors.
            #[serde(default)]
            pub abandoned: u64,
            /// The time that throughputs are divided by.
            pub duration_s: Option<f64>,
            pub throughput: Option<f64>,
            pub input_throughput: Option<f64>,
            pub output_throughput: Option<f64>,
            pub total_throughput: Option<f64>,
            pub offered_rate: Option<f64>,
            pub steady_throughput: Option<f64>,
            /// Cached tokens over input tokens.
            #[serde(default)]
            pub cache_hit_rate: Option<f64>,
            /// Cached tokens over those that an earlier request had been answered on.
            #[serde(default)]
            pub cache_efficiency: Option<f64>,
            /// Only for one target, if it has `gpus`.
            #[serde(default)]
            pub output_throughput_per_gpu: Option<f64>,
            /// Of output tokens. Only for one target, if it has a `price_per_hour`.
            #[serde(default)]
            pub cost_per_million_tokens: Option<f64>,
            $($(#[$doc])* pub $field: Option<Summary>,)*
            /// How many requests had their tokens counted in each way.
            pub input_counted_by: BTreeMap<CountedBy, u64>,
            pub output_counted_by: BTreeMap<CountedBy, u64>,
        }

        impl Metrics {
            /// Every metric of the tables, from functions that give each one.
            pub fn new(total: impl Fn(Total) -> Option<f64>, summary: impl Fn(RequestMetric) -> Option<Summary>) -> Self {
                let mut metrics = Self { $($field: summary(RequestMetric::$variant),)* ..Self::default() };
                Total::ALL.iter().for_each(|&metric| metrics.set(metric, total(metric)));
                metrics
            }

            pub fn summary(&self, metric: RequestMetric) -> Option<Summary> {
                match metric {
                    $(RequestMetric::$variant => self.$field,)*
                }
            }
        }
    };
}

request_metrics!(declare_metrics);

impl Metrics {
    /// With the figures that follow from the size and price of the target that served these requests.
    pub fn on(mut self, deployment: Deployment) -> Self {
        for total in [Total::OutputThroughputPerGpu, Total::CostPerMillionTokens] {
            let value = deployment.conversion(total).zip(self.output_throughput).map(|(by, rate)| by.of(rate));
            self.set(total, value.filter(|value| value.is_finite()));
        }
        self
    }

    fn set(&mut self, total: Total, value: Option<f64>) {
        match total {
            Total::Requests => self.requests = value.unwrap_or_default() as u64,
            Total::Errors => self.errors = value.unwrap_or_default() as u64,
            Total::Abandoned => self.abandoned = value.unwrap_or_default() as u64,
            Total::ErrorRate => self.error_rate = value,
            Total::Throughput => self.throughput = value,
            Total::InputThroughput => self.input_throughput = value,
            Total::OutputThroughput => self.output_throughput = value,
            Total::AllTokensThroughput => self.total_throughput = value,
            Total::OfferedRate => self.offered_rate = value,
            Total::SteadyThroughput => self.steady_throughput = value,
            Total::CacheHitRate => self.cache_hit_rate = value,
            Total::CacheEfficiency => self.cache_efficiency = value,
            Total::OutputThroughputPerGpu => self.output_throughput_per_gpu = value,
            Total::CostPerMillionTokens => self.cost_per_million_tokens = value,
        }
    }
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
    /// Only for `output_speed`, whose slow tail is its low one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub p5: Option<f64>,
    pub median: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}

impl Summary {
    /// `None` for one that it does not hold.
    pub fn statistic(self, statistic: Statistic) -> Option<f64> {
        Some(match statistic {
            Statistic::Count => self.count as f64,
            Statistic::Mean => self.mean,
            Statistic::Sd => self.sd,
            Statistic::Min => self.min,
            Statistic::Percentile(5.0) => self.p5?,
            Statistic::Percentile(50.0) => self.median,
            Statistic::Percentile(90.0) => self.p90,
            Statistic::Percentile(95.0) => self.p95,
            Statistic::Percentile(99.0) => self.p99,
            Statistic::Max | Statistic::Percentile(100.0) => self.max,
            Statistic::Percentile(_) => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_and_the_results_have_every_metric_of_the_tables() {
        let (manual, schema) = (include_str!("../../docs/metrics.md"), schemars::schema_for!(Metrics));
        let row = |name: &str| {
            let has_it = |line: &&str| line.split('|').nth(1).is_some_and(|cell| cell.contains(&format!("`{name}`")));
            manual.lines().find(has_it).unwrap_or_else(|| panic!("docs/metrics.md has no row for `{name}`"))
        };
        let fields = schema.get("properties").unwrap();
        for metric in RequestMetric::ALL {
            let meaning = fields[metric.field()]["description"].as_str().unwrap().trim_end_matches('.');
            assert!(row(metric.name()).contains(meaning), "`{}` means: {meaning}", metric.name());
        }
        for total in Total::ALL {
            row(total.name());
            assert!(fields.get(total.name()).is_some(), "{total:?}");
        }
    }
}
