//! The file of SGLang's serving benchmark. It descends from vLLM's, and shares many of its keys.

use super::fields::{Keys, at, figure, present, required_count};
use super::vllm::{error_message, listed_failures, mean_lengths, pace, slot_wait, timings};
use crate::plan::RequestMetric::{self, *};
use crate::plan::{Statistic, Total};
use crate::query::{ExternalResult, is_short};

const RETOKENIZED: &str = "total_output_tokens_retokenized";

const METRICS: &[(&str, RequestMetric)] =
    &[("_ttft_ms", Ttft), ("_tpot_ms", Tpot), ("_itl_ms", Itl), ("_e2e_latency_ms", Latency)];

pub fn read(keys: &Keys) -> Option<Result<ExternalResult, String>> {
    [RETOKENIZED, "mean_e2e_latency_ms"].iter().any(|key| keys.contains_key(*key)).then(|| external(keys))
}

fn external(keys: &Keys) -> Result<ExternalResult, String> {
    let number = |key| figure(keys.get(key));
    let successes = required_count("completed", keys.get("completed"))?;
    let is_native = matches!(at(keys, "backend").as_str(), Some("sglang" | "sglang-native"));
    // Where it gets no count from the server, it takes the length that it asked for. The replies' text shows that.
    let true_tokens = number(RETOKENIZED)
        .filter(|found| !is_native && is_short(number("total_output_tokens").unwrap_or(0.0), *found));
    let has_counts = true_tokens.is_none();
    // In these cases it shares each gap among the tokens that end it, and ours is the whole gap.
    let splits_gaps = is_native || number("accept_length").is_some_and(|tokens| tokens > 0.0);
    // It gives an unstreamed reply a first token, just beside its end.
    let was_streamed = number("mean_itl_ms") != Some(0.0);
    let is_ours = |metric: RequestMetric| match metric {
        Itl => !splits_gaps,
        Tpot => was_streamed && has_counts,
        OutputTokens => has_counts,
        _ => true,
    };
    let figures = timings(keys, METRICS).chain(mean_lengths(keys, successes)).filter(|figure| is_ours(figure.0));
    let true_length = true_tokens.map(|tokens| (OutputTokens, Statistic::Mean, tokens / successes as f64));
    Ok(ExternalResult {
        tool: "SGLang",
        pace: pace(keys),
        successes,
        errors: listed_failures(keys, successes),
        lacks_request_count: true,
        how_to_count_errors: Some(
            "run SGLang's benchmark with `--output-details`, or give the stage the `requests` of its `--num-prompts`",
        ),
        error_message: error_message(keys),
        duration_s: number("duration"),
        throughputs: present([
            (Total::Throughput, number("request_throughput")),
            (Total::OutputThroughput, number("output_throughput").filter(|_| has_counts)),
        ]),
        statistics: figures.chain(true_length).collect(),
        send_delay: slot_wait(keys),
        ..ExternalResult::default()
    })
}
