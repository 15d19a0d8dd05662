//! A target's `max_rate` and `max_requests` hold for every kind of load.

use std::time::Duration;

use serde_json::Value;

use crate::mock::Mock;
use crate::support::Project;

fn with_dataset(scenario: String, dataset: &str) -> String {
    scenario.replace("dataset synthetic { input_tokens = 8; output_tokens = 3 }", dataset)
}

fn trace(requests: u32) -> String {
    let row = |index| format!("{{\"timestamp\": {}, \"input_length\": 8, \"output_length\": 3}}\n", 1_000 * index);
    (0..requests).map(row).collect()
}

/// The limit is checked against the records' send times, which a busy server cannot bunch together. A request is
/// sent just after it is permitted, and a busy client may stretch that, so a second counts as 750 ms.
#[track_caller]
fn assert_rate_held(project: &Project, max_rate: usize) {
    let records = project.json_lines("out/requests.jsonl");
    let mut sent: Vec<_> = records.iter().filter_map(|record| record["sent_ms"].as_f64()).collect();
    sent.sort_by(f64::total_cmp);
    assert!(sent.len() > max_rate && sent.windows(max_rate + 1).all(|run| run[max_rate] - run[0] > 750.0), "{sent:?}");
}

/// Runs `a.bench`, and expects a guard to make it inconclusive.
#[track_caller]
fn run_held_back(project: &Project, guard: &str) -> Value {
    project.run("a.bench --out out").exits(4).says(guard);
    project.json("out/results.json")["scenarios"].take()
}

#[test]
fn max_rate_holds_for_a_replay_and_the_server_is_not_blamed() {
    let server = Mock::answering_after(0);
    let scenario = server.scenario("max_rate = 2", "stage s { replay = 50 }\nassert throughput > 40");
    let source = with_dataset(scenario, r#"dataset trace { path = "trace.jsonl" }"#);
    let project = Project::new().file("a.bench", source).file("trace.jsonl", trace(100));
    let scenarios = run_held_back(&project, "max_rate");
    assert_rate_held(&project, 2);
    assert_eq!(scenarios[0]["metrics"]["errors"], 0);
}

#[test]
fn max_requests_holds_for_a_replay() {
    let server = Mock::answering_after(0);
    let scenario = server.scenario("max_requests = 5", "stage s { replay = 50 }");
    let source = with_dataset(scenario, r#"dataset trace { path = "trace.jsonl" }"#);
    run_held_back(&Project::new().file("a.bench", source).file("trace.jsonl", trace(100)), "max_requests");
    assert_eq!(server.posts().len(), 5);
}

#[test]
fn max_rate_holds_for_later_turns_and_their_wait_is_in_no_latency() {
    let server = Mock::answering_after(0);
    let scenario = server.scenario("max_rate = 0.5", "stage s { concurrency = 1; requests = 1 }");
    let source = with_dataset(scenario, "dataset synthetic { input_tokens = 8; output_tokens = 3; turns = 2 }");
    let project = Project::new().file("a.bench", source);
    run_held_back(&project, "max_rate");
    let records = project.json_lines("out/requests.jsonl");
    assert!(records[1]["due_ms"].as_f64().unwrap() >= 2_000.0 && records[1]["error"].is_null(), "{}", records[1]);
}

#[test]
fn a_search_that_max_rate_holds_back_stops_and_finds_no_capacity() {
    let server = Mock::answering_after(0);
    let search = "search s { concurrency = 1..64; duration = 2s; require throughput > 10 }";
    let project = Project::new().file("a.bench", server.scenario("max_rate = 3", search));
    let scenarios = run_held_back(&project, "max_rate");
    assert_rate_held(&project, 3);
    let probes = scenarios[0]["stages"].to_string();
    assert!(probes.contains("held its load back") && !probes.contains(r#""bad""#), "{probes}");
}

#[test]
fn the_guards_count_over_all_the_scenarios_of_a_run() {
    let server = Mock::answering_after(0);
    let burst = server.scenario("max_rate = 2; max_requests = 5", "stage s { rate = inf; requests = 2 }");
    let named = |scenario: &str, name: &str| scenario.replace("\"load\"", &format!("{name:?}"));
    let planned = ["a", "b", "c"].map(|name| named(&burst, name)).concat();
    Project::new().file("a.bench", planned).run("a.bench").exits(2).says("earlier scenarios plan 4");
    // Only the run can tell how many requests a closed loop sends.
    let closed_loop = burst.replace("rate = inf; requests = 2", "concurrency = 1; duration = 1h");
    let source = [named(&burst, "a"), named(&burst, "b"), named(&closed_loop, "c")].concat();
    let scenarios = run_held_back(&Project::new().file("a.bench", source), "max_requests");
    assert_eq!([0, 1, 2].map(|index| scenarios[index]["verdict"].clone()), ["pass", "pass", "inconclusive"]);
    let posts = server.posts();
    assert_eq!(posts.len(), 5);
    assert!(posts[4].at - posts[0].at > Duration::from_millis(1_200));
}

#[test]
fn random_arrivals_at_max_rate_are_all_sent() {
    let server = Mock::answering_after(0);
    let source = server.scenario("max_rate = 20", "stage s { rate = 20; requests = 40 }");
    let project = Project::new().file("a.bench", source);
    project.run("a.bench --out out");
    // A client that stalls is rightly kept from catching up in a burst.
    let result = project.json("out/results.json");
    let has_stalled = result["scenarios"][0]["metrics"]["lag_ms"]["max"].as_f64().unwrap() > 100.0;
    assert!(
        has_stalled || (server.posts().len() == 40 && !result.to_string().contains("`max_rate` held")),
        "{result:#}"
    );
}
