//! The same one-liners through the real `vllm bench serve` and `benchrun bench serve`, to a server that records them.

use std::io;
use std::process::Command;

use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::mock::{Mock, Received, Wire};
use crate::server::installed;
use crate::support::{Finished, Project};

/// Answers completions, chat, embeddings and rerank.
fn reply(request: &Received, wire: &mut Wire) -> io::Result<()> {
    let body = &request.body;
    let Some(tokens) = body["max_tokens"].as_u64().or(body["max_completion_tokens"].as_u64()) else {
        let texts = body["input"].as_array().or(body["documents"].as_array()).map_or(1, Vec::len);
        let items = vec![json!({ "embedding": [0.5], "relevance_score": 0.5 }); texts];
        return wire.whole(200, &json!({ "data": items, "usage": { "prompt_tokens": 30 * texts } }).to_string());
    };
    let token = json!({ "choices": [{ "index": 0, "text": " a", "delta": { "content": " a" } }] });
    let usage = json!({ "choices": [], "usage": { "completion_tokens": tokens } });
    wire.begin()?;
    (0..tokens).try_for_each(|_| wire.chunk(&format!("data: {token}\n\n")))?;
    wire.chunk(&format!("data: {usage}\n\ndata: [DONE]\n\n"))?;
    wire.chunk("")
}

/// A request with its length in place of each text, and one spelling for what servers take in two.
fn outline(request: &Received, tokenizer: &Tokenizer) -> Value {
    let length = |text: &Value| Value::from(tokenizer.encode(text.as_str().unwrap(), false).unwrap().len());
    // A lone text may stand for a list of one, and a message's text may be a part of its content.
    let lengths = |texts: &Value| match texts.as_array() {
        Some(texts) => texts.iter().map(|text| length(text.get("text").unwrap_or(text))).collect(),
        None => json!([length(texts)]),
    };
    let message = |message: &Value| json!({ "role": message["role"], "content": lengths(&message["content"]) });
    let mut outline = json!({ "path": request.head.split(' ').nth(1) });
    for (name, value) in request.body.as_object().unwrap().iter().filter(|(_, value)| !value.is_null()) {
        outline[name.replace("max_completion_tokens", "max_tokens")] = match name.as_str() {
            "prompt" | "input" | "query" | "documents" => lengths(value),
            "messages" => value.as_array().unwrap().iter().map(message).collect(),
            // Python writes 1 as 1.0.
            _ => value.as_f64().map_or_else(|| value.clone(), Value::from),
        };
    }
    outline
}

/// The outlines of what a tool sent. It saves its result as `NAME.json`.
fn sent_by(name: &str, mut tool: Command, project: &Project, flags: &str) -> Vec<Value> {
    let (server, model) = (Mock::new(reply), installed("smollm2"));
    tool.args(shlex::split(flags).unwrap()).args(["--base-url", &server.url, "--model", "mock"]);
    tool.arg("--tokenizer").arg(&model).args(["--save-result", "--result-filename", &format!("{name}.json")]);
    Finished::from(tool.current_dir(project.path("")).env_remove("OPENAI_API_KEY").output().unwrap()).exits(0);
    let tokenizer = Tokenizer::from_file(model.join("tokenizer.json")).unwrap();
    // Before the load, vLLM asks the server how it would count one prompt.
    let load = server.posts().into_iter().filter(|request| !request.head.starts_with("post /tokenize "));
    let outlines = load.map(|request| outline(&request, &tokenizer));
    outlines.collect()
}

/// Also holds each tool's counts against the other's, and judges vLLM's file.
#[track_caller]
fn assert_same_requests(project: &Project, flags: &str, requests: usize) {
    let mut vllm = Command::new(installed("vllm/bin/vllm"));
    vllm.args(["bench", "serve"]).env("HOME", project.path("home"));
    vllm.envs([("HF_HUB_OFFLINE", "1"), ("VLLM_NO_USAGE_STATS", "1")]);
    let theirs = sent_by("theirs", vllm, project, flags);
    assert_eq!(theirs.len(), requests);
    assert_eq!(sent_by("ours", project.command("bench serve"), project, flags), theirs);

    let [ours, theirs] = ["ours.json", "theirs.json"].map(|file| project.json(file));
    for count in ["completed", "total_output_tokens", "total_input_sequences"] {
        if let Some(counted) = theirs.get(count) {
            assert_eq!(&ours[count], counted, "{count}");
        }
    }
    let stage = format!("stage all {{ rate = inf; requests = {requests} }}");
    project.write("gate.bench", format!("scenario \"gate\" {{ {stage}\nassert requests == {requests} }}"));
    project.run("judge gate.bench --results theirs.json").exits(0);
}

#[test]
#[ignore = "needs vLLM"]
fn completions() {
    let lengths = "--random-input-len 40 --random-prefix-len 12 --random-output-len 7";
    let sampling = r#"--temperature 0.5 --top-k 3 --logprobs 5 --extra-body '{"priority": 2}'"#;
    assert_same_requests(&Project::new(), &format!("--num-prompts 5 {lengths} {sampling}"), 5);
}

#[test]
#[ignore = "needs vLLM"]
fn chat() {
    let backend = "--backend openai-chat --endpoint /v1/chat/completions";
    let lengths = "--input-len 33 --random-input-len 50 --output-len 6";
    assert_same_requests(&Project::new(), &format!("{backend} --num-prompts 4 {lengths} --logprobs 5 --top-p 0.9"), 4);
}

#[test]
#[ignore = "needs vLLM"]
fn embeddings() {
    let backend = "--backend openai-embeddings --endpoint /v1/embeddings --random-input-len 30";
    assert_same_requests(&Project::new(), &format!("{backend} --num-prompts 12 --random-batch-size 4"), 3);
    assert_same_requests(&Project::new(), &format!("{backend} --num-prompts 2"), 2);
}

#[test]
#[ignore = "needs vLLM"]
fn rerank() {
    let backend = "--backend vllm-rerank --endpoint /v1/rerank --dataset-name random-rerank";
    let lengths = "--num-prompts 6 --random-batch-size 3 --random-input-len 41";
    assert_same_requests(&Project::new(), &format!("{backend} {lengths}"), 2);
}
