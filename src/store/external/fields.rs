//! Reads the figures and counts in another tool's JSON.

use serde_json::{Map, Value};

use crate::plan::{RequestMetric, Statistic, Total};

pub type Keys = Map<String, Value>;
pub type Figure = (RequestMetric, Statistic, f64);

pub fn present<const N: usize>(totals: [(Total, Option<f64>); N]) -> Vec<(Total, f64)> {
    totals.into_iter().filter_map(|(total, value)| Some((total, value?))).collect()
}

/// Nothing that is measured is negative.
pub fn figure(value: Option<&Value>) -> Option<f64> {
    value?.as_f64().filter(|value| *value >= 0.0)
}

/// A count that is there must be valid, since a lost count of failures could make a pass.
pub fn count(name: &str, value: Option<&Value>) -> Result<Option<u64>, String> {
    let Some(value) = value else { return Ok(None) };
    let whole = figure(Some(value)).filter(|count| count.fract() == 0.0 && *count < 1e15);
    whole.map(|count| Some(count as u64)).ok_or_else(|| format!("is damaged: its `{name}` is not a count of requests"))
}

/// A count without which the file does not say how much was measured, or how much failed.
pub fn required_count(name: &str, value: Option<&Value>) -> Result<u64, String> {
    count(name, value)?.ok_or_else(|| format!("is damaged: it has no `{name}`"))
}

/// The value of a key, or null.
pub fn at<'a>(keys: &'a Keys, key: &str) -> &'a Value {
    keys.get(key).unwrap_or(&Value::Null)
}

/// The figures in an object such as `{"mean": 0.2, "p99": 0.5}`. `scale` gives our unit.
pub fn figures(metric: RequestMetric, object: &Value, scale: f64) -> impl Iterator<Item = Figure> {
    object.as_object().into_iter().flatten().filter_map(move |(name, value)| {
        let (statistic, value) = (statistic(name)?, figure(Some(value))?);
        Some((metric, statistic, if statistic == Statistic::Count { value } else { value * scale }))
    })
}

/// By any of the tools' spellings.
pub fn statistic(name: &str) -> Option<Statistic> {
    Some(match name {
        "mean" | "avg" => Statistic::Mean,
        "std" | "stddev" | "std_dev" => Statistic::Sd,
        "min" => Statistic::Min,
        "max" => Statistic::Max,
        "count" => Statistic::Count,
        "median" => Statistic::Percentile(50.0),
        _ => Statistic::Percentile(name.strip_prefix('p')?.parse().ok().filter(|it| (0.0..=100.0).contains(it))?),
    })
}
