//! What each protocol puts on the wire, for a prompt of three words and a reply of two tokens.

use serde_json::{Value, json};

use super::client::Sim;

const PROMPT: &str = "say \"two\" words";
const DELTAS: [&str; 2] = [" the", " small"];
const TEXT: &str = " the small";

fn with(mut body: Value, key: &str, value: impl Into<Value>) -> Value {
    body[key] = value.into();
    body
}

fn streamed(body: &Value) -> Value {
    with(body.clone(), "stream", true)
}

fn messages() -> Value {
    json!([{ "role": "user", "content": PROMPT }])
}

fn echoed(text: &str) -> String {
    format!("{PROMPT}{text}")
}

#[test]
fn openai_completions() {
    let (sim, path) = (Sim::start(""), "/v1/completions");
    let body = json!({ "prompt": PROMPT, "max_tokens": 2 });
    assert_eq!(sim.post(path, &body).pick("/choices/0/text"), [TEXT]);
    assert_eq!(sim.post(path, &with(body.clone(), "echo", true)).pick("/choices/0/text"), [echoed(TEXT)]);
    assert_eq!(sim.post(path, &json!({ "prompt": [5, 6, 7] })).pick("/usage/total_tokens"), [19]);
    let reply = sim.post(path, &streamed(&body));
    assert_eq!(reply.pick("/choices/0/text"), DELTAS);
    assert_eq!(reply.pick("/choices/0/finish_reason"), ["length"]);
    assert!(reply.pick("/usage").is_empty() && reply.body.ends_with("}\n\ndata: [DONE]\n\n"));
}

#[test]
fn openai_chat() {
    let (sim, path) = (Sim::start(""), "/v1/chat/completions");
    let body = json!({ "model": "a \"b\"", "messages": messages(), "max_completion_tokens": 2 });
    assert_eq!(sim.post(path, &body).pick("/choices/0/message/content"), [TEXT]);
    let reply = sim.post(path, &with(streamed(&body), "stream_options", json!({ "include_usage": true })));
    assert_eq!(reply.pick("/choices/0/delta/content"), ["", " the", " small"]);
    assert_eq!(reply.pick("/model"), ["a \"b\""; 4]);
    assert_eq!(reply.pick("/usage/total_tokens"), [5]);
    let running = json!({ "include_usage": true, "continuous_usage_stats": true });
    let reply = sim.post(path, &with(streamed(&body), "stream_options", running));
    assert_eq!(reply.pick("/usage/completion_tokens"), [1, 1, 2, 2]);

    let parts = json!([{ "type": "text", "text": PROMPT }, { "type": "image_url", "image_url": { "url": "data:," } }]);
    let reply = sim.post(path, &with(body, "messages", json!([{ "role": "user", "content": parts }])));
    assert_eq!(reply.pick("/usage/prompt_tokens"), [259]);
}

#[test]
fn openai_responses() {
    let (sim, body) = (Sim::start(""), json!({ "input": messages(), "max_output_tokens": 2 }));
    assert_eq!(sim.post("/v1/responses", &body).pick("/output/0/content/0/text"), [TEXT]);
    let reply = sim.post("/v1/responses", &streamed(&body));
    assert_eq!(reply.pick("/delta"), DELTAS);
    assert_eq!(reply.pick("/sequence_number"), Vec::from_iter(0..10));
    assert_eq!(reply.pick("/response/usage/total_tokens"), [5]);
    assert!(reply.body.contains("event: response.incomplete\n") && !reply.body.contains("[DONE]"));
}

#[test]
fn embeddings_rerank_and_images() {
    let sim = Sim::start("");
    let body = json!({ "input": [PROMPT, "more"], "dimensions": 4 });
    let reply = sim.post("/v1/embeddings", &body);
    assert_eq!(reply.pick("/data/1/embedding"), [json!([0.5, 0.5, 0.5, 0.5])]);
    assert_eq!(reply.pick("/usage/prompt_tokens"), [4]);
    let reply = sim.post("/v1/embeddings", &with(body, "encoding_format", "base64"));
    assert_eq!(reply.pick("/data/0/embedding"), ["AAAAPwAAAD8AAAA/AAAAPw=="]);

    let reply = sim.post("/v1/rerank", &json!({ "query": PROMPT, "documents": ["a", "b c"], "top_n": 1 }));
    assert_eq!(reply.pick("/results"), [json!([{ "index": 0, "relevance_score": 1.0, "document": { "text": "a" } }])]);
    assert_eq!(reply.pick("/usage/total_tokens"), [9]);

    let reply = sim.post("/v1/images/generations", &json!({ "prompt": PROMPT, "n": 2, "num_inference_steps": 1 }));
    assert!(reply.pick("/data/1/b64_json")[0].as_str().unwrap().starts_with("iVBORw0KGgo"));
}

#[test]
fn anthropic() {
    let sim = Sim::start("");
    let body = json!({ "model": "m", "system": "be ".repeat(16), "messages": messages(), "max_tokens": 2 });
    let reply = sim.post("/v1/messages", &body);
    assert_eq!(
        (reply.pick("/content/0/text"), reply.pick("/usage/input_tokens")),
        (vec![json!(TEXT)], vec![json!(19)])
    );
    let reply = sim.post("/v1/messages", &streamed(&body));
    assert_eq!(reply.pick("/delta/text"), DELTAS);
    assert_eq!(reply.pick("/message/usage/input_tokens"), [3]);
    assert_eq!(reply.pick("/message/usage/cache_read_input_tokens"), [16]);
    assert_eq!(reply.pick("/usage/output_tokens"), [2]);
    assert!(reply.body.ends_with("event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"));
}

#[test]
fn ollama() {
    let sim = Sim::start("");
    let body = json!({ "model": "m", "prompt": PROMPT, "messages": messages(), "options": { "num_predict": 2 } });
    for (path, text) in [("/api/chat", "/message/content"), ("/api/generate", "/response")] {
        let reply = sim.post(path, &body);
        assert_eq!(reply.pick(text), [" the", " small", ""]);
        assert_eq!(reply.pick("/done"), [false, false, true]);
        assert_eq!([reply.pick("/prompt_eval_count"), reply.pick("/eval_count")], [[3], [2]]);
        assert_eq!(sim.post(path, &with(body.clone(), "stream", false)).pick(text), [TEXT]);
    }
}

#[test]
fn tgi() {
    let sim = Sim::start("");
    let body = json!({ "inputs": PROMPT, "parameters": { "max_new_tokens": 2, "details": true } });
    let reply = sim.post("/generate", &body);
    assert_eq!(reply.pick("/generated_text"), [TEXT]);
    assert!(reply.head.contains("x-prompt-tokens: 3"));
    let reply = sim.post("/generate_stream", &body);
    assert_eq!(reply.pick("/token/text"), DELTAS);
    assert_eq!(reply.pick("/generated_text"), [TEXT]);
    assert_eq!(reply.pick("/details/input_length"), [3]);
}

#[test]
fn triton() {
    let (sim, body) = (Sim::start(""), json!({ "text_input": PROMPT, "max_tokens": 2 }));
    let text = |route: &str, body: &Value| sim.post(&format!("/v2/models/ensemble/{route}"), body).pick("/text_output");
    assert_eq!(text("generate", &body), [echoed(TEXT)]);
    assert_eq!(text("generate_stream", &body), [echoed(TEXT)]);
    assert_eq!(text("generate_stream", &streamed(&body)), DELTAS);
    assert_eq!(text("versions/1/generate", &with(body, "exclude_input_in_output", true)), [TEXT]);
}

#[test]
fn deepspeed_mii() {
    let reply = Sim::start("").post("/mii/any", &json!({ "prompts": [PROMPT], "max_new_tokens": 2 }));
    let expected =
        json!({ "generated_text": TEXT, "prompt_length": 3, "generated_length": 2, "finish_reason": "length" });
    assert_eq!(reply.pick("/0"), [expected]);
}

#[test]
fn the_servers_that_share_generate_are_told_apart() {
    let sim = Sim::start("");
    let pick = |body: &Value, pointer: &str| sim.post("/generate", body).pick(pointer);
    let jetstream = json!({ "prompt": PROMPT, "max_tokens": 2 });
    assert_eq!(pick(&jetstream, "/response"), [TEXT]);
    assert_eq!(pick(&streamed(&jetstream), "/text"), DELTAS);
    assert!(sim.post("/generate", &streamed(&jetstream)).body.contains("\n}{\n"));

    let sax = with(jetstream.clone(), "model", "m");
    assert_eq!(pick(&sax, "/choices/0/text"), [TEXT]);

    let vllm = with(jetstream, "ignore_eos", false);
    assert_eq!(pick(&vllm, "/text/0"), [echoed(TEXT)]);
    assert_eq!(pick(&streamed(&vllm), "/text/0"), [echoed(" the"), echoed(TEXT)]);

    let sglang = json!({ "text": PROMPT, "sampling_params": { "max_new_tokens": 2 } });
    assert_eq!(pick(&sglang, "/meta_info/prompt_tokens"), [3]);
    assert_eq!(pick(&streamed(&sglang), "/text"), [" the", TEXT]);
    assert_eq!(pick(&streamed(&sglang), "/meta_info/finish_reason/type"), ["length"]);
}

#[test]
fn each_refuses_what_its_server_would() {
    let sim = Sim::start("");
    let cold = json!({ "inputs": "hi", "parameters": { "temperature": 0 } });
    for (path, body, status, pointer, cause) in [
        ("/v1/completions", json!({ "prompt": "hi", "max_tokens": 0 }), 400, "/error/message", "`max_tokens`"),
        ("/v1/completions", json!({ "prompt": " " }), 400, "/error/message", "empty"),
        ("/v1/completions", json!({ "prompt": "hi", "stream_options": {} }), 400, "/error/message", "`stream`"),
        ("/v1/chat/completions", json!({ "messages": ["hi"] }), 400, "/error/message", "`role`"),
        ("/v1/embeddings", json!({ "input": "hi", "dimensions": 1 << 30 }), 400, "/error/message", "`dimensions`"),
        ("/v1/images/generations", json!({ "prompt": "hi", "size": "big" }), 400, "/error/message", "`size`"),
        ("/v1/messages", json!({ "model": "m", "messages": messages() }), 400, "/error/message", "`max_tokens`"),
        ("/api/chat", json!({ "messages": messages() }), 400, "/error", "`model`"),
        ("/generate", cold.clone(), 422, "/error", "`temperature`"),
        ("/generate_stream", cold, 200, "/error", "`temperature`"),
        ("/generate", json!({ "inputs": "hi", "parameters": { "top_p": 1.0 } }), 422, "/error", "`top_p`"),
        ("/generate", json!({ "text": "" }), 400, "/error/message", "empty"),
        ("/generate", json!({ "text": "", "stream": true }), 200, "/error/message", "empty"),
        ("/generate", json!({ "prompt": "hi", "ignore_eos": true, "model": "m" }), 500, "/detail", "`model`"),
        ("/v2/models/m/generate", json!({ "text_input": "hi" }), 400, "/error", "`max_tokens`"),
        ("/mii/m", json!({ "prompts": ["hi"], "temperature": 0 }), 500, "/message", "`temperature`"),
    ] {
        let reply = sim.post(path, &body);
        let named = reply.pick(pointer).iter().any(|message| message.as_str().unwrap().contains(cause));
        assert!(reply.status == status && named, "{path} {body}: {reply:?}");
    }
}

#[test]
fn answers_each_health_route_and_lists_its_models() {
    let sim = Sim::start("--model base --model lora");
    for path in ["/", "/health", "/ready", "/healthz", "/healthcheck", "/api/version", "/v2/health/ready", "/info"] {
        assert_eq!(sim.get(path).status, 200, "{path}");
    }
    assert_eq!(sim.get("/v1/models").pick("/data/1/id"), ["lora"]);
    assert_eq!(sim.get("/api/tags").pick("/models/0/name"), ["base"]);
    assert_eq!(Sim::start("").get("/v1/models").pick("/data/0/id"), ["sim"]);
}
