//! `benchrun sim` as a server: its command line, its queue and its faults.

mod client;
mod protocols;

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::Project;
use client::{Reply, Sim};

const COMPLETIONS: &str = "/v1/completions";

fn completion(max_tokens: u32, stream: bool) -> Value {
    json!({ "prompt": "one two", "max_tokens": max_tokens, "stream": stream })
}

#[test]
fn ends_cleanly_on_a_signal_even_with_a_request_in_flight() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut sim = Sim::start("");
        let _request = sim.send("POST", COMPLETIONS, &completion(100_000, true).to_string());
        sim.await_metric("num_requests_running", 1.0);
        kill_process(Pid::from_child(&sim.process), signal).unwrap();
        assert_eq!(sim.process.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    for (flags, cause) in [
        ("--slots 0", "`slots` is 0"),
        ("--kv-tokens 3", "at least 16"),
        ("--prefill-rate nan", "above 0"),
        ("--step-time 5", "with its unit"),
        ("--step-time 9999h", "30 days"),
        ("--fail-share 5", "expected a share"),
        ("--fail-share 60% --cut-share 0.5", "add up to 110%"),
        ("--freeze-for 2s", "--freeze-at"),
    ] {
        Project::new().run(&format!("sim --port 0 {flags}")).exits(2).says(cause);
    }
}

#[test]
fn a_port_in_use_is_an_error() {
    let sim = Sim::start("");
    let port = sim.address.rsplit(':').next().unwrap();
    Project::new().run(&format!("sim --port {port}")).exits(3).says(&format!("cannot listen on {}", sim.address));
}

#[test]
fn a_reply_takes_at_least_its_prefill_and_its_steps() {
    let sim = Sim::start("--step-time 10ms --prefill-rate 20");
    let start = Instant::now();
    assert_eq!(sim.post(COMPLETIONS, &completion(10, true)).status, 200);
    assert!(start.elapsed() >= Duration::from_millis(200));
}

#[test]
fn a_client_that_disconnects_frees_its_place() {
    let sim = Sim::start("--slots 1 --max-queue 1");
    let running = sim.send("POST", COMPLETIONS, &completion(100_000, false).to_string());
    sim.await_metric("num_requests_running", 1.0);
    let waiting = sim.send("POST", COMPLETIONS, &completion(100_000, true).to_string());
    sim.await_metric("num_requests_waiting", 1.0);
    assert!(sim.metric("kv_cache_usage_perc") > 0.2);

    assert_eq!(sim.post(COMPLETIONS, &completion(1, true)).status, 503);
    assert_eq!(sim.post("/generate", &json!({ "inputs": "hi" })).status, 429);
    let tgi_stream = sim.post("/generate_stream", &json!({ "inputs": "hi" }));
    assert_eq!((tgi_stream.status, tgi_stream.pick("/error_type")), (200, vec![json!("overloaded")]));

    drop(waiting);
    sim.await_metric("num_requests_waiting", 0.0);
    drop(running);
    sim.await_metric("num_requests_running", 0.0);
    assert_eq!(sim.metric("kv_cache_usage_perc"), 0.0);
}

#[test]
fn counts_tokens_and_prefix_hits_for_each_model_separately() {
    let sim = Sim::start("");
    let cached = ["a", "a", "b"].map(|model| {
        let reply = sim.post(COMPLETIONS, &json!({ "model": model, "prompt": "word ".repeat(40), "max_tokens": 2 }));
        reply.pick("/usage/prompt_tokens_details/cached_tokens").remove(0)
    });
    assert_eq!(cached, [0, 32, 0]);
    let names =
        ["prompt_tokens_total", "generation_tokens_total", "prefix_cache_queries_total", "prefix_cache_hits_total"];
    assert_eq!(names.map(|name| sim.metric(name)), [120.0, 6.0, 120.0, 32.0]);
}

#[test]
fn a_request_that_can_never_fit_gets_400() {
    let sim = Sim::start("--kv-tokens 32 --step-time 0");
    assert_eq!(sim.post(COMPLETIONS, &completion(30, true)).status, 200);
    for max_tokens in [31, u32::MAX] {
        let reply = sim.post(COMPLETIONS, &completion(max_tokens, true));
        assert!(reply.status == 400 && reply.body.contains("maximum context length is 32"), "{reply:?}");
    }
}

#[test]
fn the_same_seed_fails_the_same_requests() {
    let statuses = |seed: u32| {
        let sim = Sim::start(&format!("--fail-share 30% --reject-share 0.3 --step-time 0 --fault-seed {seed}"));
        [(); 30].map(|()| sim.post(COMPLETIONS, &completion(1, true)).status)
    };
    let first = statuses(1);
    assert!([200, 429, 500].iter().all(|status| first.contains(status)), "{first:?}");
    assert_eq!(first, statuses(1));
    assert_ne!(first, statuses(2));
}

#[test]
fn an_error_event_comes_halfway_under_status_200() {
    let sim = Sim::start("--error-event-share 100%");
    for (max_tokens, stream, texts) in [(6, true, 3), (1, true, 0), (6, false, 0)] {
        let reply = sim.post(COMPLETIONS, &completion(max_tokens, stream));
        assert_eq!((reply.status, reply.cut, reply.pick("/choices/0/text").len()), (200, false, texts));
        assert_eq!(reply.pick("/error/message"), ["simulated fault"]);
        assert_eq!(reply.body.ends_with("data: [DONE]\n\n"), stream);
    }
    assert!(sim.post("/generate", &json!({ "prompt": "hi", "ignore_eos": true, "stream": true })).cut);
}

#[test]
fn a_cut_comes_halfway() {
    let sim = Sim::start("--cut-share 100% --step-time 0");
    let streamed = sim.post(COMPLETIONS, &completion(6, true));
    assert_eq!((streamed.status, streamed.cut, streamed.pick("/choices/0/text").len()), (200, true, 3));
    let whole = sim.post(COMPLETIONS, &completion(6, false));
    assert!(whole.cut && whole.body.starts_with('{'), "{whole:?}");
}

#[test]
fn a_stall_keeps_the_connection_open_and_silent() {
    let sim = Sim::start("--stall-share 100%");
    let mut reply = BufReader::new(sim.send("POST", COMPLETIONS, &completion(4, true).to_string()));
    assert!(reply.by_ref().lines().any(|line| line.unwrap().contains(" small")));
    reply.get_ref().set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    let mut rest = String::new();
    assert_eq!(reply.read_to_string(&mut rest).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(rest.trim(), "");
}

#[test]
fn a_freeze_delays_every_route() {
    let sim = Sim::start("--freeze-at 0s --freeze-for 300ms --fail-share 100%");
    let start = Instant::now();
    assert_eq!(sim.post(COMPLETIONS, &completion(1, true)).status, 500);
    assert_eq!(sim.get("/health").status, 200);
    assert!(start.elapsed() >= Duration::from_millis(300));
}

#[test]
fn a_body_that_is_not_a_json_object_gets_400() {
    let sim = Sim::start("");
    for (path, body) in [(COMPLETIONS, "{"), ("/generate", "[1]"), ("/api/chat", "")] {
        let reply = Reply::read(sim.send("POST", path, body));
        assert!(reply.status == 400 && reply.body.contains("not a JSON object"), "{reply:?}");
    }
}
