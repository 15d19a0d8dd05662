//! The fixtures describe one imagined run, so each tool's file must give the same figures under our names.

use super::*;
use crate::query::{Pace, SendDelay};
use RequestMetric::*;
use serde_json::json;

const VLLM: &str = include_str!("../../../golden/foreign/vllm.json");
const AIPERF: &str = include_str!("../../../golden/foreign/aiperf.json");
const GENAI_PERF: &str = include_str!("../../../golden/foreign/genai_perf.json");
const LLMPERF: &str = include_str!("../../../golden/foreign/llmperf.json");
const SGLANG: &str = include_str!("../../../golden/foreign/sglang.json");
const GUIDELLM: &str = include_str!("../../../golden/foreign/guidellm.json");
const INFERENCE_PERF: &str = include_str!("../../../golden/foreign/inference_perf.json");

const MEDIAN: Statistic = Statistic::Percentile(50.0);

fn external(text: &str) -> ExternalResult {
    read(text).unwrap().into_iter().exactly_one().unwrap()
}

/// The fixture with each value put at its JSON pointer.
fn changed(fixture: &str, changes: Value) -> String {
    let mut file: Value = serde_json::from_str(&loose_json::standardised(fixture)).unwrap();
    for (pointer, value) in changes.as_object().unwrap() {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        file.pointer_mut(parent).unwrap()[key] = value.clone();
    }
    file.to_string()
}

fn without(fixture: &str, key: &str) -> String {
    fixture.replace(&format!("\"{key}\""), "\"another key\"")
}

fn refusal(text: &str) -> String {
    match read(text) {
        Err(ReadError::Unusable(problem)) => problem,
        other => panic!("{other:?}"),
    }
}

fn in_each<T>(get: impl Fn(ExternalResult) -> T) -> [T; 7] {
    [VLLM, AIPERF, GENAI_PERF, LLMPERF, SGLANG, GUIDELLM, INFERENCE_PERF].map(|text| get(external(text)))
}

fn rounded(metric: RequestMetric, statistic: Statistic) -> [Option<f64>; 7] {
    in_each(|external| external.statistic(metric, statistic).map(|value| (value * 1e3).round() / 1e3))
}

#[test]
fn tools_are_told_apart_by_content() {
    let tools = ["vllm bench serve", "AIPerf", "GenAI-Perf", "llmperf", "SGLang", "guidellm", "inference-perf"];
    assert_eq!(in_each(|it| it.tool), tools);
    let mut paces = [Pace::Rate(10.0); 7];
    paces[3] = Pace::Concurrency(5.0);
    assert_eq!(in_each(|it| it.pace.unwrap()), paces);
    assert!(matches!(read(r#"{"format": 1, "scenarios": []}"#), Err(ReadError::Unknown)));
}

#[test]
fn units_and_spreads_become_ours() {
    assert_eq!(rounded(Ttft, Statistic::Percentile(99.0)), [Some(200.0); 7]);
    assert_eq!(rounded(Ttft, Statistic::Sd)[..6], [Some(30.0); 6]);
    assert_eq!(rounded(Latency, Statistic::Percentile(99.0)), [Some(1200.0); 7]);
    assert_eq!(rounded(OutputTokens, Statistic::Mean), [Some(50.0); 7]);
    assert_eq!(in_each(|it| it.duration_s), [Some(25.0); 7]);
    for (total, expected) in
        [(Total::Throughput, 8.0), (Total::InputThroughput, 800.0), (Total::AllTokensThroughput, 1200.0)]
    {
        assert_eq!(in_each(|it| it.throughputs.into_iter().find(|held| held.0 == total)), [Some((total, expected)); 7]);
    }
}

#[test]
fn inter_token_latency_means_three_different_things() {
    let (tpot, itl, whole) = (Some(10.0), Some(40.0), Some(12.0));
    assert_eq!(rounded(Tpot, MEDIAN), [tpot, tpot, tpot, None, tpot, tpot, tpot]);
    assert_eq!(rounded(Itl, MEDIAN), [itl, itl, None, None, itl, None, None]);
    assert_eq!(rounded(LatencyPerOutputToken, MEDIAN), [None, None, None, whole, None, whole, whole]);
}

#[test]
fn failures_are_counted_however_they_are_written() {
    assert_eq!(in_each(|it| it.errors), [Some(0), Some(0), None, Some(0), Some(0), Some(0), Some(0)]);
    let old_vllm = VLLM.replace(r#""completed": 200, "failed": 0"#, r#""completed": 197"#);
    let aiperf = AIPERF.replace("[]", r#"[{"error_details": {"message": "busy"}, "count": 3}]"#);
    let llmperf = LLMPERF.replace(r#"errors": 0"#, r#"errors": 3"#);
    let sglang = changed(SGLANG, json!({ "/completed": 197 }));
    let guidellm = changed(GUIDELLM, json!({ "/benchmarks/0/metrics/request_totals/total": 203 }));
    let inference_perf = changed(INFERENCE_PERF, json!({ "/load_summary/count": 203 }));
    let files = [old_vllm, aiperf, llmperf, sglang, guidellm, inference_perf];
    assert_eq!(files.map(|text| external(&text).errors), [Some(3); 6]);
    assert_eq!(external(&without(SGLANG, "errors")).errors, None);
    assert_eq!(external(&changed(AIPERF, json!({ "/error_request_count": null }))).errors, Some(0));
    assert!(refusal(&VLLM.replace(r#""failed": 0"#, r#""failed": "many""#)).contains("`failed` is not a count"));
}

#[test]
fn genai_perfs_failures_are_the_requests_that_it_planned_and_left_out() {
    let with = |measurement: &str, source: &str| {
        let config = format!(
            r#""input": {{"prompt_source": "{source}"}}, "perf_analyzer": {{"measurement": {{{measurement}}},"#
        );
        GENAI_PERF.replace(r#""perf_analyzer": {"#, &config)
    };
    for (measurement, source, errors) in [
        (r#""mode": "request_count", "num": 200"#, "synthetic", Some(0)),
        (r#""mode": "request_count", "num": 250"#, "file", Some(50)),
        (r#""mode": "request_count", "num": 250"#, "payload", None),
        (r#""mode": "request_count", "num": 150"#, "synthetic", None),
        (r#""mode": "request_count", "num": """#, "synthetic", None),
        (r#""mode": "interval", "num": 10000"#, "synthetic", None),
    ] {
        assert_eq!(external(&with(measurement, source)).errors, errors, "{measurement}, {source}");
    }
    assert!(
        refusal(&with(r#""mode": "request_count", "num": -1"#, "file")).contains("`measurement.num` is not a count")
    );
}

#[test]
fn a_zero_for_what_was_not_measured_is_absent() {
    let one_token = external(&VLLM.replace(r#""mean_tpot_ms": 11.0"#, r#""mean_tpot_ms": 0.0"#));
    assert_eq!(one_token.statistic(Tpot, Statistic::Percentile(99.0)), None);
    assert!(external(&VLLM.replace(r#""completed": 200"#, r#""completed": 0"#)).statistics.is_empty());
}

#[test]
fn what_cannot_be_read_rightly_is_refused() {
    for (text, cause) in [
        (format!("{VLLM}{{}}"), "something else after result #1"),
        (changed(AIPERF, json!({ "/records": {} })), "AIPerf's first versions"),
        (changed(GUIDELLM, json!({ "/metadata/version": 3 })), "in version 3"),
        (changed(GUIDELLM, json!({ "/benchmarks": [] })), "no benchmark"),
        (without(GUIDELLM, "errored"), "no `request_totals.errored`"),
        (without(INFERENCE_PERF, "failures"), "no `failures.count`"),
        (without(INFERENCE_PERF, "latency"), "use a `*_lifecycle_metrics.json`"),
        (without(SGLANG, "completed"), "no `completed`"),
    ] {
        assert!(refusal(&text).contains(cause), "{cause}");
    }
    assert!(refusal(&AIPERF.replace(r#""ms""#, r#""ticks""#)).contains("no known unit"));
    assert!(matches!(read(&VLLM[..300]), Err(ReadError::NotJson(_))));
}

#[test]
fn vllm_counts_texts_as_prompts_and_batches_as_requests() {
    let errors = |completed: u32, texts: u32, listed: Value| {
        let counts = json!({ "/num_prompts": 20, "/completed": completed, "/total_input_sequences": texts, "/latencies": listed });
        external(&without(&changed(VLLM, counts), "failed")).errors
    };
    // The batches have 8, 8 and 4 texts.
    assert_eq!(errors(3, 20, Value::Null), Some(0));
    assert_eq!(errors(2, 16, Value::Null), Some(1));
    assert_eq!(errors(2, 12, json!([0.1, 0.0, 0.1])), Some(1));
    assert_eq!(external(&changed(VLLM, json!({ "/num_prompts": -1 }))).errors, Some(0));
}

#[test]
fn llmperfs_lengths_in_quotes_are_numbers() {
    let file = external(&changed(LLMPERF, json!({ "/results_number_output_tokens_min": "48" })));
    assert_eq!(file.statistic(OutputTokens, Statistic::Min), Some(48.0));
}

#[test]
fn a_ramp_or_a_replay_is_no_steady_load() {
    for text in [
        changed(AIPERF, json!({ "/input_config/phases/1/rate_ramp": { "duration": 30 } })),
        changed(
            AIPERF,
            json!({ "/input_config": { "loadgen": { "concurrency": 8, "concurrency_ramp_duration": 30 } } }),
        ),
        changed(GUIDELLM, json!({ "/benchmarks/0/config/strategy/rampup_duration": 30 })),
        changed(SGLANG, json!({ "/request_rate": "trace" })),
        without(INFERENCE_PERF, "requested_rate"),
    ] {
        assert_eq!(external(&text).pace, Some(Pace::Varying), "{text}");
    }
}

#[test]
fn a_wait_before_sending_is_found_only_in_an_open_loop() {
    let delay = |fixture, changes| external(&changed(fixture, changes)).send_delay;
    assert_eq!(delay(SGLANG, json!({ "/max_concurrency": 14 })), Some(SendDelay::UNKNOWN));
    assert_eq!(delay(SGLANG, json!({ "/max_concurrency": 15 })), None);
    assert_eq!(delay(SGLANG, json!({ "/max_concurrency": 14, "/request_rate": "inf" })), None);
    assert_eq!(delay(AIPERF, json!({ "/input_config/phases/1/concurrency": 4 })), Some(SendDelay::UNKNOWN));
    assert_eq!(delay(INFERENCE_PERF, json!({})), Some(SendDelay { mean_ms: 0.2, max_ms: Some(0.5) }));
    assert_eq!(delay(INFERENCE_PERF, json!({ "/load_summary/concurrency": 4 })), None);
    assert_eq!(delay(GUIDELLM, json!({})), Some(SendDelay { mean_ms: 0.2, max_ms: None }));
}

#[test]
fn sglangs_figures_are_left_out_where_they_mean_something_else() {
    let has = |changes, metric| external(&changed(SGLANG, changes)).statistic(metric, MEDIAN).is_some();
    assert!(!has(json!({ "/backend": "sglang" }), Itl) && !has(json!({ "/accept_length": 2.5 }), Itl));
    assert!(!has(json!({ "/mean_itl_ms": 0 }), Tpot));
    let short = external(&changed(SGLANG, json!({ "/total_output_tokens_retokenized": 1000 })));
    assert_eq!((short.statistic(OutputTokens, Statistic::Mean), short.statistic(Tpot, MEDIAN)), (Some(5.0), None));
}

#[test]
fn inference_perfs_time_per_event_is_no_tpot() {
    assert_eq!(external(&without(INFERENCE_PERF, "token_count_mismatches")).statistic(Tpot, MEDIAN), None);
}

#[test]
fn guidellms_percentiles_are_named_by_their_fractions() {
    let ttft = |percent| external(GUIDELLM).statistic(Ttft, Statistic::Percentile(percent));
    assert_eq!([0.1, 1.0, 99.9].map(ttft), [61.0, 65.0, 240.0].map(Some));
}

#[test]
fn guidellms_weights_are_taken_off_replies_of_different_lengths() {
    let tpot = |requests: Value| {
        let totals = json!({ "successful": 3, "errored": 0, "incomplete": 0, "total": 3 });
        let changes = json!({
            "/benchmarks/0/metrics/output_token_count/successful/min": 1,
            "/benchmarks/0/metrics/request_totals": totals,
            "/benchmarks/0/requests/successful": requests,
        });
        let file = external(&changed(GUIDELLM, changes));
        [Statistic::Mean, Statistic::Max].map(|statistic| file.statistic(Tpot, statistic))
    };
    let request = |tokens: u32, ms: Option<f64>| json!({ "output_tokens": tokens, "inter_token_latency_ms": ms });
    assert_eq!(
        tpot(json!([request(50, Some(9.0)), request(8, Some(25.0)), request(1, None)])),
        [Some(17.0), Some(25.0)]
    );
    assert_eq!(tpot(json!([request(50, Some(9.0))])), [None, Some(25.0)]);
}

#[test]
fn a_guidellm_run_that_errors_ended_is_partial() {
    assert!(!external(GUIDELLM).partial && external(&GUIDELLM.replace("max_requests", "max_errors")).partial);
}
