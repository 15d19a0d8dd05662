//! `benchrun plan`: golden plans, and their agreement with what a run sends.

use serde_json::{Value, json};

use super::scenario;
use crate::mock::Mock;
use crate::support::{Finished, Project, repository};

fn in_golden_folder(arguments: &str) -> Finished {
    let output = Project::new().command(arguments).current_dir(repository().join("golden/plans")).output();
    Finished::from(output.unwrap()).exits(0)
}

fn stages(body: &str) -> Vec<Value> {
    let source = format!("scenario \"a\" {{\n target {{ backend = \"sim\" }}\n dataset synthetic {{}}\n{body}\n}}");
    let plan = Project::new().file("a.bench", source).run("plan a.bench --json").exits(0).json();
    plan["scenarios"][0]["stages"].as_array().unwrap().clone()
}

fn column(stages: &[Value], name: &str) -> Value {
    stages.iter().map(|stage| stage[name].clone()).collect()
}

#[test]
fn plans_match_their_golden_files() {
    insta::with_settings!({
        snapshot_path => repository().join("golden/plans"),
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, {
        for (name, arguments) in [
            ("loads", "loads.bench"),
            ("datasets", "datasets.bench"),
            ("request", "request.bench --first-request"),
            ("request_json", "request.bench --first-request --json"),
        ] {
            let finished = in_golden_folder(&format!("plan {arguments}"));
            insta::assert_snapshot!(name, finished.stderr + &finished.stdout);
        }
    });
}

#[test]
fn even_arrivals_are_counted_from_the_area_under_the_curve() {
    let stages = stages(
        "stage a { rate = 1+(t/30); duration = 120s; arrival = even }
         stage b { rate = min(40, 20+20*floor(t/300)); duration = 600s; arrival = even }",
    );
    assert_eq!(column(&stages, "requests"), json!([360, 18_000]));
    assert_eq!(column(&stages, "duration_s"), json!([120.0, 600.0]));
    assert_eq!(column(&stages, "input_tokens"), json!([360 * 128, 18_000 * 128]));
}

#[test]
fn the_scenarios_cap_runs_across_stages() {
    let even = |name| format!("stage {name} {{ rate = 10; duration = 6s; arrival = even }}\n");
    let capped = stages(&format!("requests = 100\n{}{}{}", even("a"), even("b"), even("c")));
    assert_eq!(column(&capped, "requests"), json!([60, 40, 0]));
    assert_eq!(column(&capped, "duration_s"), json!([6.0, 4.0, 0.0]));

    let closed = "stage a { concurrency = 2; duration = 1s; requests = 30 }";
    let uncertain = stages(&format!("requests = 100\n{closed}\n{}{}", even("b"), even("c")));
    assert_eq!(column(&uncertain, "requests"), json!([null, 60, null]));
    assert_eq!(column(&uncertain, "requests_at_most"), json!([30, null, 40]));
}

#[test]
fn a_billion_requests_are_estimated_and_marked() {
    let stages = stages("stage a { rate = 100_000; duration = 10_000s }");
    assert_eq!(stages[0]["requests"], 1_000_000_000);
    assert_eq!(stages[0]["estimated"], json!(["requests", "tokens"]));
}

#[test]
fn a_run_sends_what_its_plan_says() {
    let source = r#"
        dataset made = synthetic { input_tokens = lognormal(20, 0.5); output_tokens = uniform(1, 4); turns = uniform(1, 3) }
        dataset recorded = trace { path = "trace.csv" }
        scenario "a" {
          target { backend = "sim" }
          seed = 5
          dataset mix { made = 2; recorded = 1 }
          stage random { rate = 100; duration = 300ms }
          stage closed { concurrency = 3; requests = 7 }
          stage replayed { dataset recorded; replay = 10; duration = 250ms }
        }"#;
    let trace = "Timestamp,Request tokens,Response tokens\n0,11,2\n1,23,3\n2,37,4\n3,41,5\n";
    let project = Project::new().file("a.bench", source).file("trace.csv", trace);
    let plan = project.run("plan a.bench --json").exits(0).json();
    project.run("a.bench --out out");
    let records = project.json_lines("out/requests.jsonl");
    for stage in plan["scenarios"][0]["stages"].as_array().unwrap() {
        let sent = || records.iter().filter(|record| record["stage"] == stage["name"]);
        let sum = |name: &str| sent().map(|record| record[name].as_u64().unwrap()).sum::<u64>();
        let planned = json!([stage["turns"], stage["input_tokens"], stage["output_tokens"]]);
        assert_eq!(json!([sent().count(), sum("input_tokens"), sum("output_tokens")]), planned, "{}", stage["name"]);
    }
}

#[test]
fn the_first_request_is_the_one_that_a_run_sends() {
    let server = Mock::answering_after(0);
    let dataset = "synthetic { input_tokens = uniform(5, 50); output_tokens = 3; images = 1; image_size = \"8x8\"; salt = false }";
    let project = Project::new().file("a.bench", scenario(&server, dataset, "concurrency = 1; requests = 1"));
    let plan = project.run("plan a.bench --json --first-request --model m").exits(0).json();
    assert_eq!(server.connections(), 0);
    project.run("a.bench --model m").exits(0);
    let shown = &plan["scenarios"][0]["targets"][0]["first_request"];
    assert_eq!(shown["body"], server.posts()[0].body);
    assert_eq!(shown["url"], format!("{}/v1/chat/completions", server.url));
}

#[test]
fn the_example_workloads_plan_without_a_warning() {
    let finished = in_golden_folder("plan ../../scenarios/workloads --json");
    assert_eq!(finished.stderr, "");
    let warnings = column(finished.json()["scenarios"].as_array().unwrap(), "warnings");
    assert!(warnings.as_array().is_some_and(|all| all.len() > 12 && all.iter().all(|it| *it == json!([]))));
}
