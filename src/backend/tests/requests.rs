//! What is sent: bodies, against golden/requests, and headers.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::backend::{ModelList, catalog};
use crate::plan::{BackendTraits, Secret, Task};
use crate::workload::{Image, ImageSource, ToolCall};

fn rich_prompt(backend: BackendTraits) -> Prompt {
    if backend.task != Task::Text {
        let texts: &[&str] = if backend.task == Task::Image { &["a cat"] } else { &["one", "two", "three"] };
        return Prompt { wanted_images: Some((2, (512, 256))), ..prompt(texts) };
    }
    let turns = [(Role::System, "Be brief."), (Role::User, "Hi"), (Role::Assistant, "Hello"), (Role::User, "Bye")];
    let function = json!({ "name": "f", "description": "d", "parameters": { "type": "object" } });
    let mut messages = turns.map(|(role, text)| Message::new(role, text));
    let source = ImageSource::Inline { media_type: "image/png".into(), base64: "AAAA".into() };
    messages[1].images.extend(backend.takes_images.then_some(Image { source, text_after: 0 }));
    Prompt {
        messages: messages.into(),
        tools: Some(Arc::new(json!([{ "type": "function", "function": function }]))),
        ..prompt(&[])
    }
}

/// An image inside a text, two calls with their results, and settings.
fn agents_prompt(backend: BackendTraits) -> Prompt {
    let source = ImageSource::Inline { media_type: "image/jpeg".into(), base64: "AAAA".into() };
    let images = backend.takes_images.then_some(Image { source, text_after: 5 }).into_iter().collect();
    let call = |id: &str| ToolCall { id: id.into(), name: "f".into(), arguments: r#"{"x": 1}"#.into() };
    let result = |id: &str| Message { call_id: Some(id.into()), ..Message::new(Role::Tool, "noon") };
    let messages = vec![
        Message { images, ..Message::new(Role::User, "See this.") },
        Message { tool_calls: vec![call("a"), call("b")], ..Message::new(Role::Assistant, "") },
        result("a"),
        result("b"),
    ];
    let settings = json!({
        "temperature": 0.5,
        "stop": ["x"],
        "tool_choice": { "type": "function", "function": { "name": "f" } },
        "response_format": { "type": "json_schema", "json_schema": { "name": "r", "schema": { "type": "object" } } },
    });
    Prompt { messages, settings: serde_json::from_value(settings).unwrap(), ..rich_prompt(backend) }
}

#[test]
fn requests_match_their_golden_files() {
    for backend in catalog() {
        let plain = prompt(&["Say \"é\"\n"]);
        let mut cases = vec![
            ("the defaults", target(backend.name), plain.clone()),
            (
                "a full prompt, with stream and ignore_eos off",
                Target { stream: false, ignore_eos: Some(false), ..target(backend.name) },
                rich_prompt(backend),
            ),
        ];
        if backend.task == Task::Text {
            cases.push(("tool calls and a row's settings", target(backend.name), agents_prompt(backend)));
        }
        let other_paths = [
            ("ollama", "/api/generate"),
            ("jetstream", "/v1/generate"),
            ("tgi", "/"),
            ("triton", "/v2/models/tensorrt_llm/generate_stream"),
        ];
        for (_, path) in other_paths.into_iter().filter(|(name, _)| *name == backend.name) {
            cases.push((
                "another endpoint",
                Target { path: Some(path.to_owned()), ..target(backend.name) },
                plain.clone(),
            ));
        }
        let mut text = String::new();
        for (title, target, prompt) in cases {
            let codec = Codec::new(&target).unwrap();
            let body = String::from_utf8(codec.request(&prompt, Some("m"), false).unwrap().0.into()).unwrap();
            serde_json::from_str::<Value>(&body).unwrap();
            writeln!(text, "# {title}\nPOST {}\n{body}\n", codec.endpoint(Some("m")).path()).unwrap();
        }
        insta::with_settings!({
            snapshot_path => concat!(env!("CARGO_MANIFEST_DIR"), "/golden/requests"),
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(backend.name, text) });
    }
}

fn with_body(backend: &str, body: Value) -> Target {
    Target { body: serde_json::from_value(body).unwrap(), ..target(backend) }
}

#[test]
fn body_merges_deeply_and_a_null_removes_a_field() {
    let extra = json!({
        "parameters": { "details": null, "top_k": 5, "grammar": { "const": null } }, "absent": null, "stop": ["x"],
    });
    assert_eq!(
        body(&with_body("tgi", extra), &prompt(&["Hi"]), "m"),
        json!({
            "inputs": "Hi",
            "parameters": { "max_new_tokens": 8, "return_full_text": false, "top_k": 5, "grammar": { "const": null } },
            "stop": ["x"],
        })
    );
}

#[test]
fn the_chat_cap_has_the_one_name_that_the_server_takes() {
    let caps = |target: &Target, model| {
        let body = body(target, &prompt(&["Hi"]), model);
        (body["max_tokens"].as_u64(), body["max_completion_tokens"].as_u64())
    };
    for (url, model, expected) in [
        ("http://localhost:11434", "llama3", (Some(8), None)),
        ("http://gateway.test", "openai/gpt-oss-20b", (Some(8), None)),
        ("http://gateway.test", "olmo-2", (Some(8), None)),
        ("http://notapi.openai.com.test", "gpt-4o", (Some(8), None)),
        ("http://gateway.test", "o3-mini", (None, Some(8))),
        ("http://gateway.test", "openai/gpt-5.1", (None, Some(8))),
        ("https://api.openai.com/v1", "gpt-4o", (None, Some(8))),
        ("https://team.openai.azure.com/openai/v1", "mine", (None, Some(8))),
    ] {
        assert_eq!(caps(&target_at("openai-chat", url), model), expected, "{url} {model}");
    }
    assert_eq!(caps(&with_body("openai-chat", json!({ "max_completion_tokens": 3 })), "m"), (None, Some(3)));
    assert_eq!(caps(&with_body("openai-chat", json!({ "max_tokens": 3 })), "o3"), (Some(3), None));
}

#[test]
fn ignore_eos_is_on_except_where_it_would_be_refused() {
    for (backend, url, setting, expected) in [
        ("openai-chat", "http://server.test", None, Some(true)),
        ("openai-chat", "http://server.test", Some(false), None),
        ("openai-chat", "https://api.openai.com", None, None),
        ("openai-responses", "https://api.groq.com/openai/v1", None, None),
        ("openai", "https://api.openai.com", Some(true), Some(true)),
        ("anthropic", "http://server.test", None, None),
        ("anthropic", "http://server.test", Some(true), Some(true)),
    ] {
        let target = Target { ignore_eos: setting, ..target_at(backend, url) };
        assert_eq!(body(&target, &prompt(&["Hi"]), "m")["ignore_eos"].as_bool(), expected, "{backend} {url}");
    }
}

#[test]
fn a_prompt_echoed_on_request_is_not_the_first_token() {
    let codec = Codec::new(&with_body("openai", json!({ "echo": true }))).unwrap();
    let mut reader = reader(&codec, &prompt(&["Hi"]), 200);
    assert_eq!(reader.feed(b"data: {\"choices\":[{\"text\":\"Hi\"}]}\n\n").unwrap().events, 0);
    assert_eq!(reader.feed(b"data: {\"choices\":[{\"text\":\"Hi\"}]}\n\n").unwrap().events, 1);
}

#[test]
fn the_key_takes_the_backends_form_and_the_users_headers_win() {
    let headers = |backend, own: &[(&str, &str)]| {
        let headers = own.iter().map(|&(name, value)| (name.to_owned(), Secret::new(value))).collect();
        let target = Target { api_key: Some(Secret::new("k")), headers, ..target(backend) };
        let all = Codec::new(&target).unwrap().headers();
        all.iter().map(|(name, value)| format!("{name}: {}", value.expose())).collect::<Vec<_>>()
    };
    assert_eq!(headers("openai", &[]), ["content-type: application/json", "authorization: Bearer k"]);
    assert_eq!(
        headers("anthropic", &[("Anthropic-Version", "2")]),
        ["content-type: application/json", "x-api-key: k", "authorization: Bearer k", "Anthropic-Version: 2"]
    );
}

#[test]
fn model_lists_are_read_in_both_forms() {
    let models = |body: &str| ModelList::parse(body.as_bytes()).map(|list| list.names);
    assert_eq!(models(r#"{"models":[{"name":"x"}],"data":[{"id":"a"},{"id":"b"}]}"#).unwrap(), ["a", "b"]);
    assert_eq!(models(r#"{"models":[{"name":"a:latest"}]}"#).unwrap(), ["a:latest"]);
    assert_eq!(models(r#"{"object":"list","data":[]}"#), Some(Vec::new()));
    assert_eq!(models("<html>"), None);
}

#[test]
fn a_length_is_forced_only_if_the_request_says_so() {
    let forces = |target: Target| Codec::new(&target).unwrap().forces_length();
    let with_body = |field: &str, value: serde_json::Value| Target {
        body: [(field.to_owned(), value)].into_iter().collect(),
        ..target("openai")
    };
    assert_eq!(
        ["openai-chat", "triton", "ollama", "anthropic"].map(|it| forces(target(it))),
        [true, true, false, false]
    );
    assert!(forces(Target { ignore_eos: Some(true), ..target("anthropic") }));
    assert!(!forces(Target { ignore_eos: Some(false), ..target("openai") }));
    assert!(!forces(with_body("ignore_eos", false.into())) && !forces(with_body("max_tokens", 5.into())));
}
