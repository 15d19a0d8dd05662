//! vLLM's API server, scheduler, parsers and metrics, with a worker for the CPU. Its own counters and histograms are
//! read here without benchrun. It takes half a minute to start, so each test has several checks.

use serde_json::{Value, json};

use crate::server::Server;
use crate::support::{Project, repository};
use crate::{result, run, total};

const TTFT: &str = "vllm:time_to_first_token_seconds";
const TPOT: &str = "vllm:request_time_per_output_token_seconds";
const KEY: &str = "key-of-this-test";
const TOLERANCE: f64 = 0.05;

/// What vLLM itself counted during one run.
struct Own {
    input_tokens: u64,
    output_tokens: u64,
    ttft_ms: f64,
    tpot_ms: f64,
}

struct Vllm {
    server: Server,
    project: Project,
}

impl Vllm {
    fn run(&self, keys: &str, scenario: &str, code: i32) {
        run(&self.project, &self.server, &format!("api_key = \"{KEY}\"\n{keys}"), scenario).exits(code);
    }

    fn measure(&self, keys: &str, scenario: &str) -> Own {
        let read = || {
            let histograms = [TTFT, TPOT].map(|name| [format!("{name}_sum"), format!("{name}_count")]);
            let counters = ["vllm:prompt_tokens_total", "vllm:generation_tokens_total"].map(String::from);
            counters.iter().chain(histograms.iter().flatten()).map(|name| self.server.sum(name)).collect::<Vec<_>>()
        };
        let before = read();
        self.run(keys, scenario, 0);
        let gained: Vec<f64> = read().iter().zip(before).map(|(after, before)| after - before).collect();
        Own {
            input_tokens: gained[0] as u64,
            output_tokens: gained[1] as u64,
            ttft_ms: gained[2] / gained[3] * 1e3,
            tpot_ms: gained[4] / gained[5] * 1e3,
        }
    }

    /// The likely value of an assertion's figure in the last run, and its range.
    fn figure(&self, assertion: usize) -> [f64; 3] {
        let found = &result(&self.project)["assertions"][assertion];
        [&found["measured"], &found["range"]["low"], &found["range"]["high"]].map(|number| number.as_f64().unwrap())
    }
}

#[track_caller]
fn assert_close(ours: f64, own: f64, what: &str) {
    assert!((ours / own - 1.0).abs() <= TOLERANCE, "{what}: {ours} ms, and vLLM's own is {own} ms");
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn figures_agree_with_vllms_own() {
    let flags = format!(
        "--api-key {KEY} --dtype float32 --enable-auto-tool-choice --tool-call-parser hermes --enable-prompt-tokens-details"
    );
    let vllm = Vllm { server: Server::vllm(&flags), project: Project::new() };
    let warm_up =
        "dataset synthetic { input_tokens = 16; output_tokens = 2 }\nstage first { concurrency = 1; requests = 1 }";
    vllm.run("ready_timeout = 1m", warm_up, 0);
    plain_text_in_every_protocol(&vllm);
    streams_that_are_not_one_token_an_event(&vllm);
    a_timed_closed_loop_after_a_warm_up(&vllm);
    a_recorded_log_with_tool_results(&vllm);
    vllm.project.write("agent.json", agent_session());
    vllm.run("", SESSION, 0);
    report("session", result(&vllm.project)["metrics"]["cache_efficiency"].take());
    vllm.run("", QUEUE, 1);
    std::fs::rename(vllm.project.path("out"), vllm.project.path("before")).unwrap();

    let Vllm { server, project } = vllm;
    drop(server);
    let flags = format!("{flags} --no-enable-prefix-caching --max-num-seqs 1");
    let weaker = Vllm { server: Server::vllm(&flags), project };
    weaker.run("ready_timeout = 1m", SESSION, 1);
    weaker.run("", QUEUE, 1);
    let shown = weaker.project.run("judge real.bench --results out --baseline before").exits(1);
    shown.says("mean queue rose").says("enable_prefix_caching `False`, and the baseline's had `True`");
}

const SESSION: &str = "dataset sessions { path = \"agent.json\"; scale = 0.01; max_think_time = 10ms }
    stage agent { concurrency = 1; requests = 1 }\nassert cache_efficiency > 85%";

/// It always fails, so that it shows what changed.
const QUEUE: &str = "dataset synthetic { input_tokens = 16; output_tokens = 4 }
    stage load { concurrency = 4; duration = 12s }\nassert ttft.median < 1ms";

/// A prompt of 32,000 tokens that grows with each turn.
fn agent_session() -> String {
    let request =
        |blocks: u32| json!({ "in": 64 * blocks, "out": 200, "think_time": 9, "hash_ids": Vec::from_iter(0..blocks) });
    json!({ "block_size": 64, "requests": ([500, 520, 550, 600].map(request)) }).to_string()
}

fn a_recorded_log_with_tool_results(vllm: &Vllm) {
    let log = std::fs::read_to_string(repository().join("scenarios/data/gateway.jsonl")).unwrap();
    vllm.project.write("log.jsonl", log.lines().take(2).collect::<Vec<_>>().join("\n"));
    vllm.run("", "dataset recorded { path = \"log.jsonl\" }\nstage log { replay = 10 }\nassert requests == 2", 0);
}

fn plain_text_in_every_protocol(vllm: &Vllm) {
    // A long prompt makes the time in HTTP a small part of TTFT. The model goes on with the list by itself.
    let numbers: Vec<String> = (1..=60).map(|number| number.to_string()).collect();
    let prompt = format!("Repeat this list and go on to 200: {},", numbers.join(", "));
    vllm.project.write("list.jsonl", json!({ "prompt": prompt }).to_string());
    let load =
        "dataset file { path = \"list.jsonl\"; output_tokens = 12 }\nstage load { concurrency = 1; requests = 3 }";
    let figures = "assert ttft.mean < 5m\nassert tpot.mean < 5m\nassert server(\"ttft\").mean < 5m
        assert server(\"queue_time\").max < 5m\nassert server(\"prefill_time\").count == 3
        assert server(\"preemptions\").increase == 0";
    for backend in ["openai", "openai-chat", "openai-responses", "anthropic"] {
        let keys = format!("backend = \"{backend}\"; body = {{ \"temperature\": 0 }}");
        // A protocol's first request also pays for Python's imports, before vLLM's own clock starts.
        vllm.run(
            &keys,
            "dataset file { path = \"list.jsonl\"; output_tokens = 1 }\nstage s { rate = inf; requests = 1 }",
            0,
        );
        let own = vllm.measure(&keys, &format!("{load}\n{figures}"));
        let totals = (total(&vllm.project, "input"), total(&vllm.project, "output"));
        assert_eq!(totals, (own.input_tokens, own.output_tokens), "{backend}");
        let [ttft, tpot, scraped_ttft] = [0, 1, 2].map(|assertion| vllm.figure(assertion)[0]);
        assert_close(ttft, own.ttft_ms, &format!("{backend}: TTFT"));
        assert_close(tpot, own.tpot_ms, &format!("{backend}: TPOT"));
        assert!((scraped_ttft - own.ttft_ms).abs() < 0.01, "{scraped_ttft} against {}", own.ttft_ms);
        report(backend, json!({ "ttft": ttft, "own_ttft": own.ttft_ms, "tpot": tpot, "own_tpot": own.tpot_ms }));
    }
}

fn streams_that_are_not_one_token_an_event(vllm: &Vllm) {
    let city = json!({ "type": "string", "enum": ["Ouagadougou, Burkina Faso", "Antananarivo, Madagascar"] });
    let schema = json!({ "type": "object", "properties": { "city": city }, "required": ["city"], "additionalProperties": false });
    let tools = json!([{ "type": "function", "function": { "name": "weather", "parameters": schema } }]);
    let call = r#"<tool_call>{"name": "weather", "arguments": {"city": "Ouagadougou, Burkina Faso"}}</tool_call>"#;
    let grammar = json!({ "type": "json_schema", "json_schema": { "name": "place", "schema": schema } });
    vllm.project.write("ask.jsonl", json!({ "prompt": "How is the weather in Ouagadougou?" }).to_string());
    for (name, body, cap) in [
        // The model is too small to call a tool by itself, so a grammar dictates the text that the parser gets.
        ("tool parser", json!({ "tools": tools, "structured_outputs": { "choice": [call] } }), 64),
        ("grammar", json!({ "response_format": grammar }), 32),
        ("two choices", json!({ "n": 2 }), 16),
    ] {
        let scenario = format!(
            "dataset file {{ path = \"ask.jsonl\"; output_tokens = {cap} }}
            stage load {{ concurrency = 1; requests = 2 }}\nassert tpot.mean < 5m"
        );
        let own = vllm.measure(&format!("body = {body}"), &scenario);
        assert_eq!(total(&vllm.project, "output"), own.output_tokens, "{name}");
        let finish = &vllm.project.json_lines("out/requests.jsonl")[0]["finish_reason"];
        assert_eq!(finish == "tool_calls", name == "tool parser", "{name}: {finish}");
        // The two clocks are in different processes, so even an exact figure differs a little.
        let [likely, low, high] = vllm.figure(0);
        assert_close(own.tpot_ms.clamp(low, high), own.tpot_ms, name);
        report(name, json!({ "tpot": likely, "low": low, "high": high, "own_tpot": own.tpot_ms }));
    }
}

fn a_timed_closed_loop_after_a_warm_up(vllm: &Vllm) {
    let scenario = "dataset synthetic { input_tokens = 32; output_tokens = 8 }
        stage warm { warmup = true; concurrency = 2; duration = 2s }
        stage load { concurrency = 2; duration = 8s }
        assert ttft.max < 1m\nassert tpot.median < 1ms";
    vllm.run("", scenario, 1);
    let assertions = result(&vllm.project)["assertions"].take();
    assert_eq!([&assertions[0]["verdict"], &assertions[1]["verdict"]], ["pass", "fail"]);
}

#[expect(clippy::print_stdout, reason = "docs/backends.md quotes these figures, as `--nocapture` shows them")]
fn report(name: &str, figures: Value) {
    println!("{name}: {figures}");
}
