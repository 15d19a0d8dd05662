//! The file of `vllm bench serve --save-result`, which vllm-bench and `benchrun bench serve` also write.

use serde_json::Value;

use super::fields::{Figure, Keys, at, count, figure, present, required_count, statistic};
use crate::plan::{RequestMetric, Statistic, Total};
use crate::query::{ExternalResult, Pace, SendDelay};

const METRICS: &[(&str, RequestMetric)] = &[
    ("_ttft_ms", RequestMetric::Ttft),
    ("_tpot_ms", RequestMetric::Tpot),
    ("_itl_ms", RequestMetric::Itl),
    ("_e2el_ms", RequestMetric::Latency),
];

pub fn read(keys: &Keys) -> Option<Result<ExternalResult, String>> {
    ["completed", "duration", "request_throughput"].iter().all(|key| keys.contains_key(*key)).then(|| external(keys))
}

fn external(keys: &Keys) -> Result<ExternalResult, String> {
    let number = |key| figure(keys.get(key));
    let successes = required_count("completed", keys.get("completed"))?;
    // Older versions have no `failed`, and any version may lose requests without counting them.
    let errors = count("failed", keys.get("failed"))?.max(unaccounted(keys, successes)?);
    let is_set = |key| at(keys, key) == true;
    Ok(ExternalResult {
        tool: if keys.contains_key("steady_state") { "vllm-bench" } else { "vllm bench serve" },
        pace: pace(keys),
        successes,
        errors,
        error_message: error_message(keys),
        duration_s: number("duration"),
        throughputs: present([
            (Total::Throughput, number("request_throughput")),
            (Total::OutputThroughput, number("output_throughput")),
            (Total::AllTokensThroughput, number("total_token_throughput")),
        ]),
        statistics: timings(keys, METRICS).chain(mean_lengths(keys, successes)).collect(),
        simulated: is_set("simulated"),
        partial: is_set("partial"),
        send_delay: slot_wait(keys),
        // Its `date` is in a time zone that it does not name, so it gives no `started_at`.
        ..ExternalResult::default()
    })
}

/// The requests that were planned and did not succeed.
fn unaccounted(keys: &Keys, successes: u64) -> Result<Option<u64>, String> {
    let listed = listed_failures(keys, successes);
    // With 0 or -1, each row of a dataset is sent once.
    let planned = keys.get("num_prompts").filter(|planned| !matches!(planned.as_i64(), Some(-1 | 0)));
    let Some(planned) = count("num_prompts", planned)? else { return Ok(listed) };
    // For embeddings and rerank, `num_prompts` counts texts and `completed` counts batches.
    let Some(texts) = count("total_input_sequences", keys.get("total_input_sequences"))? else {
        return Ok(listed.max(Some(planned.saturating_sub(successes))));
    };
    let batch = texts.checked_div(successes).unwrap_or(1).max(1);
    Ok(listed.or(Some(planned.saturating_sub(texts).div_ceil(batch))))
}

/// From the arrays that have an entry for each request that was sent.
pub fn listed_failures(keys: &Keys, successes: u64) -> Option<u64> {
    let sent = ["errors", "latencies"].iter().filter_map(|key| Some(at(keys, key).as_array()?.len() as u64)).max();
    sent?.checked_sub(successes)
}

/// At a rate, a request that waits for `--max-concurrency` is timed only from when it is sent.
pub fn slot_wait(keys: &Keys) -> Option<SendDelay> {
    let cap = figure(keys.get("max_concurrency")).filter(|_| at(keys, "request_rate") != "inf")?;
    figure(keys.get("max_concurrent_requests")).is_none_or(|peak| peak >= cap).then_some(SendDelay::UNKNOWN)
}

/// `metrics` has the ending of each metric's keys, such as `_ttft_ms` for `p99_ttft_ms`.
pub fn timings(keys: &Keys, metrics: &[(&str, RequestMetric)]) -> impl Iterator<Item = Figure> {
    keys.iter().filter_map(|(key, value)| {
        let (name, metric) = metrics.iter().find_map(|(ending, metric)| Some((key.strip_suffix(ending)?, *metric)))?;
        Some((metric, statistic(name)?, figure(Some(value))?))
    })
}

/// A total of 0 was not counted.
pub fn mean_lengths(keys: &Keys, successes: u64) -> impl Iterator<Item = Figure> {
    let totals =
        [(RequestMetric::InputTokens, "total_input_tokens"), (RequestMetric::OutputTokens, "total_output_tokens")];
    totals.into_iter().filter_map(move |(metric, key)| {
        let total = figure(keys.get(key)).filter(|total| *total > 0.0)?;
        Some((metric, Statistic::Mean, total / successes as f64))
    })
}

pub fn pace(keys: &Keys) -> Option<Pace> {
    if keys.get("ramp_up_strategy").is_some_and(Value::is_string) || at(keys, "request_rate") == "trace" {
        return Some(Pace::Varying);
    }
    if let Some(users) = figure(keys.get("multi_turn_concurrency")) {
        return Some(Pace::Concurrency(users));
    }
    let rate = keys.get("request_rate")?;
    match (rate.as_f64(), figure(keys.get("max_concurrency"))) {
        (Some(rate), _) => Some(Pace::Rate(rate)),
        (None, cap) => (rate == "inf").then(|| cap.map_or(Pace::AtOnce, Pace::Concurrency)),
    }
}

/// The last line of the first, which in a Python traceback is the one that says what happened.
pub fn error_message(keys: &Keys) -> Option<String> {
    let listed = |key| keys.get(key).and_then(Value::as_array).into_iter().flatten();
    let messages = listed("errors").chain(listed("failed_requests").filter_map(|request| request.get("error")));
    messages.filter_map(|message| message.as_str()?.trim().lines().last()).next().map(str::to_owned)
}
