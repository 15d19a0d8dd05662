//! llmperf's `*_summary.json`, whose times are in seconds.

use chrono::DateTime;
use serde_json::Value;

use super::fields::{Keys, count, figure, present, statistic};
use crate::plan::RequestMetric::{self, *};
use crate::plan::{Statistic, Total};
use crate::query::{ExternalResult, Pace};

const COMPLETED: &str = "results_num_completed_requests";

/// Each with the factor that gives our unit.
const METRICS: &[(&str, RequestMetric, f64)] = &[
    ("results_ttft_s_", Ttft, 1e3),
    // Its first token is the first text of the answer.
    ("results_ttft_s_", AnswerTtft, 1e3),
    ("results_end_to_end_latency_s_", Latency, 1e3),
    // Despite the name, it includes the wait for the first token.
    ("results_inter_token_latency_s_", LatencyPerOutputToken, 1e3),
    ("results_number_input_tokens_", InputTokens, 1.0),
    ("results_number_output_tokens_", OutputTokens, 1.0),
];

pub fn read(keys: &Keys) -> Option<Result<ExternalResult, String>> {
    keys.contains_key(COMPLETED).then(|| external(keys))
}

fn external(keys: &Keys) -> Result<ExternalResult, String> {
    let (number, counted) = (|key| figure(keys.get(key)), |key| count(key, keys.get(key)));
    let successes = counted(COMPLETED)?.unwrap_or(0);
    let unfinished = counted("results_num_requests_started")?.map(|started| started.saturating_sub(successes));
    // Its spread is a sample's, and ours is the population's.
    let of_population = (successes.saturating_sub(1) as f64 / successes.max(1) as f64).sqrt();
    let statistics = itertools::iproduct!(METRICS, keys).filter_map(|((start, metric, scale), (key, value))| {
        let statistic = statistic(key.strip_prefix(start)?.trim_start_matches("quantiles_"))?;
        let scale = if statistic == Statistic::Sd { scale * of_population } else { *scale };
        Some((*metric, statistic, quoted_or_plain(value)? * scale))
    });
    let codes = keys.get("results_error_code_frequency").and_then(Value::as_str).filter(|codes| *codes != "{}");
    Ok(ExternalResult {
        tool: "llmperf",
        started_at: number("timestamp").and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0)),
        pace: number("num_concurrent_requests").map(Pace::Concurrency),
        successes,
        errors: counted("results_number_errors")?.max(unfinished),
        error_message: codes.map(|codes| format!("by status, {codes}")),
        throughputs: present([
            (Total::Throughput, number("results_num_completed_requests_per_min").map(|rate| rate / 60.0)),
            (Total::OutputThroughput, number("results_mean_output_throughput_token_per_s")),
        ]),
        statistics: statistics.collect(),
        ..ExternalResult::default()
    })
}

/// The least and the greatest length are NumPy integers, which llmperf saves as strings.
fn quoted_or_plain(value: &Value) -> Option<f64> {
    figure(Some(value)).or_else(|| value.as_str()?.parse::<u32>().ok().map(f64::from))
}
