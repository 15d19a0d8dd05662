//! Other tools' result files under `judge`, `--baseline` and `compare`.

use crate::support::{Finished, Project, repository};

const STEADY: &str = "stage steady { rate = 10; requests = 200 }";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository().join(format!("golden/foreign/{name}.json"))).unwrap()
}

fn project(body: &str) -> Project {
    let project = Project::new().file("s.bench", format!("scenario \"s\" {{\n{body}\n}}"));
    ["vllm", "aiperf", "genai_perf", "llmperf"].into_iter().fold(project, |it, name| it.file(name, fixture(name)))
}

/// With its lines unwrapped, so that a message can be looked for whole.
fn run(project: &Project, arguments: &str) -> Finished {
    let finished = project.run(arguments);
    Finished { stdout: finished.stdout.split_whitespace().collect::<Vec<_>>().join(" "), ..finished }
}

fn judge(assertions: &str, results: &str) -> Finished {
    run(&project(&format!("{STEADY}\n{assertions}")), &format!("judge s.bench --results {results}"))
}

#[test]
fn each_tools_figures_decide_an_assertion() {
    for (tool, load) in [("vllm", "rate = 10"), ("aiperf", "rate = 10"), ("llmperf", "concurrency = 5")] {
        let judged = |assertion: &str| {
            let project = project(&format!("stage steady {{ {load}; requests = 200 }}\nassert {assertion}"));
            run(&project, &format!("judge s.bench --results {tool}"))
        };
        judged("ttft.p99 < 201ms and throughput >= 8").exits(0);
        judged("ttft.p99 < 199ms").exits(1).says("measured 200ms");
    }
}

#[test]
fn a_file_that_does_not_count_failures_can_fail_but_not_pass() {
    for assertion in ["ttft.p99 < 201ms", "error_rate < 1%"] {
        judge(&format!("assert {assertion}"), "genai_perf").exits(4).says("does not count failed requests");
    }
    judge("assert ttft.p99 < 199ms", "genai_perf").exits(1).says("measured 200ms");
}

#[test]
fn a_file_gives_no_pass_for_what_it_did_not_measure() {
    let with = |key: &str, value: u32, lines: &str| {
        // The last of two equal keys counts.
        let results = format!("{}, \"{key}\": {value}}}", fixture("vllm").trim_end().trim_end_matches('}'));
        run(&project(&format!("{STEADY}\n{lines}")).file("r", results), "judge s.bench --results r")
    };
    with("num_prompts", 1000, "assert error_rate < 1%").exits(1).says("measured 80%");
    with("median_ttft_ms", 0, "assert ttft.mean < 1s").exits(4).says("timed some requests as 0");
    with("max_concurrency", 1, "assert ttft.mean < 1s").exits(4).says("leaves out the wait");
    with("multi_turn_concurrency", 64, "").exits(4).says("ran with `concurrency = 64`");
    judge("dataset synthetic { input_tokens = 8000; output_tokens = 50 }", "vllm").exits(4).says("truncated");
    judge("abort if ttft.median > 50ms", "vllm").exits(1).says("would have been aborted");
}

#[test]
fn a_figure_that_the_file_lacks_fails_with_the_reason() {
    for (assertion, tool, reason) in [
        ("ttft.p95 < 1h", "vllm", "has only mean, median, sd, p99, p99.9"),
        ("not (latency_per_token.p99 > 1h)", "vllm", "has no `latency_per_token`"),
        ("attainment(ttft < 1h) > 1%", "aiperf", "needs each request"),
        ("every 10s: ttft.p99 < 1h", "vllm", "no windows"),
        ("recovery(ttft.p99 < 1h, 5s) < 1h", "vllm", "no windows"),
        ("stage(\"more\").ttft.p99 < 1h\nstage more { rate = 1; requests = 1 }", "vllm", "no stages"),
    ] {
        judge(&format!("assert {assertion}"), tool).exits(1).says(reason);
    }
    judge("assert stage(\"steady\").ttft.p99 < 1h", "vllm").exits(0);
}

#[test]
fn failed_requests_fail_the_scenario_unless_they_are_bounded() {
    let with = |counts: &str, assertion: &str| {
        let results = fixture("vllm").replace(r#""completed": 200, "failed": 0"#, counts);
        run(&project(&format!("{STEADY}\n{assertion}")).file("r", results), "judge s.bench --results r")
    };
    with(r#""completed": 198, "failed": 2"#, "").exits(1).says("2 of 200 requests failed");
    with(r#""completed": 198, "failed": 2"#, "assert error_rate <= 1%").exits(0);
    with(r#""completed": 0, "failed": 200"#, "assert errors <= 200").exits(1).says("no request succeeded");
}

#[test]
fn a_summary_decides_nothing_at_a_confidence() {
    for assertion in [
        "ttft.p99 < 1h",
        "ttft.p99 < 1ms",
        "ttft.median <= 2 * baseline.ttft.median",
        "ttft.median <= 0.5 * baseline.ttft.median",
    ] {
        judge(&format!("confidence = 95%\nassert {assertion}"), "vllm --baseline aiperf").exits(4).says("no interval");
    }
}

#[test]
fn a_cancelled_run_cannot_pass() {
    let cancelled = fixture("aiperf").replace(r#""was_cancelled": false"#, r#""was_cancelled": true"#);
    run(&project(STEADY).file("r", cancelled), "judge s.bench --results r").exits(4).says("interrupted");
}

#[test]
fn a_file_stands_for_one_load_of_one_scenario() {
    judge("matrix { users = [1, 8] }", "vllm").exits(2).says("--filter");
    judge("search limit { rate = 1..9; duration = 9s; require ttft.p99 < 1s }", "vllm").exits(3);
    judge("", "llmperf").exits(4).says("ran with `concurrency = 5`, and the scenario has `rate = 10`");
    judge("", "s.bench").exits(2).says("is not whole JSON");
}

#[test]
fn a_file_is_a_baseline_only_for_the_same_load() {
    judge("assert ttft.p99 <= 1.1 * baseline.ttft.p99", "vllm --baseline aiperf").exits(0);
    judge("assert ttft.p99 <= 0.9 * baseline.ttft.p99", "vllm --baseline aiperf").exits(1);
    judge("assert ttft.p99 <= 1.1 * baseline.ttft.p99", "vllm --baseline llmperf").exits(3).says("another workload");
    judge("assert ttft.p99 <= 1.1 * baseline.ttft.p99", "llmperf --baseline vllm").exits(3).says("another workload");
    let longer = project(&format!("{STEADY}\nassert ttft.p99 <= baseline.ttft.p99"))
        .file("r", fixture("vllm").replace("20000", "90000"));
    run(&longer, "judge s.bench --results vllm --baseline r").exits(3).says("prompts of 450 tokens, and not 100");
    let simulated = "target { backend = \"sim\" }\ndataset synthetic { output_tokens = 2 }\n\
                     stage steady { rate = 10; requests = 1 }\nassert ttft.p99 < 99 * baseline.ttft.p99";
    run(&project(simulated), "s.bench --baseline vllm --allow-missing-baseline").exits(3).says("of a real server");
}

#[test]
fn files_and_runs_are_compared_side_by_side() {
    let project = project(STEADY).file("slower", fixture("aiperf").replace("\"p50\": 100.0", "\"p50\": 150.0"));
    let comparison = project.run("compare vllm slower --format json").exits(0).json();
    let row = &comparison["scenarios"][0]["sections"][0]["metrics"][0];
    assert_eq!((&row["metric"], &row["changes"][0]["change"]), (&"ttft.median".into(), &0.5.into()));
    project.run("compare vllm llmperf").exits(4).says("another workload");
    project
        .run("bench serve --backend sim --num-prompts 2 --output-len 2 --out run --save-result --result-filename r")
        .exits(0);
    project.run("compare run r").exits(0).says("ttft.median");
}

#[test]
fn a_judged_file_leaves_reports() {
    let project = project(&format!("{STEADY}\nassert ttft.p99 < 199ms"));
    project.run("judge s.bench --results aiperf --out judged").exits(1);
    assert_eq!(project.json("judged/results.json")["scenarios"][0]["metrics"]["ttft_ms"]["p95"], 170.0);
    assert!(project.read("judged/junit.xml").contains("<failure"));
}
