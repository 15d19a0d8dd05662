//! llama.cpp, whose /metrics and /tokenize give counts to hold benchrun's against.

use serde_json::{Value, json};

use crate::server::{Server, installed};
use crate::support::Project;
use crate::{run, total};

const GENERATED: &str = "llamacpp:tokens_predicted_total";
const PREFILLED: &str = "llamacpp:prompt_tokens_total";
const CUSTOM: &str = r#"backend = "custom"
    path = "/completion"
    request = '{"prompt": {{ prompt }}, "n_predict": {{ max_tokens }}, "stream": {{ stream }}, "ignore_eos": true}'
    framing = sse
    text_pointer = "/content"
    input_tokens_pointer = "/tokens_evaluated"
    output_tokens_pointer = "/tokens_predicted"
    done_pointer = "/stop""#;

/// The file that `BENCHRUN_SHAREGPT` names, or else a small one.
fn sharegpt() -> Vec<u8> {
    if let Some(path) = std::env::var_os("BENCHRUN_SHAREGPT") {
        return std::fs::read(&path).unwrap_or_else(|error| panic!("BENCHRUN_SHAREGPT: {}: {error}", path.display()));
    }
    let conversation = |animal| {
        json!({ "id": animal, "conversations": [
            { "from": "human", "value": format!("Tell me in one sentence what a {animal} eats.") },
            { "from": "gpt", "value": format!("A {animal} eats whatever it finds near its home.") },
        ]})
    };
    json!(["fox", "heron", "badger", "trout", "beetle", "hare"].map(conversation)).to_string().into_bytes()
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn a_loose_slo_passes_a_tight_one_fails_and_output_tokens_equal_the_servers_counter() {
    let server = Server::llama_cpp("--parallel 4");
    let project = Project::new().file("sharegpt.json", sharegpt());
    let load = "dataset sharegpt { path = \"sharegpt.json\"; max_input_tokens = 64; max_output_tokens = 32 }
        stage load { concurrency = 3; requests = 3 }";
    for backend in ["openai", "openai-chat"] {
        for (limit, code, verdict) in [("5m", 0, "pass"), ("50us", 1, "fail")] {
            let before = server.counter(GENERATED);
            let scenario = format!("{load}\nassert ttft.max < {limit}\nassert tpot.count == 3");
            run(&project, &server, &format!("backend = \"{backend}\""), &scenario).exits(code);
            let result = &project.json("out/results.json")["scenarios"][0];
            assert_eq!(
                (&result["assertions"][0]["verdict"], &result["metrics"]["errors"]),
                (&json!(verdict), &json!(0))
            );
            assert_eq!(total(&project, "output"), server.counter(GENERATED) - before, "{backend}");
        }
    }
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn token_totals_equal_the_servers_counters_in_every_text_protocol() {
    // With no prefix cache, the counter takes in every prompt token.
    let server = Server::llama_cpp("--parallel 1 --no-cache-prompt");
    let project = Project::new().file("chat.jsonl", r#"{"turns": ["Name a colour.", "Name another."]}"#);
    let named = ["openai", "openai-chat", "openai-responses", "anthropic"].map(|name| format!("backend = \"{name}\""));
    for keys in named.iter().map(String::as_str).chain([CUSTOM]) {
        for (stream, first_tokens) in [(true, "assert ttft.count == 2"), (false, "")] {
            let (prefilled, generated) = (server.counter(PREFILLED), server.counter(GENERATED));
            let scenario = format!(
                "dataset file {{ path = \"chat.jsonl\"; output_tokens = 4; turns = 2 }}
                stage load {{ concurrency = 1; requests = 1 }}
                assert requests == 2\n{first_tokens}"
            );
            let keys = format!("{keys}\nstream = {stream}\nbody = {{ \"temperature\": 0 }}");
            run(&project, &server, &keys, &scenario).exits(0);
            assert_eq!(total(&project, "output"), server.counter(GENERATED) - generated, "{keys}");
            assert_eq!(total(&project, "input"), server.counter(PREFILLED) - prefilled, "{keys}");
        }
    }
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn embedding_tokens_equal_the_servers_own_count() {
    let server = Server::shallow_llama_cpp("--embeddings --pooling mean");
    let texts = ["The quick brown fox.", "Zwölf Boxkämpfer jagen 12 \"Viktors\"."];
    let project = Project::new().file("texts.txt", texts.join("\n"));
    let backend = "backend = \"openai-embeddings\"";
    let load = "stage load { concurrency = 1; requests = 2 }";
    run(&project, &server, backend, &format!("dataset file {{ path = \"texts.txt\"; salt = false }}\n{load}")).exits(0);
    let count = |text| server.post("/tokenize", &json!({ "content": text }))["tokens"].as_array().unwrap().len() as u64;
    assert_eq!(total(&project, "input"), texts.map(count).iter().sum::<u64>());
    run(&project, &server, backend, &format!("dataset synthetic {{ input_tokens = 16; batch = 3 }}\n{load}")).exits(0);
}

/// The length that each of `requests` synthetic prompts was meant to have, and the server's count of it.
fn prompt_lengths(keys: &str, length: &str, requests: usize) -> Vec<(f64, f64)> {
    let (server, project) = (Server::shallow_llama_cpp("--parallel 4"), Project::new());
    // The bias makes the one token of each reply a word.
    let keys = format!("backend = \"openai\"\nbody = {{ \"logit_bias\": [[\" the\", 100]] }}\n{keys}");
    let scenario = format!(
        "dataset synthetic {{ input_tokens = {length}; output_tokens = 1 }}
        stage load {{ concurrency = 4; requests = {requests} }}"
    );
    run(&project, &server, &keys, &scenario).exits(0);
    let lengths = |request: &Value| {
        assert_eq!(request["input_counted_by"], "server");
        (request["asked_input_tokens"].as_f64().unwrap(), request["input_tokens"].as_f64().unwrap())
    };
    let all: Vec<_> = project.json_lines("out/requests.jsonl").iter().map(lengths).collect();
    assert_eq!(all.len(), requests);
    all
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn with_the_tokenizer_prompts_have_exactly_the_length_asked() {
    let tokenizer = format!("tokenizer = {:?}", installed("smollm2/tokenizer.json"));
    let lengths = prompt_lengths(&tokenizer, "uniform(8, 120)", 200);
    let exact = lengths.iter().filter(|(asked, counted)| asked == counted).count();
    assert!(lengths.iter().all(|(asked, _)| (8.0..=120.0).contains(asked)));
    assert!(exact >= 198, "{exact} of 200");
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn with_no_tokenizer_prompts_are_within_five_percent() {
    for (_, counted) in prompt_lengths("", "64", 200) {
        assert!((counted / 64.0 - 1.0).abs() <= 0.05, "{counted} tokens");
    }
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn the_servers_running_and_queued_requests_are_scraped() {
    // Three clients keep one slot busy and two requests waiting, however fast the model is.
    let scenario = r#"dataset synthetic { input_tokens = 8; output_tokens = 32 }
        stage load { concurrency = 3; duration = 4s }
        assert server("running").max == 1
        assert server("queue").max >= 1
        assert server("queue").max <= 2"#;
    run(&Project::new(), &Server::llama_cpp("--parallel 1"), "backend = \"openai\"", scenario).exits(0);
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn a_prompt_beyond_the_context_fails_in_the_servers_words() {
    let scenario = "dataset synthetic { input_tokens = 5000; output_tokens = 4 }
        stage load { concurrency = 1; requests = 1 }";
    run(&Project::new(), &Server::llama_cpp("--parallel 1"), "", scenario).exits(1).says("context size");
}

#[test]
#[ignore = "needs .ci/servers/install"]
fn expect_json_passes_with_a_grammar_and_fails_without_one() {
    let server = Server::llama_cpp("--parallel 1");
    let project = Project::new().file("ask.txt", "Is the sea blue?\nIs snow black?\n");
    let schema = json!({ "type": "object", "properties": { "yes": { "type": "boolean" } }, "required": ["yes"], "additionalProperties": false });
    project.write("schema.json", schema.to_string());
    let grammar =
        json!({ "temperature": 0, "response_format": { "type": "json_schema", "json_schema": { "schema": schema } } });
    let load = |expect: &str| {
        format!(
            "dataset file {{ path = \"ask.txt\"; output_tokens = 32; expect = {expect} }}\nstage s {{ concurrency = 1; requests = 2 }}"
        )
    };
    for expect in ["json", "json_schema(\"schema.json\")"] {
        run(&project, &server, &format!("body = {grammar}"), &load(expect)).exits(0);
    }
    run(&project, &server, "body = { \"temperature\": 0 }", &load("json")).exits(1).says("2 invalid");
}
