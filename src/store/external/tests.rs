//! The fixtures describe one imagined run, so each tool's file must give the same figures under our names.

use super::*;
use crate::query::Pace;
use RequestMetric::*;

const VLLM: &str = include_str!("../../../golden/foreign/vllm.json");
const AIPERF: &str = include_str!("../../../golden/foreign/aiperf.json");
const GENAI_PERF: &str = include_str!("../../../golden/foreign/genai_perf.json");
const LLMPERF: &str = include_str!("../../../golden/foreign/llmperf.json");

fn external(text: &str) -> ExternalResult {
    read(text).unwrap().unwrap()
}

fn refusal(text: &str) -> String {
    match read(text) {
        Err(ReadError::Unusable(problem)) => problem,
        other => panic!("{other:?}"),
    }
}

fn in_each<T>(get: impl Fn(ExternalResult) -> T) -> [T; 4] {
    [VLLM, AIPERF, GENAI_PERF, LLMPERF].map(|text| get(external(text)))
}

fn rounded(metric: RequestMetric, statistic: Statistic) -> [Option<f64>; 4] {
    in_each(|external| external.statistic(metric, statistic).map(|value| (value * 1e3).round() / 1e3))
}

#[test]
fn tools_are_told_apart_by_content() {
    assert_eq!(in_each(|it| it.tool), ["vllm bench serve", "AIPerf", "GenAI-Perf", "llmperf"]);
    assert_eq!(
        in_each(|it| it.pace.unwrap()),
        [Pace::Rate(10.0), Pace::Rate(10.0), Pace::Rate(10.0), Pace::Concurrency(5.0)]
    );
    assert!(read(r#"{"format": 1, "scenarios": []}"#).unwrap().is_none());
}

#[test]
fn units_and_spreads_become_ours() {
    assert_eq!(rounded(Ttft, Statistic::Percentile(99.0)), [Some(200.0); 4]);
    assert_eq!(rounded(Ttft, Statistic::Sd), [Some(30.0); 4]);
    assert_eq!(rounded(Latency, Statistic::Percentile(99.0)), [Some(1200.0); 4]);
    assert_eq!(rounded(OutputTokens, Statistic::Mean), [Some(50.0); 4]);
    assert_eq!(in_each(|it| it.duration_s), [Some(25.0); 4]);
    for (total, expected) in
        [(Total::Throughput, 8.0), (Total::InputThroughput, 800.0), (Total::AllTokensThroughput, 1200.0)]
    {
        assert_eq!(in_each(|it| it.throughputs.into_iter().find(|held| held.0 == total)), [Some((total, expected)); 4]);
    }
}

#[test]
fn inter_token_latency_means_three_different_things() {
    let median = Statistic::Percentile(50.0);
    assert_eq!(rounded(Tpot, median), [Some(10.0), Some(10.0), Some(10.0), None]);
    assert_eq!(rounded(Itl, median), [Some(40.0), Some(40.0), None, None]);
    assert_eq!(rounded(LatencyPerOutputToken, median), [None, None, None, Some(12.0)]);
}

#[test]
fn failures_are_counted_however_they_are_written() {
    assert_eq!(in_each(|it| it.errors), [Some(0), Some(0), None, Some(0)]);
    let old_vllm = VLLM.replace(r#""completed": 200, "failed": 0"#, r#""completed": 197"#);
    let aiperf = AIPERF.replace("[]", r#"[{"error_details": {"message": "busy"}, "count": 3}]"#);
    let llmperf = LLMPERF.replace(r#"errors": 0"#, r#"errors": 3"#);
    assert_eq!([old_vllm, aiperf, llmperf].map(|text| external(&text).errors), [Some(3); 3]);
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
    assert!(refusal(&VLLM.repeat(2)).contains("several results"));
    assert!(refusal(&AIPERF.replace(r#""ms""#, r#""ticks""#)).contains("no known unit"));
    assert!(matches!(read(&VLLM[..300]), Err(ReadError::NotJson(_))));
}
