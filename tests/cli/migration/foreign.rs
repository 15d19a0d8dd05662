//! Other tools' result files under `judge`, `--baseline` and `compare`.

use crate::support::{Finished, Project, repository};

const STEADY: &str = "stage steady { rate = 10; requests = 200 }";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository().join(format!("golden/foreign/{name}.json"))).unwrap()
}

fn project(body: &str) -> Project {
    let project = Project::new().file("s.bench", format!("scenario \"s\" {{\n{body}\n}}"));
    ["vllm", "aiperf", "genai_perf", "llmperf", "sglang", "guidellm", "inference_perf"]
        .into_iter()
        .fold(project, |it, name| it.file(name, fixture(name)))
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
    for tool in ["vllm", "aiperf", "llmperf", "sglang", "guidellm", "inference_perf"] {
        let load = if tool == "llmperf" { "concurrency = 5" } else { "rate = 10" };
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

/// Judges a fixture in which `from` has become `to`.
fn judge_changed(name: &str, [from, to]: [&str; 2], assertion: &str) -> Finished {
    assert!(fixture(name).contains(from));
    let project = project(&format!("{STEADY}\nassert {assertion}")).file("r", fixture(name).replace(from, to));
    run(&project, "judge s.bench --results r")
}

#[test]
fn sglangs_file_passes_only_if_it_lists_its_requests_or_has_all_that_the_stage_asks_for() {
    let judge_unlisted = |end: &str| {
        let project = project(&format!("stage steady {{ rate = 10; {end} }}\nassert latency.median < 1s"));
        run(&project.file("unlisted", fixture("sglang").replace("errors", "other")), "judge s.bench --results unlisted")
    };
    judge_unlisted("duration = 20s").exits(4).says("`--output-details`");
    judge_unlisted("requests = 200").exits(0);
    judge_unlisted("requests = 250").exits(1).says("50 of 250 requests failed");
    let failed = [r#""errors": ["#, r#""errors": ["refused", "#];
    judge_changed("sglang", failed, "latency.median < 1s").exits(1).says("1 of 201 requests failed: refused");
}

#[test]
fn one_of_several_results_is_chosen_by_its_number() {
    let faster = fixture("sglang").replace(r#""request_rate": 10.0"#, r#""request_rate": 20.0"#);
    let project = project(&format!("{STEADY}\nassert ttft.p99 < 1s")).file("all", faster + &fixture("sglang"));
    let judge = |results: &str| run(&project, &format!("judge s.bench --results '{results}'"));
    judge("all").exits(2).says("#1 with `rate = 20`, #2 with `rate = 10`").says("`all#1`");
    judge("all#1").exits(4).says("ran with `rate = 20`");
    judge("all#2").exits(0);
    judge("all#3").exits(2).says("has no result #3");
    project.write("all#1", fixture("vllm"));
    judge("all#1").exits(0);
}

#[test]
fn a_tools_delay_in_sending_is_added_to_its_timings() {
    let late = [r#""mean": 0.0002, "min": -0.0001, "max": 0.0005"#, r#""mean": 2, "max": 5"#];
    judge_changed("inference_perf", late, "ttft.p99 < 5s").exits(4).says("leaves out the wait");
    judge_changed("inference_perf", late, "ttft.mean < 2s").exits(4);
    judge_changed("inference_perf", late, "ttft.p99 < 5.3s and ttft.mean < 2.2s and tpot.p99 < 21ms").exits(0);
    judge_changed("guidellm", ["0.0002", "2"], "ttft.p99 < 1h").exits(4).says("leaves out the wait");
}

#[test]
fn a_closed_loop_does_not_stand_for_a_burst_that_waits_for_slots() {
    let judged = |load: &str| {
        let project = project(&format!("stage a {{ {load}; requests = 200 }}\nassert ttft.p99 < 1s"));
        run(&project, "judge s.bench --results llmperf")
    };
    judged("concurrency = 5").exits(0);
    judged("rate = inf; max_in_flight = 5").exits(4).says("leaves out the wait");
}

#[test]
fn requests_that_guidellm_cancelled_could_have_ended_in_any_way() {
    let cut = [r#""incomplete": 0, "total": 200"#, r#""incomplete": 5, "total": 205"#];
    judge_changed("guidellm", cut, "ttft.median < 131ms and error_rate < 3%").exits(0);
    for assertion in ["ttft.median < 101ms", "ttft.p99 < 1h", "ttft.mean < 1h", "error_rate < 2%"] {
        judge_changed("guidellm", cut, assertion).exits(4).says("cancelled 5 requests in flight");
    }
    judge_changed("guidellm", cut, "ttft.median < 79ms").exits(1);
    let hung = fixture("guidellm").replace(cut[0], cut[1]).replace(r#""max": 0.0"#, r#""max": 20.0"#);
    run(&project(STEADY).file("r", hung), "judge s.bench --results r").exits(4).says("cancelled 5 requests");
}

#[test]
fn a_run_and_a_file_are_compared_only_on_the_same_clock() {
    let project = project(STEADY);
    // Each reply takes 100 ms or more, so under a cap of 1 the later requests wait.
    let flags = "--backend sim --num-prompts 3 --request-rate 1000 --input-len 8 --output-len 21 --save-result";
    project
        .run(&format!("bench serve {flags} --max-concurrency 1 --out capped --result-filename capped.json"))
        .exits(0);
    project.run(&format!("bench serve {flags} --max-concurrency 9 --out free --result-filename free.json")).exits(0);
    run(&project, "compare capped capped.json").exits(4).says("another clock: it leaves out a wait");
    run(&project, "compare capped free.json").exits(4).says("another clock: the run counts its wait");
    assert!(!run(&project, "compare free free.json").stdout.contains("another clock"));
}
