//! `expect`, and bounds on one kind of error.

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::support::Project;

const FOUR: &str = "stage s { concurrency = 1; requests = 4 }";

/// It streams each of a request's deltas as an event.
fn streaming(deltas: impl Fn(usize) -> Vec<Value> + Send + Sync + 'static) -> Mock {
    Mock::new(move |request, wire| {
        wire.begin()?;
        for delta in deltas(request.number) {
            wire.chunk(&format!("data: {}\n\n", json!({ "choices": [{ "delta": delta }] })))?;
        }
        wire.end(3)
    })
}

fn saying(replies: &'static [&'static str]) -> Mock {
    streaming(|number| replies[number % replies.len()].chars().map(|it| json!({ "content": it })).collect())
}

fn expecting(server: &Mock, expect: &str, target_keys: &str, body: &str) -> Project {
    let scenario =
        server.scenario(target_keys, body).replace("tokens = 3 }", &format!("tokens = 64; expect = {expect} }}"));
    Project::new().file("a.bench", scenario)
}

fn error_kinds(project: &Project) -> Vec<Value> {
    project.json_lines("out/requests.jsonl").iter().map(|request| request["error"]["kind"].clone()).collect()
}

#[test]
fn a_reply_that_misses_is_invalid_and_is_not_saved() {
    let server = saying(&[r#"<think>x</think> {"n": 1}"#, r#"{"n": "zqxj"}"#, "zqxj zqxj", r#"{"n": 1"#]);
    for (expect, misses) in [("json", [2, 3]), ("json_schema(\"n.json\")", [1, 3]), (r#"matches("zq.j")"#, [0, 3])] {
        let project = expecting(&server, expect, "", FOUR);
        project.write("n.json", "\u{feff}{ \"properties\": { \"n\": { \"type\": \"integer\" } } }");
        let finished = project.run("a.bench --out out").exits(1).says("invalid");
        let misses = |index: usize| misses.contains(&index) || (index == 2 && expect.starts_with("json"));
        let expected: Vec<_> = (0..4).map(|index| json!(misses(index).then_some("invalid"))).collect();
        assert_eq!(error_kinds(&project), expected, "{expect}");
        let files =
            std::fs::read_dir(project.path("out")).unwrap().map(|it| std::fs::read(it.unwrap().path()).unwrap());
        assert!(files.chain([finished.stdout.into()]).all(|bytes| !String::from_utf8_lossy(&bytes).contains("zqxj")));
    }
    assert!(server.posts().iter().all(|post| post.body["ignore_eos"].is_null()));
}

#[test]
fn tool_calls_are_put_together_from_their_pieces() {
    let piece = |index: u32, function: Value| json!({ "tool_calls": [{ "index": index, "function": function }] });
    let server = streaming(move |number| {
        let (name, last) = [("add", "2}"), ("add", "\"two\"}"), ("other", "2}"), ("add", "2")][number];
        let opening = |index, name| piece(index, json!({ "name": name, "arguments": "{\"a\":" }));
        let closing = |index, text| piece(index, json!({ "arguments": text }));
        vec![opening(0, "add"), opening(1, name), closing(0, "1"), closing(0, "}"), closing(1, last)]
    });
    let tools =
        json!([{ "function": { "name": "add", "parameters": { "properties": { "a": { "type": "integer" } } } } }]);
    let project = expecting(&server, "tool_call", &format!("body = {}", json!({ "tools": tools })), FOUR);
    project.run("a.bench --out out").exits(1).says("did not declare").says("/properties/a/type");
    assert_eq!(error_kinds(&project), [Value::Null, json!("invalid"), json!("invalid"), json!("invalid")]);
}

#[test]
fn what_could_never_be_checked_is_refused_before_any_load() {
    let server = Mock::routed(None, |_, wire| wire.whole(200, "{}"));
    let remote = json!({ "$ref": format!("{}/schema.json", server.url) }).to_string();
    for (expect, schema, cause) in [
        ("matches(\"(\")", "", "unclosed group"),
        ("json_schema(\"absent.json\")", "", "cannot be read"),
        ("json_schema(\"s.json\")", "{", "is not JSON"),
        ("json_schema(\"s.json\")", r#"{"type": "nonsense"}"#, "does not compile"),
        ("json_schema(\"s.json\")", &remote, "never fetched"),
        ("json_schema(\"s.json\")", r#"{"$ref": "file:///a.bench"}"#, "never fetched"),
        ("tool_call", "", "declares no tool"),
        ("yaml", "", "`expect` must be"),
    ] {
        expecting(&server, expect, "", FOUR).file("s.json", schema).run("a.bench").exits(2).says(cause);
    }
    let row = |kind: &str| json!({ "prompt": "hi", "tools": [{ "name": "f", "parameters": { "type": kind } }] });
    let dataset = "stage s { rate = inf; requests = 1; dataset file { path = \"rows.jsonl\"; expect = tool_call } }";
    let project = Project::new().file("a.bench", server.scenario("", dataset));
    project.write("rows.jsonl", format!("{}\n{}\n", row("object"), row("dict")));
    project.run("a.bench").exits(2).says("line 2 has a tool `f` whose schema does not compile");
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_bound_on_one_kind_of_error_counts_and_excuses_only_that_kind() {
    let server = Mock::new(|request, wire| match request.number % 4 {
        0 => wire.whole(429, "busy"),
        1 => wire.whole(500, "broken"),
        _ => wire.reply(3),
    });
    let run = |rules: &str| {
        let project = Project::new().file("a.bench", server.scenario("", &format!("{FOUR}\n{rules}")));
        (project.run("a.bench --out out"), project)
    };
    let busy = "assert error_rate(\"http_429\") <= 25%";
    run(busy).0.exits(1).says("1 of 4 requests failed (1 http_5xx)");
    let (finished, project) =
        run(&format!("{busy}\nassert errors(\"http_5xx\") <= 1\nassert errors(\"timeout\") == 0"));
    finished.exits(0);
    project.run("judge a.bench --results out").exits(0);
    run("assert error_rate < 60%\nassert errors(\"http_429\") < 1").0.exits(1).says("measured 1");
    run("assert errors(\"timout\") < 1").0.exits(2).says("did you mean `timeout`");
}

#[test]
fn a_record_names_its_datasets_row() {
    let server = Mock::answering_after(0);
    let dataset = "stage s { concurrency = 1; requests = 6; dataset file { path = \"rows.csv\"; output_tokens = 3 } }";
    let project =
        Project::new().file("a.bench", server.scenario("", dataset)).file("rows.csv", "prompt\nrow 1\nrow 2\nrow 3\n");
    project.run("a.bench --out out").exits(0);
    for (record, post) in project.json_lines("out/requests.jsonl").iter().zip(server.posts()) {
        let prompt = post.body["messages"][0]["content"].as_str().unwrap();
        assert!(prompt.ends_with(&format!("row {}", record["row"])), "{record} for {prompt}");
    }
}
