//! Recorded bodies and rows' own settings, as a server receives them.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::support::{Finished, Project};

/// Sends `rows` in their order through a dataset of this kind and keys.
fn send(server: &Mock, target: &str, (kind, keys): (&str, &str), rows: &[Value], load: &str) -> (Project, Finished) {
    let scenario = format!(
        "scenario \"log\" {{\ntarget {{ url = \"{}\"; {target} }}\n\
         dataset {kind} {{ path = \"log.jsonl\"; shuffle = false; {keys} }}\nstage load {{ {load} }}\n}}",
        server.url
    );
    let project = Project::new().file("log.jsonl", rows.iter().join("\n")).file("a.bench", scenario);
    let finished = project.run("a.bench --out out");
    (project, finished)
}

fn bodies(server: &Mock) -> Vec<Value> {
    server.posts().into_iter().map(|post| post.body).collect()
}

fn chat(text: &str) -> Value {
    json!([{ "role": "user", "content": text }])
}

#[test]
fn a_body_goes_as_it_is_but_for_the_model_streaming_and_its_recorded_length() {
    let call = json!({ "id": "1", "type": "function", "function": { "name": "f", "arguments": "{}" } });
    let messages = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "{{ 1 + 1 }}", "name": "ann" },
        { "role": "assistant", "content": null, "tool_calls": [call] },
        { "role": "tool", "tool_call_id": "1", "content": "2" },
    ]);
    let tools =
        json!([{ "type": "function", "function": { "name": "f", "parameters": { "properties": { "api_key": {} } } } }]);
    let body =
        json!({ "model": "old", "messages": messages, "tools": tools, "max_completion_tokens": 900, "odd": [1] });
    let with = |mut body: Value, more: Value| {
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        body
    };
    let rows = [
        json!({ "url": "/v1/chat/completions", "body": body, "completion_tokens": 3 }),
        json!({ "request": { "body": body.to_string() }, "response": { "usage": { "completion_tokens": 3 } } }),
        with(body.clone(), json!({ "request_id": "7", "completion_tokens": 3 })),
        body.clone(),
    ];
    let server = Mock::answering_after(0);
    // The last reply is far below its cap, which is no length that was forced.
    send(&server, "", ("recorded", "salt = false"), &rows, "concurrency = 1; requests = 4").1.exits(0);
    let capped = with(body, json!({ "model": "mock", "stream": true, "stream_options": { "include_usage": true } }));
    let forced = with(capped.clone(), json!({ "max_completion_tokens": 3, "ignore_eos": true }));
    assert_eq!(bodies(&server), [forced.clone(), forced.clone(), forced, capped]);
}

#[test]
fn recorded_headers_keys_and_hosts_are_never_sent_on() {
    let (server, elsewhere) = (Mock::answering_after(0), Mock::answering_after(0));
    let body = json!({ "messages": chat("a"), "api_key": "sk-recorded", "api_base": elsewhere.url, "metadata": { "headers": { "x": "sk-recorded" } } });
    let url = format!("{}/v1/chat/completions", elsewhere.url);
    let rows = [json!({ "url": url, "headers": { "authorization": "Bearer sk-recorded" }, "body": body })];
    let finished = send(&server, "", ("recorded", ""), &rows, "concurrency = 1; requests = 1").1.exits(0);
    let (finished, post) = (finished.says("1 row with `api_key`, which may hold a key"), server.posts().remove(0));
    let seen = format!("{}{}{}", post.head, post.body, finished.stderr);
    assert!(!seen.contains("sk-recorded") && !seen.contains(&elsewhere.url), "{seen}");
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn each_pass_has_its_own_salt_and_a_row_may_keep_its_model() {
    let rows = ["a", "b"].map(|name| json!({ "model": name, "messages": chat(name) }));
    let server = Mock::answering_after(0);
    let (project, finished) =
        send(&server, "", ("recorded", "keep_model = true"), &rows, "concurrency = 1; requests = 3");
    finished.exits(0);
    let bodies = bodies(&server);
    let (salts, texts): (Vec<_>, Vec<_>) =
        bodies.iter().filter_map(|it| it["messages"][0]["content"].as_str()?.split_once('\n')).unzip();
    assert!(salts[0] == salts[1] && salts[0] != salts[2] && texts == ["a", "b", "a"]);
    for sent in [bodies.clone(), project.json_lines("out/requests.jsonl")] {
        assert_eq!(sent.iter().map(|it| &it["model"]).collect_vec(), ["a", "b", "a"]);
    }
}

#[test]
fn a_replay_keeps_the_times_and_a_sessions_rows_share_one_fresh_id() {
    let rows = [(4, "one"), (0, "one"), (2, "two")].map(
        |(time, session)| json!({ "timestamp": time, "session_id": session, "body": { "messages": chat(session) } }),
    );
    let (server, header) = (Mock::answering_after(0), "session_header = \"X-Session-Id\"");
    send(&server, header, ("recorded", ""), &rows, "replay = 4").1.exits(2).says("set `time_unit`");
    let run = || {
        let (project, _) = send(&server, header, ("recorded", "time_unit = s"), &rows, "replay = 4");
        let records = project.json_lines("out/requests.jsonl");
        let due = |index, turn| {
            records.iter().find(|it| it["index"] == index && it["turn"] == turn).unwrap()["due_ms"].as_f64().unwrap()
        };
        let first_reply = records.iter().find(|it| it["index"] == 0).unwrap()["done_ms"].as_f64().unwrap();
        assert_eq!([due(0, 1), due(1, 1), due(0, 2)], [0.0, 500.0, first_reply.max(1000.0)]);
    };
    (0..2).for_each(|_| run());
    let id = |head: &str| head.lines().find_map(|line| line.strip_prefix("x-session-id: ")).unwrap().to_owned();
    let requests_by_id = server.posts().iter().map(|post| id(&post.head)).counts();
    assert_eq!(requests_by_id.into_values().sorted().collect_vec(), [1, 1, 2, 2]);
}

#[test]
fn a_row_of_another_api_is_named_before_any_load() {
    let rows = [
        json!({ "url": "/v1/embeddings", "body": { "input": "a" } }),
        json!({ "system": "Be brief.", "messages": chat("a") }),
        json!({ "prompt": "a" }),
    ];
    let server = Mock::answering_after(0);
    let finished = send(&server, "", ("recorded", ""), &rows, "rate = 1; requests = 1").1.exits(2);
    let finished = finished
        .says("another endpoint than the backend's, at line 1")
        .says("another API than the backend's, at line 2");
    finished.says("no prompt in the form of the backend's API, at line 3");
    send(&server, "backend = \"tgi\"", ("recorded", ""), &rows, "rate = 1; requests = 1")
        .1
        .exits(2)
        .says("cannot send recorded");
    assert!(server.posts().is_empty());
}

#[test]
fn a_rows_settings_are_sent_under_the_targets_and_its_grammar_leaves_the_length_open() {
    let format = json!({ "type": "json_object" });
    let rows = [
        json!({ "messages": chat("a"), "max_tokens": 50, "temperature": 0.5, "top_p": 0.5, "response_format": format }),
    ];
    let server = Mock::answering_after(0);
    send(&server, "body = { \"top_p\": 1 }", ("file", ""), &rows, "concurrency = 1; requests = 1").1.exits(0);
    let body = bodies(&server).remove(0);
    let sent = ["temperature", "top_p", "response_format", "ignore_eos"].map(|name| body[name].clone());
    assert_eq!(sent, [json!(0.5), json!(1), format, Value::Null]);
}
