//! The file of `vllm bench serve --save-result`, which vllm-bench and `benchrun bench serve` also write.

use serde_json::Value;

use super::fields::{Keys, count, figure, present, statistic};
use crate::plan::{RequestMetric, Statistic, Total};
use crate::query::{ExternalResult, Pace};

const METRICS: [(&str, RequestMetric); 4] = [
    ("_ttft_ms", RequestMetric::Ttft),
    ("_tpot_ms", RequestMetric::Tpot),
    ("_itl_ms", RequestMetric::Itl),
    ("_e2el_ms", RequestMetric::Latency),
];

pub fn read(keys: &Keys) -> Option<Result<ExternalResult, String>> {
    ["completed", "duration", "request_throughput"].iter().all(|key| keys.contains_key(*key)).then(|| external(keys))
}

fn external(keys: &Keys) -> Result<ExternalResult, String> {
    let (number, counted) = (|key| figure(keys.get(key)), |key| count(key, keys.get(key)));
    let successes = counted("completed")?.unwrap_or(0);
    // Older versions have no `failed`, and any version may lose requests without counting them.
    let unaccounted = counted("num_prompts")?.map(|planned| planned.saturating_sub(successes));
    let errors = counted("failed")?.max(unaccounted);
    let is_set = |key| keys.get(key).and_then(Value::as_bool).unwrap_or(false);
    let may_have_waited = |cap: f64| number("max_concurrent_requests").is_none_or(|peak| peak >= cap);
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
        statistics: timings(keys).chain(mean_lengths(keys, successes)).collect(),
        simulated: is_set("simulated"),
        partial: is_set("partial"),
        leaves_out_slot_wait: number("request_rate").and(number("max_concurrency")).is_some_and(may_have_waited),
        // Its `date` is in a time zone that it does not name.
        started_at: None,
    })
}

fn timings(keys: &Keys) -> impl Iterator<Item = (RequestMetric, Statistic, f64)> {
    keys.iter().filter_map(|(key, value)| {
        let (name, metric) = METRICS.iter().find_map(|(ending, metric)| Some((key.strip_suffix(ending)?, *metric)))?;
        Some((metric, statistic(name)?, figure(Some(value))?))
    })
}

fn mean_lengths(keys: &Keys, successes: u64) -> impl Iterator<Item = (RequestMetric, Statistic, f64)> {
    let totals =
        [(RequestMetric::InputTokens, "total_input_tokens"), (RequestMetric::OutputTokens, "total_output_tokens")];
    totals
        .into_iter()
        .filter_map(move |(metric, key)| Some((metric, Statistic::Mean, figure(keys.get(key))? / successes as f64)))
}

fn pace(keys: &Keys) -> Option<Pace> {
    if keys.get("ramp_up_strategy").is_some_and(Value::is_string) {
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
fn error_message(keys: &Keys) -> Option<String> {
    let listed = |key| keys.get(key).and_then(Value::as_array).into_iter().flatten();
    let messages = listed("errors").chain(listed("failed_requests").filter_map(|request| request.get("error")));
    messages.filter_map(|message| message.as_str()?.trim().lines().last()).next().map(str::to_owned)
}
