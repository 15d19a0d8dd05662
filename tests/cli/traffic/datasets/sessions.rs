//! Sessions in a run, and the share of their prompts that the server's cache holds.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::mock::{Mock, eventually};
use crate::support::Project;

fn request(tokens: u32, think_time: f64) -> Value {
    json!({ "in": tokens, "out": 3, "hash_ids": (0..tokens / 64).collect_vec(), "think_time": think_time })
}

fn project(target: &str, requests: &[Value], body: &str) -> Project {
    let scenario =
        format!("scenario \"agents\" {{\ntarget {{ {target} }}\ndataset sessions {{ path = \"traces\" }}\n{body}\n}}");
    Project::new()
        .file("traces/a.json", json!({ "block_size": 64, "requests": requests }).to_string())
        .file("a.bench", scenario)
}

fn turns(project: &Project) -> Vec<Value> {
    project.json_lines("out/requests.jsonl").into_iter().sorted_by_key(|record| record["turn"].as_u64()).collect()
}

#[test]
fn subagents_run_side_by_side_while_their_parent_waits_and_a_failure_ends_nothing() {
    let arrived = AtomicUsize::new(0);
    // Neither subagent is answered until both have come.
    let server = Mock::new(move |request, wire| {
        arrived.fetch_add(1, SeqCst);
        eventually(|| request.number == 0 || arrived.load(SeqCst) >= 3);
        if request.number == 1 { wire.whole(500, "{}") } else { wire.reply(3) }
    });
    let subagent = json!({ "type": "subagent", "requests": [request(64, 0.0)] });
    let requests = [request(64, 0.0), subagent.clone(), subagent, request(128, 0.0), request(192, 0.25)];
    let project = project(&format!("url = \"{}\"", server.url), &requests, "stage s { concurrency = 1; requests = 1 }");
    let planned = project.run("plan a.bench --json").exits(0).json()["scenarios"][0].clone();
    assert_eq!(["turns", "input_tokens", "output_tokens"].map(|name| planned[name].as_u64().unwrap()), [5, 512, 15]);
    project.run("plan a.bench").says("5 requests in 1 session, 2 subagents");
    project.run("a.bench --out out").exits(1).says("http_5xx");
    let turns = turns(&project);
    let [due, done] =
        ["due_ms", "done_ms"].map(|name| turns.iter().map(|turn| turn[name].as_f64().unwrap()).collect_vec());
    assert_eq!([due[1], due[2], due[3]], [done[0], done[0], done[1].max(done[2])]);
    assert!((due[4] - done[3] - 250.0).abs() < 0.01);
}

#[test]
fn a_session_ends_with_its_stage_and_holds_its_user_until_then() {
    let server = Mock::answering_after(0);
    let requests = [request(64, 0.0), request(128, 86_400.0), request(192, 0.0)];
    let project =
        project(&format!("url = \"{}\"", server.url), &requests, "stage s { concurrency = 2; duration = 1s }");
    project.run("a.bench --out out").says("sessions end with their stage, so 4 of their requests were not sent");
    assert_eq!(server.posts().len(), 2);
}

#[test]
fn later_requests_count_against_max_requests() {
    let server = Mock::answering_after(0);
    let (target, requests) =
        (format!("url = \"{}\"; max_requests = 5", server.url), [64, 128, 192].map(|it| request(it, 0.0)));
    project(&target, &requests, "stage s { concurrency = 1; requests = 2 }").run("a.bench").exits(4);
    assert_eq!(server.posts().len(), 3);
}

/// It has cached this share of all that it was sent before, or does not say.
fn caching(share: Option<f64>) -> Mock {
    Mock::new(move |request, wire| {
        let tokens = request.body["messages"][0]["content"].as_str().unwrap().split(' ').count() as f64;
        let details = share.map(|share| json!({ "cached_tokens": ((tokens - 640.0) * share) as u64 }));
        let usage = json!({ "prompt_tokens": tokens as u64, "completion_tokens": 3, "prompt_tokens_details": details });
        wire.begin()?;
        (0..3).try_for_each(|_| wire.token())?;
        wire.chunk(&format!(
            "data: {}\n\ndata: [DONE]\n\n",
            json!({ "choices": [{ "delta": {}, "finish_reason": "length" }], "usage": usage })
        ))?;
        wire.chunk("")
    })
}

#[test]
fn cache_efficiency_counts_only_what_could_have_been_cached() {
    let run = |share, rule: &str| {
        let (server, requests) = (caching(share), [640, 1280, 1920].map(|tokens| request(tokens, 0.0)));
        let body = format!("stage s {{ concurrency = 1; requests = 2 }}\nassert {rule}");
        let project = project(&format!("url = \"{}\"", server.url), &requests, &body);
        (project.run("a.bench --out out"), project)
    };
    let (finished, project) = run(Some(1.0), "cache_efficiency > 95%");
    finished.exits(0);
    let metrics = &project.json("out/results.json")["scenarios"][0]["metrics"];
    assert_eq!([&metrics["cache_efficiency"], &metrics["cache_hit_rate"]], [1.0, 0.5]);
    // A prefix is known to the 16 tokens below its length.
    assert_eq!(
        turns(&project).iter().step_by(2).map(|turn| turn["cacheable_tokens"].as_u64()).collect_vec(),
        [None, Some(624), Some(1264)]
    );
    run(Some(0.5), "cache_efficiency > 60%").0.exits(1);
    run(Some(0.5), "cache_hit_rate == 25%").0.exits(0);
    run(None, "cache_efficiency > 1%").0.exits(1).says("did not report cached tokens");
}

#[test]
fn prompts_that_share_nothing_have_no_cache_efficiency() {
    let server = caching(Some(1.0));
    let project = Project::new().file(
        "a.bench",
        server.scenario("", "stage s { concurrency = 1; requests = 2 }\nassert cache_efficiency > 1%"),
    );
    project.run("a.bench").exits(1).says("no prompt began like an earlier one");
}
