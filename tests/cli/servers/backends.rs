//! Every backend against the simulator, which shares no codec with it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::support::{Finished, Project};

const STREAMING: [&str; 10] = [
    "openai",
    "openai-chat",
    "openai-responses",
    "anthropic",
    "vllm-generate",
    "sglang",
    "tgi",
    "triton",
    "jetstream",
    "ollama",
];
const TEXT: &str = "dataset synthetic { input_tokens = 40; output_tokens = 12 }";
const SAX: &str = r#"backend = "custom"
    model = "/sax/test/lm"
    path = "/generate"
    request = '{"model": {{ model }}, "prompt": {{ prompt }}, "max_tokens": {{ max_tokens }}, "stream": false}'
    framing = json
    text_pointer = "/choices/0/text""#;

fn scenario(name: &str, target: &str, rest: &str) -> String {
    format!(
        "scenario \"{name}\" {{\ntarget {{\n{target}\n}}\nstage load {{ concurrency = 3; requests = 3 }}\n{rest}\n}}\n"
    )
}

fn simulated(protocol: &str, keys: &str, rest: &str) -> String {
    scenario(protocol, &format!("backend = \"sim\"; protocol = \"{protocol}\"; step_time = 1ms\n{keys}"), rest)
}

/// Each scenario's name and metrics.
#[track_caller]
fn metrics(file: impl IntoIterator<Item = String>, code: i32) -> Vec<(String, Value)> {
    let project = Project::new().file("a.bench", file.into_iter().collect::<String>());
    project.run("a.bench --out out").exits(code);
    let named = |result: &Value| (result["name"].as_str().unwrap().to_owned(), result["metrics"].clone());
    let all: Vec<_> = project.json("out/results.json")["scenarios"].as_array().unwrap().iter().map(named).collect();
    assert!(!all.is_empty());
    all
}

fn range(metric: &Value) -> [Option<f64>; 2] {
    [metric["min"].as_f64(), metric["max"].as_f64()]
}

#[test]
fn every_streamed_backend_sees_each_token_as_it_comes() {
    for (name, metrics) in metrics(STREAMING.map(|protocol| simulated(protocol, "", TEXT)), 0) {
        assert_eq!(range(&metrics["output_tokens"]), [Some(12.0); 2], "{name}");
        assert_eq!([&metrics["ttft_ms"]["count"], &metrics["itl_ms"]["count"]], [3, 3 * 11], "{name}");
    }
}

#[test]
fn a_reply_that_is_not_streamed_has_a_latency_and_no_ttft() {
    let protocols = STREAMING.into_iter().chain(["deepspeed-mii"]);
    for (name, metrics) in metrics(protocols.map(|protocol| simulated(protocol, "stream = false", TEXT)), 0) {
        assert_eq!([&metrics["latency_ms"]["count"], &metrics["ttft_ms"]], [&json!(3), &Value::Null], "{name}");
        // Where the count is an estimate, the 40 echoed tokens must not be in it.
        let tokens = range(&metrics["output_tokens"]).map(Option::unwrap);
        assert!(tokens.iter().all(|count| (12.0..=20.0).contains(count)), "{name}: {tokens:?}");
    }
}

#[test]
fn backends_that_make_no_text_succeed_with_no_output_tokens() {
    let batch = "dataset synthetic { input_tokens = 16; batch = 3 }";
    let images = "dataset synthetic { input_tokens = 16; images = 2; image_size = \"32x32\" }";
    let tasks = [("openai-embeddings", batch), ("rerank", batch), ("openai-images", images)];
    for (name, metrics) in metrics(tasks.map(|(protocol, dataset)| simulated(protocol, "", dataset)), 0) {
        assert_eq!([&metrics["latency_ms"]["count"], &metrics["output_tokens"]], [&json!(3), &Value::Null], "{name}");
    }
}

#[test]
fn conversations_and_images_reach_every_backend_that_takes_them() {
    let dataset =
        "dataset synthetic { input_tokens = 16; output_tokens = 8; turns = 2; images = 1; image_size = \"32x32\" }
        assert turn(2).input_tokens.min > turn(1).input_tokens.max + 8";
    let protocols = ["openai-chat", "openai-responses", "anthropic", "ollama"];
    for (name, metrics) in metrics(protocols.map(|protocol| simulated(protocol, "", dataset)), 0) {
        assert_eq!(metrics["requests"], 6, "{name}");
    }
}

#[test]
fn a_fault_in_the_stream_is_never_a_success() {
    for (fault, kinds) in
        [("error_event_share", ["server_error", "disconnected"].as_slice()), ("cut_share", &["disconnected"])]
    {
        let keys = format!("{fault} = 100%");
        for (name, metrics) in metrics(STREAMING.map(|protocol| simulated(protocol, &keys, TEXT)), 1) {
            let errors = &metrics["errors_by_kind"];
            assert!(kinds.iter().any(|kind| errors[kind] == 3), "{name} with {fault}: {errors}");
        }
    }
}

#[test]
fn a_reply_that_runs_far_past_its_cap_is_stopped() {
    let server = Mock::new(|_, wire| {
        let events = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n".repeat(1_000);
        wire.begin()?;
        (0..100).try_for_each(|_| wire.chunk(&events))?;
        wire.end(100_000)
    });
    let project = Project::new().file("a.bench", server.scenario("", "stage s { concurrency = 1; requests = 1 }"));
    project.run("a.bench").exits(1).says("bad_response").says("far past its token cap");
}

fn check(target: &str, assertion: &str) -> Finished {
    let target = format!("url = \"http://127.0.0.1:1\"\n{target}");
    Project::new().file("a.bench", scenario("a", &target, &format!("{TEXT}\n{assertion}"))).run("check a.bench")
}

#[test]
fn a_limit_on_ttft_is_refused_where_nothing_streams() {
    for target in ["backend = \"deepspeed-mii\"; model = \"m\"", SAX] {
        check(target, "assert latency.median < 1s").exits(0);
        check(target, "assert ttft.median < 1s").exits(2).says("stream");
    }
}

#[test]
fn a_bad_template_is_bad_input() {
    check(&SAX.replace("{{ prompt }}", "{{ promt }}"), "").exits(2).says("`request` template");
}

struct Simulator(Child);

impl Drop for Simulator {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_custom_backend_speaks_sax() {
    let project = Project::new();
    let mut simulator =
        Simulator(project.command("sim --port 0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut announcement = String::new();
    BufReader::new(simulator.0.stdout.as_mut().unwrap()).read_line(&mut announcement).unwrap();
    let url = announcement.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    let (_, metrics) = &metrics([scenario("sax", &format!("url = \"{url}\"\n{SAX}"), TEXT)], 0)[0];
    assert_eq!(metrics["latency_ms"]["count"], 3);
    assert!(metrics["output_tokens"]["min"].as_f64().unwrap() >= 12.0, "{metrics}");
}
