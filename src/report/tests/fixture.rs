//! A fixed result that has something of everything: a pass, a failure, a search and an inconclusive comparison.

use serde_json::{Value, json};

use crate::measure::{Metrics, Summary};
use crate::summary::RunResult;

pub fn result() -> RunResult {
    let result = json!({
        "format": 1, "verdict": "fail", "partial": false, "version": "0.1.0", "started_at": "2026-03-01T02:30:00Z",
        "labels": { "commit": "4f2a9c1" }, "skipped": 2, "not_run": [],
        "scenarios": [steady(), spike(), search(), two_targets()],
    });
    serde_json::from_value(result).unwrap()
}

fn steady() -> Value {
    let held = json!({ "interval": { "low": 71.0, "high": 96.0, "confidence": 0.95 } });
    let skipped =
        json!({ "skipped": true, "measured": null, "limit": null, "count": null, "detail": "there is no baseline" });
    let fields = json!({
        "stages": [with(stage("warm", 0.0, 10, 25.0), json!({ "warmup": true })), stage("steady", 2.0, 4810, 20.0)],
        "assertions": [
            with(assertion("ttft.p99 < 400ms", "pass", 80.0), held),
            with(assertion("ttft.p95 <= 1.1 * baseline.ttft.p95", "pass", 0.0), skipped),
        ],
        "models": [{ "name": "base", "metrics": metrics(4000, 19.0) }, { "name": "lora-a", "metrics": metrics(810, 24.0) }],
        "warnings": ["the 500 rows of dataset `chat` were used 10 times"],
    });
    with(scenario("steady chat", "pass", metrics(4810, 20.0)), fields)
}

fn spike() -> Value {
    let peak = Metrics { errors: 12, error_rate: Some(0.04), ..metrics(300, 153.0) };
    let bins = [(10, 0, 20.0), (50, 2, 90.0), (50, 10, 153.0), (0, 0, 0.0)].map(|(due, failed, ttft)| {
        let ttft = (due > 0).then_some([ttft, 3.0 * ttft, 4.0 * ttft]);
        json!({ "due": due, "succeeded": 24, "failed": failed, "in_flight": due, "ttft_ms": ttft, "queue": failed })
    });
    let missed = json!({ "stage": "peak", "detail": "measured 612ms over 4,810 requests" });
    let fields = json!({
        "stages": [stage("calm", 0.0, 20, 20.0), with(stage("peak", 2.0, 0, 0.0), json!({ "metrics": peak }))],
        "assertions": [with(assertion("ttft.p99 < 400ms", "fail", 612.0), missed)],
        "problems": [{ "verdict": "fail", "message": "12 of 320 requests failed", "help": "allow some with `assert error_rate < 5%`" }],
        "error_messages": [
            { "kind": "http_5xx", "message": "503: the queue is full", "count": 11 },
            { "kind": "timeout", "message": "no reply in 10s", "count": 1 },
        ],
        "timelines": [{ "target": "sim", "start_s": 0.0, "bin_s": 1.0, "bins": bins }],
        "distributions": [{ "of": "sim", "metric": "ttft", "points": [[50.0, 153.0], [90.0, 306.0], [99.0, 612.0]] }],
    });
    with(scenario("spike", "fail", peak), fields)
}

fn search() -> Value {
    let probe = |load: f64, reasons: &[&str]| {
        let outcome = if reasons.is_empty() { "good" } else { "bad" };
        json!({
            "target": "sim", "stage": "limit", "load": load, "outcome": outcome, "reasons": reasons, "client_limited": false,
            "start_s": 0.0, "end_s": 2.0, "metrics": metrics(load as u64 * 30, load * load / 20.0),
        })
    };
    let probes = [probe(20.0, &[]), probe(42.0, &["the backlog kept growing"]), probe(40.0, &[])];
    let found = json!({ "capacity": 40.0, "search": { "knob": "rate", "lowest_bad": 42.0, "lower_bound": false, "probes": probes } });
    with(
        scenario("capacity", "pass", Metrics::default()),
        json!({ "stages": [with(stage("limit", 0.0, 3060, 50.0), found)] }),
    )
}

fn two_targets() -> Value {
    let on = |target: &str, ttft| with(stage("main", 0.0, 90, ttft), json!({ "target": target }));
    let undecided = json!({ "target": "b", "count": 90, "detail": "measured 390ms over 90 requests; about 900 more would decide it" });
    let fields = json!({
        "simulated": false,
        "stages": [on("a", 100.0), on("b", 130.0)],
        "targets": [{ "name": "a", "metrics": metrics(90, 100.0) }, { "name": "b", "metrics": metrics(90, 130.0) }],
        "assertions": [with(assertion("ttft.p95 < 400ms", "inconclusive", 390.0), undecided)],
    });
    with(scenario("a against b", "inconclusive", metrics(180, 115.0)), fields)
}

fn scenario(name: &str, verdict: &str, metrics: Metrics) -> Value {
    json!({
        "name": name, "file": "scenarios/chat.bench", "line": 3, "case": {}, "verdict": verdict, "simulated": true,
        "partial": false, "elapsed_s": 31.2, "problems": [], "warnings": [], "metrics": metrics, "stages": [],
        "assertions": [], "targets": [], "models": [], "datasets": [], "turns": [], "error_messages": [],
        "timelines": [], "distributions": [],
    })
}

fn stage(name: &str, start_s: f64, requests: u64, ttft: f64) -> Value {
    json!({
        "name": name, "target": "sim", "warmup": false, "start_s": start_s, "end_s": start_s + 2.0,
        "metrics": metrics(requests, ttft), "server": {},
    })
}

fn assertion(text: &str, verdict: &str, measured: f64) -> Value {
    let lines = format!("  assert {text}");
    json!({
        "text": text, "line": 14, "verdict": verdict, "skipped": false, "measured": measured, "limit": 400.0,
        "unit": "ms", "count": 4810, "detail": format!("measured {measured}ms over 4,810 requests"), "warnings": [],
        "source": { "file": "scenarios/chat.bench", "line": 14, "start": 2, "end": lines.len(), "lines": lines },
    })
}

fn metrics(requests: u64, ttft: f64) -> Metrics {
    let summary = |median: f64| {
        let [p90, p95, p99, max] = [2.0, 3.0, 4.0, 5.0].map(|times| times * median);
        let (count, sum) = (requests, requests as f64 * median);
        Some(Summary {
            count,
            sum,
            mean: median,
            sd: median / 2.0,
            min: median / 4.0,
            p5: None,
            median,
            p90,
            p95,
            p99,
            max,
        })
    };
    Metrics {
        requests,
        error_rate: Some(0.0),
        offered_rate: Some(requests as f64 / 25.0),
        throughput: Some(requests as f64 / 32.0),
        output_throughput: Some(requests as f64 * 4.0),
        ttft_ms: summary(ttft),
        tpot_ms: summary(6.25),
        latency_ms: summary(ttft + 800.0),
        lag_ms: summary(0.0625),
        ..Metrics::default()
    }
}

fn with(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}
