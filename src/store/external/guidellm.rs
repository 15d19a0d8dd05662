//! guidellm's `benchmarks.json`, which has a result for each load.

use chrono::DateTime;
use serde_json::Value;

use super::fields::{Figure, Keys, at, figure, figures, present, required_count};
use crate::measure::{Distribution, steps_per_unit};
use crate::plan::RequestMetric::{self, *};
use crate::plan::{Statistic, Total};
use crate::query::{ExternalResult, Pace, SendDelay, Unfinished};

const NEWEST_VERSION: u64 = 2;

/// Each with the factor that gives our unit.
const METRICS: &[(&str, RequestMetric, f64)] = &[
    ("time_to_first_token_ms", Ttft, 1.0),
    ("time_to_first_output_token_ms", AnswerTtft, 1.0),
    ("request_latency", Latency, 1e3),
    ("prompt_token_count", InputTokens, 1.0),
    ("output_token_count", OutputTokens, 1.0),
];

/// The digits are those of a fraction: `p001` is 0.1%, and `p999` is 99.9%.
const PERCENTILES: [(&str, f64); 11] = [
    ("p001", 0.1),
    ("p01", 1.0),
    ("p05", 5.0),
    ("p10", 10.0),
    ("p25", 25.0),
    ("p50", 50.0),
    ("p75", 75.0),
    ("p90", 90.0),
    ("p95", 95.0),
    ("p99", 99.0),
    ("p999", 99.9),
];

pub fn read(keys: &Keys) -> Option<Result<Vec<ExternalResult>, String>> {
    let benchmarks = at(keys, "benchmarks").as_array()?;
    let metadata = at(keys, "metadata");
    let is_ours = metadata["guidellm_version"].is_string() || benchmarks.first()?["type_"] == "generative_benchmark";
    is_ours.then(|| match metadata["version"].as_u64() {
        Some(version) if version > NEWEST_VERSION => Err(format!(
            "is a report of guidellm in version {version}, and benchrun reads those up to {NEWEST_VERSION}"
        )),
        _ if benchmarks.is_empty() => Err("is a report of guidellm with no benchmark in it".into()),
        _ => benchmarks.iter().map(external).collect(),
    })
}

fn external(benchmark: &Value) -> Result<ExternalResult, String> {
    let metrics = &benchmark["metrics"];
    // Before guidellm 0.4, a result had `args` in place of `config`.
    let is_early = benchmark["config"].is_null();
    let (totals, strategy) = match is_early {
        true => (&benchmark["request_totals"], &benchmark["args"]["strategy"]),
        false => (&metrics["request_totals"], &benchmark["config"]["strategy"]),
    };
    let counted = |status| required_count(&format!("request_totals.{status}"), totals.get(status));
    let (successes, incomplete) = (counted("successful")?, counted("incomplete")?);
    let unaccounted = counted("total")?.saturating_sub(successes + incomplete);

    let of_requests = METRICS.iter().flat_map(|(key, metric, scale)| summary(*metric, &metrics[key], *scale));
    let mut statistics: Vec<_> = of_requests.collect();
    statistics.extend(per_token(benchmark, "inter_token_latency_ms", Tpot, successes));
    // Despite the name, it includes the wait for the first token. Early versions divide yet another span.
    if !is_early {
        statistics.extend(per_token(benchmark, "time_per_output_token_ms", LatencyPerOutputToken, successes));
    }
    let rate = |key: &str| figure(metrics[key]["successful"].get("mean"));
    let longest_wait_ms = figure(metrics["request_latency"]["incomplete"].get("max")).map(|seconds| seconds * 1e3);
    let (pace, failed) = (pace(strategy), &benchmark["requests"]["errored"][0]);
    Ok(ExternalResult {
        tool: "guidellm",
        started_at: figure(benchmark.get("start_time")).and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0)),
        pace: Some(pace),
        successes,
        errors: Some(counted("errored")?.max(unaccounted)),
        error_message: failed["info"]["error"].as_str().or(failed["error"].as_str()).map(str::to_owned),
        unfinished: (incomplete > 0).then_some(Unfinished { requests: incomplete, longest_wait_ms }),
        duration_s: figure(benchmark.get("duration")),
        throughputs: present([
            (Total::Throughput, rate("requests_per_second")),
            (Total::InputThroughput, rate("prompt_tokens_per_second")),
            (Total::OutputThroughput, rate("output_tokens_per_second")),
        ]),
        statistics,
        partial: was_stopped_early(benchmark),
        send_delay: send_delay(benchmark).filter(|_| !matches!(pace, Pace::Concurrency(_))),
        ..ExternalResult::default()
    })
}

fn summary(metric: RequestMetric, by_status: &Value, scale: f64) -> Vec<Figure> {
    let successful = &by_status["successful"];
    let percentiles = PERCENTILES.iter().filter_map(|(key, percent)| {
        Some((metric, Statistic::Percentile(*percent), figure(successful["percentiles"].get(key))? * scale))
    });
    figures(metric, successful, scale).chain(percentiles).collect()
}

/// guidellm weighs each request by its tokens, and benchrun counts each once. So its summary is ours only if all
/// replies have one length. Otherwise the figures come from the requests, if it lists them all.
fn per_token(benchmark: &Value, key: &str, metric: RequestMetric, successes: u64) -> Vec<Figure> {
    let mut weighted = summary(metric, &benchmark["metrics"][key], 1.0);
    weighted.retain(|figure| figure.1 != Statistic::Count);
    let lengths = &benchmark["metrics"]["output_token_count"]["successful"];
    if lengths["min"].is_number() && lengths["min"] == lengths["max"] {
        return weighted;
    }
    let Some(requests) = benchmark["requests"]["successful"].as_array().filter(|all| all.len() as u64 == successes)
    else {
        return weighted.into_iter().filter(|figure| matches!(figure.1, Statistic::Min | Statistic::Max)).collect();
    };
    let mut values = Distribution::of(metric);
    for request in requests.iter().filter(|request| metric != Tpot || request["output_tokens"] != 1) {
        // A request that has no value gets 0, which marks the metric as not fully measured.
        values.add((figure(request.get(key)).unwrap_or(0.0) * steps_per_unit(metric)).round() as u64);
    }
    weighted
        .into_iter()
        .filter_map(|(_, statistic, _)| Some((metric, statistic, values.statistic(statistic)?)))
        .collect()
}

fn pace(strategy: &Value) -> Pace {
    let number = |key| figure(strategy.get(key));
    let steady = match strategy["type_"].as_str() {
        _ if number("rampup_duration").is_some_and(|seconds| seconds > 0.0) => None,
        Some("synchronous") => Some(Pace::Concurrency(1.0)),
        Some("concurrent") => number("streams").map(Pace::Concurrency),
        Some("throughput") => Some(number("max_concurrency").map_or(Pace::AtOnce, Pace::Concurrency)),
        Some("constant" | "poisson") => number("rate").map(Pace::Rate),
        _ => None,
    };
    steady.unwrap_or(Pace::Varying)
}

/// Before guidellm 0.8, only the mean was saved.
fn send_delay(benchmark: &Value) -> Option<SendDelay> {
    let ms = |value: &Value| value.as_f64().map(|seconds| seconds.max(0.0) * 1e3);
    let delays = &benchmark["metrics"]["request_dispatch_delay"]["successful"];
    let means = [
        &delays["mean"],
        &benchmark["scheduler_metrics"]["request_targeted_start_delay_avg"],
        &benchmark["run_stats"]["request_start_time_targeted_delay_avg"],
    ];
    Some(SendDelay { mean_ms: means.into_iter().find_map(ms)?, max_ms: ms(&delays["max"]) })
}

/// Whether a limit on errors or on saturation ended it.
fn was_stopped_early(benchmark: &Value) -> bool {
    let causes = benchmark["scheduler_state"]["end_processing_constraints"].as_object();
    causes.into_iter().flatten().any(|(name, _)| name.contains("error") || name.contains("saturation"))
}
