//! `profile_export_aiperf.json`, and GenAI-Perf's `profile_export_genai_perf.json`, from which it descends.

use serde_json::Value;

use super::fields::{Figure, Keys, at, count, figure, figures, present};
use crate::plan::RequestMetric::{self, *};
use crate::plan::{Total, Unit};
use crate::query::{ExternalResult, Pace, SendDelay};

const SHARED: &[(&str, RequestMetric)] = &[
    ("time_to_first_token", Ttft),
    ("request_latency", Latency),
    ("inter_token_latency", Tpot),
    ("input_sequence_length", InputTokens),
    ("output_sequence_length", OutputTokens),
];
const OF_AIPERF: &[(&str, RequestMetric)] = &[
    ("time_to_first_output_token", AnswerTtft),
    ("inter_chunk_latency", Itl),
    ("usage_prompt_cache_read_tokens", CachedTokens),
];
/// GenAI-Perf's first token is the first text of the answer.
const OF_GENAI_PERF: &[(&str, RequestMetric)] = &[("time_to_first_token", AnswerTtft)];

/// Any of these in a load's settings makes it change during the run.
const RAMPS: [&str; 7] = [
    "rate_ramp",
    "rate_series",
    "concurrency_ramp",
    "prefill_ramp",
    "request_rate_ramp_duration",
    "concurrency_ramp_duration",
    "prefill_concurrency_ramp_duration",
];

pub fn read(keys: &Keys) -> Option<Result<ExternalResult, String>> {
    let is_aiperf = ["aiperf_version", "error_summary", "was_cancelled"].iter().any(|key| keys.contains_key(*key));
    let is_genai_perf = ["request_throughput", "request_latency"].iter().all(|key| average(keys, key).is_some());
    (is_aiperf || is_genai_perf).then(|| external(keys, is_aiperf))
}

fn external(keys: &Keys, is_aiperf: bool) -> Result<ExternalResult, String> {
    if at(keys, "records").is_object() {
        return Err("has the layout of AIPerf's first versions, with `records`; run a newer AIPerf".into());
    }
    let rate = |key| figure(average(keys, key));
    // AIPerf leaves out a count of 0, or saves it as null.
    let counted = |key| count(key, keys.get(key).filter(|metric| !metric.is_null()).map(|metric| &metric["avg"]));
    let successes = counted("request_count")?.or(at(keys, "request_latency").is_null().then_some(0));
    let successes = successes.ok_or("has no `request_count`, so it does not say how much was measured")?;
    let failures = || keys.get("error_summary").and_then(Value::as_array).into_iter().flatten();
    let listed = failures().map(|failure| failure["count"].as_u64().unwrap_or(1)).fold(0, u64::saturating_add);
    let errors = counted("error_request_count")?.unwrap_or(0).max(listed);
    let own = if is_aiperf { OF_AIPERF } else { OF_GENAI_PERF };
    let statistics =
        SHARED.iter().chain(own).filter_map(|(key, metric)| Some(statistics(key, *metric, keys.get(*key)?)));
    let flag = |key| keys.get(key).and_then(Value::as_bool);
    let loads = loads(at(keys, "input_config"));
    let may_wait_for_slot = is_aiperf && loads.iter().copied().any(is_rate_with_cap);
    Ok(ExternalResult {
        tool: if is_aiperf { "AIPerf" } else { "GenAI-Perf" },
        pace: pace(&loads),
        send_delay: may_wait_for_slot.then_some(SendDelay::UNKNOWN),
        successes,
        errors: if is_aiperf { Some(errors) } else { shortfall(keys, successes)? },
        error_message: failures().find_map(|failure| failure["error_details"]["message"].as_str()).map(str::to_owned),
        throughputs: present([
            (Total::Throughput, rate("request_throughput")),
            (Total::InputThroughput, rate("input_token_throughput")),
            (Total::OutputThroughput, rate("output_token_throughput")),
            (Total::AllTokensThroughput, rate("total_token_throughput")),
        ]),
        statistics: statistics.collect::<Result<Vec<_>, _>>()?.concat(),
        partial: flag("was_cancelled") == Some(true) || flag("is_complete") == Some(false),
        ..ExternalResult::default()
    })
}

/// GenAI-Perf stops at an HTTP error, but drops an empty reply without a word. Only `--request-count` shows the loss.
fn shortfall(keys: &Keys, successes: u64) -> Result<Option<u64>, String> {
    let Some(config) = keys.get("input_config") else { return Ok(None) };
    let measurement = &config["perf_analyzer"]["measurement"];
    // A payload file sets its own count.
    if measurement["mode"] != "request_count" || config["input"]["prompt_source"] == "payload" {
        return Ok(None);
    }
    // An option that was not given is saved as "".
    let planned = count("measurement.num", measurement.get("num").filter(|planned| *planned != ""))?;
    Ok(planned.and_then(|planned| planned.checked_sub(successes)))
}

fn average<'a>(keys: &'a Keys, key: &str) -> Option<&'a Value> {
    keys.get(key)?.get("avg")
}

fn statistics(key: &str, metric: RequestMetric, object: &Value) -> Result<Vec<Figure>, String> {
    let scale = match object["unit"].as_str() {
        _ if metric.unit() != Unit::Ms || !object.is_object() => 1.0,
        Some("ns") => 1e-6,
        Some("us") => 1e-3,
        Some("ms") => 1.0,
        Some("s" | "sec" | "seconds") => 1e3,
        _ => return Err(format!("gives `{key}` in no known unit of time; expected ns, us, ms or sec")),
    };
    Ok(figures(metric, object, scale).collect())
}

/// The settings of each load that was measured. Each version of each tool keeps them in another place.
fn loads(config: &Value) -> Vec<&Value> {
    let is_warm_up = |phase: &Value| phase["name"] == "warmup" || phase["exclude_from_results"] == true;
    let phases: Vec<_> = config["phases"].as_array().into_iter().flatten().filter(|phase| !is_warm_up(phase)).collect();
    if !phases.is_empty() {
        return phases;
    }
    let places = [&config["loadgen"], &config["perf_analyzer"]["stimulus"], config];
    places.into_iter().find(|load| steady_pace(load).is_some()).into_iter().collect()
}

fn pace(loads: &[&Value]) -> Option<Pace> {
    match loads {
        [] => None,
        [load] if load["type"] != "fixed_schedule" && RAMPS.iter().all(|ramp| load[ramp].is_null()) => {
            steady_pace(load)
        }
        _ => Some(Pace::Varying),
    }
}

fn steady_pace(load: &Value) -> Option<Pace> {
    request_rate(load).map(Pace::Rate).or(figure(load.get("concurrency")).map(Pace::Concurrency))
}

fn is_rate_with_cap(load: &Value) -> bool {
    request_rate(load).is_some() && ["concurrency", "prefill_concurrency"].iter().any(|cap| load[cap].is_number())
}

fn request_rate(load: &Value) -> Option<f64> {
    figure(load.get("request_rate")).or(figure(load.get("rate")))
}
