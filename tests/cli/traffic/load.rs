//! What the engine sends and when, and how it times what comes back. Delays are checked from below only.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use serde_json::{Value, json};

use crate::mock::{Mock, pause};
use crate::support::Project;

/// Runs it, and gives its records in the order in which they were due, and its result.
fn run(source: &str, flags: &str, codes: &[i32]) -> (Vec<Value>, Value) {
    let project = Project::new().file("a.bench", source);
    let finished = project.run(&format!("a.bench --out out {flags}"));
    assert!(codes.contains(&finished.code.unwrap()), "{finished:#?}");
    let mut records = project.json_lines("out/requests.jsonl");
    records.sort_by(|a, b| ms(a, "due").total_cmp(&ms(b, "due")));
    (records, project.json("out/results.json")["scenarios"][0].clone())
}

/// A busy machine may make the client late, which is inconclusive and no fault.
fn run_well(source: &str) -> (Vec<Value>, Value) {
    run(source, "", &[0, 4])
}

fn ms(record: &Value, instant: &str) -> f64 {
    record[format!("{instant}_ms")].as_f64().unwrap()
}

fn due_times(records: &[Value]) -> Vec<f64> {
    records.iter().map(|record| ms(record, "due")).collect()
}

fn prompts(server: &Mock) -> Vec<String> {
    server.posts().iter().map(|post| post.body["messages"][0]["content"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn even_arrivals_are_due_on_the_grid_and_never_sent_early() {
    let server = Mock::answering_after(0);
    let (records, _) = run_well(&server.scenario("", "stage s { rate = 50; requests = 10; arrival = even }"));
    assert_eq!(due_times(&records), (0..10).map(|index| f64::from(index) * 20.0).collect::<Vec<_>>());
    assert!(records.iter().all(|record| ms(record, "sent") >= ms(record, "due")));
    assert_eq!(server.posts().len(), 10);
}

#[test]
fn a_seed_fixes_the_arrivals_whatever_the_threads() {
    let source = Mock::answering_after(0).scenario("", "stage s { rate = 200; requests = 30 }");
    let due = |flags| due_times(&run(&source, flags, &[0, 4]).0);
    assert_eq!(due("--threads 1"), due("--threads 3"));
    assert_ne!(due("--threads 1"), due("--seed 1"));
}

#[test]
fn prompts_differ_from_run_to_run_unless_the_salt_is_pinned() {
    let sent = |flags| {
        let server = Mock::answering_after(0);
        run(&server.scenario("", "stage s { concurrency = 1; requests = 3 }"), flags, &[0, 4]);
        prompts(&server)
    };
    assert_eq!(sent("--salt 7"), sent("--salt 7"));
    assert_ne!(sent(""), sent(""));
}

#[test]
fn a_stage_starts_while_the_last_one_is_still_in_flight() {
    // No reply begins until a request of each stage has arrived.
    let both = Arc::new(Barrier::new(2));
    let server = Mock::new(move |_, wire| {
        both.wait();
        wire.reply(3)
    });
    let stage = |name| format!("stage {name} {{ rate = 5; requests = 1; arrival = even }}\n");
    let (records, result) = run_well(&server.scenario("timeout = 20s", &(stage("a") + &stage("b"))));
    assert_eq!((&records[0]["stage"], &records[1]["stage"]), (&json!("a"), &json!("b")));
    assert!(ms(&records[1], "due") >= 200.0);
    assert_eq!(result["metrics"]["errors"], 0);
}

#[test]
fn a_pause_waits_for_the_replies_and_then_its_length() {
    let body = "pause = 200ms\nstage a { rate = inf; requests = 1 }\nstage b { rate = inf; requests = 1 }";
    let (records, _) = run_well(&Mock::answering_after(150).scenario("", body));
    assert!(ms(&records[1], "due") >= ms(&records[0], "done") + 200.0);
}

#[test]
fn the_wait_for_a_slot_counts_in_latency_and_not_in_lag() {
    let server = Mock::answering_after(100);
    let (records, result) = run_well(&server.scenario("", "stage s { rate = inf; requests = 4; max_in_flight = 1 }"));
    assert_eq!(due_times(&records), [0.0; 4]);
    assert!(server.posts().windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_millis(100)));
    let most = |metric: &str| result["metrics"][metric]["max"].as_f64().unwrap();
    assert!(most("latency_ms") >= 400.0 && most("slot_wait_ms") >= 300.0);
    assert!(most("lag_ms") <= most("latency_ms") - 400.0);
}

#[test]
fn a_closed_loop_has_no_hidden_cap_and_reuses_its_connections() {
    let all = Arc::new(Barrier::new(100));
    let server = Mock::new(move |_, wire| {
        all.wait();
        wire.reply(3)
    });
    let (records, result) =
        run_well(&server.scenario("timeout = 30s", "stage s { concurrency = 100; requests = 500 }"));
    assert_eq!((records.len(), &result["metrics"]["errors"]), (500, &json!(0)));
    assert!(server.connections() < 400, "{} connections", server.connections());
    let in_flight_at =
        |at: f64| records.iter().filter(|record| ms(record, "sent") <= at && at < ms(record, "done")).count();
    assert_eq!(records.iter().map(|record| in_flight_at(ms(record, "sent"))).max(), Some(100));
}

#[test]
fn a_crowd_of_streams_loses_no_token_whatever_the_threads() {
    let in_step = Barrier::new(100);
    let server = Mock::new(move |_, wire| {
        wire.begin()?;
        for _ in 0..20 {
            in_step.wait();
            wire.token()?;
            pause(3);
        }
        wire.end(20)
    });
    for flags in ["--threads 1", "--threads 3"] {
        let (records, result) = run(&server.scenario("", "stage s { rate = inf; requests = 100 }"), flags, &[0, 4]);
        let (metrics, gaps) = (&result["metrics"], &result["metrics"]["itl_ms"]);
        assert_eq!((&metrics["errors"], &gaps["count"]), (&json!(0), &json!(1900)));
        let streaming: f64 = records.iter().map(|record| ms(record, "last_token") - ms(record, "first_token")).sum();
        assert!((gaps["sum"].as_f64().unwrap() - streaming).abs() < 0.001);
        assert!(records.iter().all(|record| ms(record, "first_token") > ms(record, "sent")));
    }
}

#[test]
fn the_scenario_caps_the_requests_of_all_stages() {
    let body = "requests = 5\nstage a { rate = inf; requests = 3 }\nstage b { concurrency = 1; duration = 1h }";
    let (records, _) = run_well(&Mock::answering_after(0).scenario("", body));
    assert_eq!(records.iter().map(|record| record["stage"].as_str().unwrap()).collect::<String>(), "aaabb");
}

#[test]
fn a_closed_loop_stops_at_max_requests_and_does_not_pass() {
    let server = Mock::answering_after(0);
    let (_, result) = run(&server.scenario("max_requests = 7", "stage s { concurrency = 2; duration = 1h }"), "", &[4]);
    assert_eq!(server.posts().len(), 7);
    assert!(result["problems"].to_string().contains("max_requests"));
}

#[test]
fn only_output_is_timed() {
    let server = Mock::new(|_, wire| {
        wire.begin()?;
        wire.delta(json!({ "role": "assistant", "content": "" }))?;
        wire.chunk(": ping\n\n")?;
        pause(150);
        wire.delta(json!({ "reasoning": "hm" }))?;
        pause(150);
        wire.token()?;
        wire.token()?;
        pause(600);
        wire.end(3)
    });
    let (records, result) = run_well(&server.scenario("", "stage s { rate = inf; requests = 1 }"));
    let [first, answer, last, done] =
        ["first_token", "first_answer", "last_token", "done"].map(|at| ms(&records[0], at));
    assert!(first >= 150.0 && answer >= 300.0 && last < done && done >= 900.0, "{}", records[0]);
    let gaps = &result["metrics"]["itl_ms"];
    assert_eq!(gaps["count"], 2);
    assert!((first + gaps["sum"].as_f64().unwrap() - last).abs() < 1e-6);
}

#[test]
fn a_body_left_open_after_its_last_event_is_a_success() {
    let server = Mock::new(|_, wire| {
        wire.begin()?;
        wire.token()?;
        wire.done(1)?;
        wire.hang()
    });
    let (records, _) = run_well(&server.scenario("", "stage s { rate = inf; requests = 1 }"));
    assert_eq!(records[0]["error"], Value::Null);
}

fn conversation(server: &Mock) -> String {
    server
        .scenario("", "stage s { rate = inf; requests = 1 }")
        .replace("input_tokens = 8", "turns = 3; think_time = 80ms")
}

#[test]
fn a_later_turn_carries_the_real_reply_after_the_think_time() {
    let server = Mock::answering_after(0);
    let (records, _) = run_well(&conversation(&server));
    assert_eq!(records.iter().map(|record| &record["turn"]).collect::<Vec<_>>(), [1, 2, 3]);
    assert!((ms(&records[1], "due") - ms(&records[0], "done") - 80.0).abs() < 1e-6);
    let messages = &server.posts()[2].body["messages"];
    assert_eq!(messages.as_array().unwrap().len(), 5);
    assert_eq!(messages[3], json!({ "role": "assistant", "content": " word word word" }));
}

#[test]
fn turns_after_a_failed_one_are_cancelled() {
    let server = Mock::new(|request, wire| if request.number == 0 { wire.reply(3) } else { wire.whole(500, "{}") });
    let (_, result) = run(&conversation(&server), "", &[1]);
    assert_eq!(result["metrics"]["errors_by_kind"], json!({ "http_5xx": 1, "cancelled": 1 }));
    assert_eq!(server.posts().len(), 2);
}
