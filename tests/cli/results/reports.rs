//! The reports of real runs, and `benchrun report`.

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Project, repository};

const CONFIG: &str = r#"
default_target = "a"

[target.a]
backend = "sim"
api_key = "key-that-stays-hidden"

[target.b]
backend = "sim"
fail_share = 0.5
"#;

const SCENARIOS: &str = r#"
dataset short = synthetic { input_tokens = 32; output_tokens = 4 }

scenario "steady" {
  dataset short
  stage warm { rate = 50; requests = 3; warmup = true }
  stage main { rate = 50; requests = 20; arrival = even }
  assert ttft.median < 1m
}

scenario "pair" {
  targets = [a, b]
  dataset short
  stage main { concurrency = 4; requests = 20 }
  assert latency.max < 1us
}

scenario "sweep" {
  matrix { users = [1, 4] }
  dataset short
  stage main { concurrency = users; requests = 8 }
}

scenario "limit" {
  dataset short
  search users { concurrency = 1..2; duration = 300ms; require ttft.median < 1m }
}
"#;

/// The run takes seconds, so it is made once and each test gets a copy of its folder.
fn saved_run() -> Project {
    static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
        let project = Project::new().file("benchrun.toml", CONFIG).file("all.bench", SCENARIOS);
        project.run("all.bench --out run --label commit=4f2a9c1").exits(1);
        let files = std::fs::read_dir(project.path("run")).unwrap().map(Result::unwrap);
        files.map(|file| (format!("run/{}", file.file_name().display()), std::fs::read(file.path()).unwrap())).collect()
    });
    FILES.iter().fold(Project::new(), |project, (name, contents)| project.file(name, contents))
}

#[test]
fn real_results_fit_the_published_schema() {
    let schema = std::fs::read_to_string(repository().join("docs/results.schema.json")).unwrap();
    let validator = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
    validator.validate(&saved_run().json("run/results.json")).unwrap();
}

#[test]
fn a_saved_run_gives_the_reports_that_the_run_wrote() {
    let project = saved_run();
    for (format, file) in [("junit", "junit.xml"), ("markdown", "summary.md"), ("html", "report.html")] {
        let again = project.run(&format!("report run --format {format}")).exits(0).stdout;
        assert!(again == project.read(&format!("run/{file}")), "{file} differs");
    }
}

#[test]
fn the_page_has_its_charts_and_settings_and_no_key() {
    let page = saved_run().read("run/report.html");
    let parts = [
        "Requests a second",
        "Requests in flight",
        "Errors a second",
        "p50 limit 1m",
        "Distributions",
        "sweep <small>a point for each case",
        "Search users",
        "Side by side",
        "<dt>arrival</dt><dd>even</dd>",
        "<dt>input_tokens</dt><dd>32</dd>",
        "<dt>api_key</dt><dd>***</dd>",
    ];
    for part in parts {
        assert!(page.contains(part), "no `{part}`");
    }
    assert!(!page.contains("stays-hidden"));
}

#[test]
fn text_has_colour_only_on_a_terminal_that_wants_it() {
    let project = saved_run();
    assert!(project.run("report run --color always").exits(0).stdout.contains('\x1b'));
    project.run("report run/results.json --color always --out report.txt").exits(0);
    assert_eq!(project.read("report.txt"), project.run("report run").says("result: FAIL").says("(simulated)").stdout);
}

#[test]
fn one_scenario_or_matrix_can_be_chosen_and_the_rest_count_as_skipped() {
    let project = saved_run();
    project.run("report run --scenario pair").exits(0).says("result: FAIL. 0 passed; 1 failed; 4 skipped");
    let table = project.run("report run --scenario sweep --format csv").exits(0).stdout;
    assert!(
        table.lines().count() == 5 && table.lines().skip(1).all(|line| line.starts_with("sweep [users=")),
        "{table}"
    );
}

#[test]
fn other_tools_formats_leave_out_warm_ups_and_agree_with_the_results() {
    let project = saved_run();
    let tokens = project.json("run/results.json")["scenarios"][0]["metrics"]["output_tokens"]["sum"].as_f64();
    let vllm = project.run("report run --format vllm --scenario steady").exits(0).json();
    assert_eq!(
        [&vllm["completed"], &vllm["request_rate"], &vllm["total_output_tokens"]].map(Value::as_f64),
        [Some(20.0), Some(50.0), tokens]
    );
    assert!(
        vllm["simulated"] == true && vllm["commit"] == "4f2a9c1" && vllm["mean_itl_ms"].as_f64() > Some(0.0),
        "{vllm}"
    );
    let profile = project.run("report run --format latency-profile --scenario steady").exits(0).json();
    assert_eq!(profile["metrics"]["total_output_token"].as_f64(), tokens);
    project.run("report run --format latency-profile --scenario steady --stage warm --text").says("requests: 3/3");

    let pair = project.run("report run --format vllm --scenario pair --target b").exits(0).json();
    assert!(
        pair["request_rate"] == "inf" && pair["max_concurrency"] == 4 && pair["failed"].as_u64() > Some(0),
        "{pair}"
    );
}

#[test]
fn a_bad_choice_is_refused_with_what_would_fit() {
    let project = saved_run();
    let refusals = [
        ("nowhere", "no run at `nowhere`"),
        ("run --scenario stedy", "no scenario `stedy`; it has `steady`, `pair`"),
        ("run --format vllm", "choose with `--scenario`"),
        ("run --format vllm --scenario pair", "choose one of `a`, `b` with `--target`"),
        ("run --format vllm --scenario limit", "cannot hold a search"),
        ("run --format latency-profile --scenario steady --model x", "no request went to the model `x`"),
        ("run --format csv --stage main", "`--stage` applies only to"),
        ("run --format vllm --model x", "`--model` applies only to"),
    ];
    for (arguments, message) in refusals {
        project.run(&format!("report {arguments}")).exits(2).says(message);
    }
    project.run("report run --out nowhere/report.txt").exits(3).says("cannot write `nowhere/report.txt`");
    project.write("run/results.json", "{\"format\": 1, ");
    project.run("report run").exits(2).says("is cut short");
}

#[test]
fn github_actions_gets_an_annotation_at_the_failing_line() {
    let project = Project::new().file("benchrun.toml", CONFIG).file("all.bench", SCENARIOS);
    let output = project.command("all.bench --filter pair").env("GITHUB_ACTIONS", "true").output().unwrap();
    crate::support::Finished::from(output)
        .exits(1)
        .says("\n::error file=all.bench,line=15,title=fail%3A pair (simulated)::");
}
