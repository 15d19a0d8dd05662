//! Datasets and tokenizers as a server sees them, and `benchrun plan`.

mod hub;
mod plans;
mod recorded;
mod sessions;

use std::collections::HashSet;

use crate::mock::Mock;
use crate::support::Project;

fn scenario(server: &Mock, dataset: &str, stage: &str) -> String {
    format!(
        "scenario \"a\" {{\n  target {{ url = \"{}\" }}\n  dataset {dataset}\n  stage s {{ {stage} }}\n}}\n",
        server.url
    )
}

fn prompts(server: &Mock) -> Vec<String> {
    server.posts().iter().map(|post| post.body["messages"][0]["content"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_row_cannot_change_the_template_or_the_request() {
    let (server, text) = (Mock::answering_after(0), r#""}], "stream": false, {{ 7 * 7 }} \n"#);
    let dataset = r#"file { path = "rows.csv"; template = "Say: {{ row.q }}"; output_tokens = 3; salt = false }"#;
    let project = Project::new()
        .file("rows.csv", format!("id,q\n1,\"{}\"\n", text.replace('"', "\"\"")))
        .file("a.bench", scenario(&server, dataset, "concurrency = 1; requests = 2"));
    project.run("a.bench").exits(0).says("has 1 usable row for 2 requests");
    assert_eq!(prompts(&server), [format!("Say: {text}"), format!("Say: {text}")]);
    assert_eq!(server.posts()[0].body["stream"], true);
}

#[test]
fn two_runs_send_the_same_rows_in_the_same_order_under_other_salts() {
    let server = Mock::answering_after(0);
    let row =
        |n| format!(r#"{{"conversations": [{{"from": "human", "value": "q{n}"}}, {{"from": "gpt", "value": "a"}}]}}"#);
    let project = Project::new()
        .file("chats.jsonl", (0..6).map(row).collect::<Vec<_>>().join("\n"))
        .file("a.bench", scenario(&server, r#"sharegpt { path = "chats.jsonl" }"#, "concurrency = 1; requests = 6"));
    project.run("a.bench").exits(0);
    project.run("a.bench").exits(0);
    let prompts = prompts(&server);
    let (mut salts, rows): (Vec<_>, Vec<_>) = prompts.iter().map(|prompt| prompt.split_once('\n').unwrap()).unzip();
    assert_eq!(rows[..6], rows[6..]);
    salts.sort();
    salts.dedup();
    assert_eq!(salts.len(), 2);
}

#[test]
fn a_reused_row_is_never_sent_twice_unchanged() {
    let server = Mock::answering_after(0);
    let project = Project::new().file("rows.txt", "one\ntwo\n").file(
        "a.bench",
        scenario(&server, r#"file { path = "rows.txt"; output_tokens = 3 }"#, "concurrency = 1; requests = 8"),
    );
    let finished = project.run("a.bench").exits(0);
    assert_eq!(prompts(&server).into_iter().collect::<HashSet<_>>().len(), 8);
    assert!(!format!("{finished:?}").contains("reused"), "{finished:?}");
}

#[test]
fn a_file_in_a_legacy_encoding_is_refused_before_any_load() {
    let server = Mock::answering_after(0);
    let project = Project::new()
        .file("rows.csv", b"prompt\n\xc3\xe4\xe5 \xec\xee\xe9?\n")
        .file("a.bench", scenario(&server, r#"file { path = "rows.csv" }"#, "rate = 5; requests = 1"));
    project.run("a.bench").exits(2).says("it is not UTF-8 text at line 2; save it as UTF-8");
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_file_with_no_usable_row_stops_everything_before_any_load() {
    let server = Mock::answering_after(0);
    let project = Project::new()
        .file("rows.jsonl", r#"{"title": "a", "body": "b"}"#)
        .file("a.bench", scenario(&server, r#"file { path = "rows.jsonl" }"#, "rate = 5; requests = 1"));
    for command in ["run", "check", "plan"] {
        let finished = project.run(&format!("{command} a.bench")).exits(2);
        finished.says("a.bench:3").says("has no usable rows").says("fields found: `title`, `body`").says("`prompt`");
    }
    assert_eq!(server.connections(), 0);
}
