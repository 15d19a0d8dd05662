//! inference-perf's `stage_N_lifecycle_metrics.json` and `summary_lifecycle_metrics.json`. Its times are in seconds.

use serde_json::Value;

use super::fields::{Keys, at, count, figure, figures, present, required_count};
use crate::plan::RequestMetric::{self, *};
use crate::plan::Total;
use crate::query::{ExternalResult, Pace, SendDelay};

/// Its `inter_token_latency` is not here: it has a gap of 0 for each further token in an event, and `itl` has none.
const TIMINGS: &[(&str, RequestMetric)] = &[
    ("time_to_first_token", Ttft),
    ("request_latency", Latency),
    ("normalized_time_per_output_token", LatencyPerOutputToken),
];
/// Versions that do not look for tokens in an event time every event, and divide by their number.
const TIMINGS_BY_TOKENS: &[(&str, RequestMetric)] =
    &[("time_to_first_token", AnswerTtft), ("time_per_output_token", Tpot)];

pub fn read(keys: &Keys) -> Option<Result<ExternalResult, String>> {
    ["load_summary", "successes"].iter().all(|key| at(keys, key).is_object()).then(|| external(keys))
}

fn external(keys: &Keys) -> Result<ExternalResult, String> {
    let (load, good, failed) = (at(keys, "load_summary"), at(keys, "successes"), at(keys, "failures"));
    if !good["latency"].is_object() {
        return Err("is of inference-perf, but has no timings of its requests; use a `*_lifecycle_metrics.json`".into());
    }
    let successes = required_count("successes.count", good.get("count"))?;
    let unaccounted = count("load_summary.count", load.get("count"))?.map_or(0, |sent| sent.saturating_sub(successes));
    let errors = required_count("failures.count", failed.get("count"))?.max(unaccounted);

    let by_tokens = if good.get("token_count_mismatches").is_some() { TIMINGS_BY_TOKENS } else { &[] };
    let timings =
        TIMINGS.iter().chain(by_tokens).flat_map(|(key, metric)| figures(*metric, &good["latency"][key], 1e3));
    // The newer keys have the server's counts, and the older ones those of a tokenizer.
    let lengths = |metric, newer: &str, older: &str| {
        figures(metric, if good[newer]["mean"].is_number() { &good[newer] } else { &good[older] }, 1.0)
    };
    let lengths =
        lengths(InputTokens, "prompt_tokens", "prompt_len").chain(lengths(OutputTokens, "output_tokens", "output_len"));
    let rate = |key| figure(good["throughput"].get(key));
    let pace = pace(load);
    Ok(ExternalResult {
        tool: "inference-perf",
        pace: Some(pace),
        successes,
        errors: Some(errors),
        error_message: error_message(failed),
        duration_s: figure(keys.get("benchmark_time_seconds")),
        throughputs: present([
            (Total::Throughput, rate("requests_per_sec")),
            (Total::InputThroughput, rate("input_tokens_per_sec")),
            (Total::OutputThroughput, rate("output_tokens_per_sec")),
            (Total::AllTokensThroughput, rate("total_tokens_per_sec")),
        ]),
        statistics: timings.chain(lengths).collect(),
        // It schedules all the requests of a closed loop at its start, so their delay is only the wait for a user.
        send_delay: send_delay(&load["schedule_delay"]).filter(|_| !matches!(pace, Pace::Concurrency(_))),
        ..ExternalResult::default()
    })
}

/// The summary names no load, since it joins all the stages. A replay has a rate of 0.
fn pace(load: &Value) -> Pace {
    let positive = |key| figure(load.get(key)).filter(|value| *value > 0.0);
    positive("concurrency")
        .map(Pace::Concurrency)
        .or(positive("requested_rate").map(Pace::Rate))
        .unwrap_or(Pace::Varying)
}

/// A request may be sent a little early, which gives a negative delay.
fn send_delay(delays: &Value) -> Option<SendDelay> {
    let ms = |key: &str| delays[key].as_f64().map(|seconds| seconds.max(0.0) * 1e3);
    Some(SendDelay { mean_ms: ms("mean")?, max_ms: ms("max") })
}

/// The most frequent kind of error is the first.
fn error_message(failures: &Value) -> Option<String> {
    let (label, errors) = failures["by_label"].as_object()?.iter().next()?;
    Some(errors["messages"][0]["message"].as_str().unwrap_or(label).to_owned())
}
