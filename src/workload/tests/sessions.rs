//! Sessions: when each request is due, how long it is, and what it shares with the others.

use itertools::Itertools;
use serde_json::{Value, json};

use super::*;

fn source(path: PathBuf) -> SessionsSource {
    SessionsSource {
        path,
        limits: RowLimits::default(),
        time_unit: None,
        block_tokens: None,
        scale: 1.0,
        max_think_time: None,
    }
}

fn request(t: u32, tokens: u32, ids: &[u32], think_time: u32) -> Value {
    json!({ "t": t, "in": tokens, "out": 20, "hash_ids": ids, "api_time": 2, "think_time": think_time })
}

/// Two subagents that the parent waits for, and one that it does not. The second counts its times from the session's start.
fn agent() -> Value {
    let subagent =
        |t, status, requests: &[Value]| json!({ "type": "subagent", "t": t, "status": status, "requests": requests });
    json!({ "block_size": 100, "requests": [
        request(0, 250, &[1, 2], 0),
        subagent(5, "completed", &[request(0, 100, &[7], 0), request(3, 200, &[7, 8], 1)]),
        subagent(6, "completed", &[request(6, 100, &[7], 0)]),
        subagent(7, "async_launched", &[request(0, 100, &[9], 0)]),
        request(32, 410, &[1, 2, 3, 4], 30),
    ] })
}

/// For each step: the one that it follows, its think time in seconds, and the subagents that it waits for.
fn outline(workload: &Workload, index: u64) -> Vec<(Option<usize>, u64, Vec<usize>)> {
    workload
        .conversation(draw(index))
        .steps
        .into_iter()
        .map(|it| (it.after, it.think_time.as_secs(), it.joins))
        .collect()
}

fn step_text(workload: &Workload, index: u64, step: usize) -> String {
    workload.step_prompt(draw(index), step).messages.remove(0).text
}

#[test]
fn subagents_start_after_their_parents_reply_and_the_parent_waits_for_them() {
    let folder = Folder::new();
    let capped = SessionsSource {
        max_think_time: Some(Duration::from_secs(10)),
        ..source(folder.file("a.json", agent().to_string()))
    };
    let workload = load(&plan(Source::Sessions(capped)));
    let expected = [
        (None, 0, vec![]),
        (Some(0), 3, vec![]),
        (Some(1), 1, vec![]),
        (Some(0), 4, vec![]),
        (Some(0), 5, vec![]),
        (Some(0), 10, vec![2, 3]),
    ];
    assert_eq!(outline(&workload, 0), expected);
    assert_eq!(workload.session_counts(0), Some(SessionCounts { sessions: 1, requests: 6, subagents: 3 }));
    assert_eq!(
        workload.request_lengths(draw(0)).iter().map(|it| it.input).collect_vec(),
        [250, 100, 200, 100, 100, 410]
    );
}

#[test]
fn blocks_are_shared_within_one_session_at_any_scale() {
    let folder = Folder::new();
    folder.file("README.md", "not a session");
    ["a.json", "b.json"].into_iter().for_each(|name| drop(folder.file(name, agent().to_string())));
    for (scale, words, shared) in [(1.0, 410, 200), (0.125, 51, 25)] {
        let workload = load(&plan(Source::Sessions(SessionsSource { scale, ..source(folder.0.path().into()) })));
        let last = step_text(&workload, 0, 5);
        assert_eq!(last.split(' ').count(), words);
        // The same session, another session, and the same one in the next pass.
        assert_eq!([0, 1, 2].map(|index| shared_words(&last, &step_text(&workload, index, 0))), [shared, 0, 0]);
    }
}

#[test]
fn a_session_ends_before_a_request_that_is_over_the_limits() {
    let folder = Folder::new();
    folder.file("a.json", agent().to_string());
    folder.file("b.json", json!({ "requests": [request(0, 900, &[], 0)] }).to_string());
    let limits = RowLimits { max_input_tokens: Some(300), ..RowLimits::default() };
    let workload = load(&plan(Source::Sessions(SessionsSource { limits, ..source(folder.0.path().into()) })));
    assert_eq!(outline(&workload, 0).len(), 5);
    assert_eq!(drops(&workload), ["1 row at or after a request over `max_input_tokens`, at line 1 of `b.json`"]);
    assert_eq!(
        workload.warnings()[1].help,
        ["1 row cut short before a request over `max_input_tokens`, at line 1 of `a.json`"]
    );
}

#[test]
fn rows_that_name_their_session_or_their_parent_are_joined() {
    let bailian = [(1, -1, 0, 32), (2, -1, 1, 16), (3, 1, 9, 48)].map(|(id, parent, time, tokens)| {
        let ids = (0..tokens / 16).map(|block| block + if id == 2 { 50 } else { 0 }).collect_vec();
        json!({ "chat_id": id, "parent_chat_id": parent, "timestamp": time, "input_length": tokens, "output_length": 1, "hash_ids": ids })
    });
    let burstgpt =
        "Timestamp,Session ID,Elapsed time,Request tokens,Response tokens\n5,a,2,32,1\n16,a,1,48,1\n6,,1,16,1";
    let aiperf = r#"{"session_id": "a", "timestamp": 0, "input_length": 32, "output_length": 1}
        {"session_id": "a", "delay": 9000, "input_length": 48, "output_length": 1}
        {"session_id": "b", "timestamp": 1000, "input_length": 16, "output_length": 1}"#;
    let folder = Folder::new();
    for rows in [&bailian.iter().join("\n"), burstgpt, aiperf] {
        let workload = load(&plan(Source::Sessions(source(folder.file("trace", rows)))));
        assert_eq!(workload.trace_times(0).map(|time| time.as_secs()).collect_vec(), [0, 1], "{rows}");
        assert_eq!(outline(&workload, 0), [(None, 0, vec![]), (Some(0), 9, vec![])], "{rows}");
        assert_eq!(shared_words(&step_text(&workload, 0, 0), &step_text(&workload, 0, 1)), 32, "{rows}");
    }
}

#[test]
fn a_file_that_is_not_sessions_is_refused_with_the_cause() {
    let folder = Folder::new();
    assert_refused(Source::Sessions(source(folder.0.path().into())), "has no JSON, CSV or Parquet file");
    let refused =
        |row: Value, cause| assert_refused(Source::Sessions(source(folder.file("a.json", row.to_string()))), cause);
    refused(json!({ "requests": [{ "in": 5 }] }), "line 1: request 1 has no `out`");
    refused(json!({ "requests": [{ "in": 5, "out": 1, "think_time": "soon" }] }), "`think_time` is `soon`");
    refused(json!({ "block_size": 512, "requests": [request(0, 64, &[1, 2, 3, 4], 0)] }), "perhaps 16");
    refused(json!({ "input_length": 5, "output_length": 1 }), "with no `requests`, `session_id` or `chat_id`");
}
