//! Streams whose true pace is known, and the metrics that their records give.

use serde_json::{Value, json};

use super::*;
use crate::measure::{ErrorKind, TokenTiming};
use crate::plan::RequestMetric::{AnswerTtft, Latency, MaxItl, Tpot, Ttft};

/// Each event comes this many milliseconds after the one before.
type Script = Vec<(f64, Value)>;

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta }] })
}

fn text(text: &str) -> Value {
    delta(json!({ "content": text }))
}

fn times(count: usize, wait: f64, event: Value) -> Script {
    vec![(wait, event); count]
}

fn finish(wait: f64, reason: &str, usage: Value) -> Script {
    let choices = json!([{ "index": 0, "delta": {}, "finish_reason": reason }]);
    vec![(wait, json!({ "choices": choices })), (0.0, json!({ "choices": [], "usage": usage }))]
}

fn tokens(count: u32) -> Value {
    json!({ "prompt_tokens": 16, "completion_tokens": count })
}

fn try_play(target: &Target, scripts: &[Script]) -> Result<(Record, Reply), Failure> {
    let mut reader = reader(&Codec::new(target).unwrap(), &prompt(&["Hi"]), 200);
    let (mut now, mut stamps) = (0.0, Vec::new());
    for (wait, event) in scripts.concat() {
        now += wait;
        let output = reader.feed(format!("data: {event}\n\n").as_bytes())?;
        stamps.extend((0..output.events).map(|_| now));
    }
    let reply = reader.finish()?;
    let mut record = Record { output_tokens: reply.output_tokens, ..record_of(stamps) };
    reader.settle(Some(&reply), &mut record);
    Ok((record, reply))
}

fn play(scripts: &[Script]) -> Record {
    try_play(&target("openai-chat"), scripts).unwrap().0
}

fn with_body(body: Value) -> Target {
    Target { body: body.as_object().unwrap().clone(), ..target("openai-chat") }
}

#[test]
fn tokens_with_no_text_are_timed_wherever_they_come() {
    let (words, empty) = (times(3, 40.0, text(" a")), times(10, 40.0, text("")));
    for parts in [[&words, &empty, &empty], [&empty, &words, &empty], [&empty, &empty, &words]] {
        let record = play(&[parts.map(Vec::clone).concat(), finish(0.0, "length", tokens(23))]);
        assert_eq!([Ttft, Tpot, MaxItl, Latency].map(|it| record.value(it)), [40.0, 40.0, 40.0, 920.0].map(Some));
        assert_eq!(record.token_timing, None);
    }
}

#[test]
fn empty_events_that_the_server_did_not_count_hide_no_wait() {
    let keep_alive = times(4, 100.0, text(""));
    let word = times(1, 100.0, text(" a"));
    for (reason, count) in [("length", 2), ("stop", 2), ("stop", 3)] {
        let script = [keep_alive.clone(), word.clone(), keep_alive.clone(), word.clone()].concat();
        let record = play(&[script, finish(0.0, reason, tokens(count))]);
        assert_eq!([Ttft, MaxItl].map(|it| record.value(it)), [Some(500.0); 2], "{reason}, {count}");
    }
    let opened = play(&[times(1, 1.0, text("")), times(5, 40.0, text(" a")), finish(40.0, "stop", tokens(6))]);
    assert_eq!([Ttft, Tpot].map(|it| opened.value(it)), [41.0, 40.0].map(Some));
}

#[test]
fn latency_runs_to_the_finish_only_if_tokens_were_made_after_the_last_text() {
    let latency = |count| play(&[times(3, 10.0, text(" a")), finish(70.0, "length", tokens(count))]).value(Latency);
    assert_eq!([latency(3), latency(10)], [Some(30.0), Some(100.0)]);
}

#[test]
fn a_reply_with_no_text_succeeds_only_if_its_length_was_forced() {
    let script = [times(2, 40.0, text("")), finish(40.0, "length", tokens(3))];
    assert_eq!([Ttft, Tpot].map(|it| play(&script).value(it)), [Some(40.0); 2]);
    let unforced = Target { ignore_eos: Some(false), ..target("openai-chat") };
    assert_eq!(try_play(&unforced, &script).unwrap_err().kind, ErrorKind::Empty);
    assert_eq!(try_play(&target("openai-chat"), &[finish(1.0, "stop", tokens(1))]).unwrap_err().kind, ErrorKind::Empty);
}

#[test]
fn reasoning_is_counted_once_and_timed_only_if_it_was_streamed() {
    let usage = |completion: u32| {
        let details = json!({ "reasoning_tokens": 90 });
        json!({ "prompt_tokens": 16, "completion_tokens": completion, "total_tokens": 116, "completion_tokens_details": details })
    };
    let (thoughts, answer) = (times(90, 22.0, delta(json!({ "reasoning": " hm" }))), times(10, 22.0, text(" a")));
    for completion in [10, 100] {
        for shown in [thoughts.clone(), times(1, 1_000.0, json!({}))] {
            let record = play(&[shown, answer.clone(), finish(0.0, "stop", usage(completion))]);
            assert_eq!((record.output_tokens, record.value(Tpot)), (Some(100), Some(22.0)));
        }
    }
}

#[test]
fn the_tokens_before_a_tool_call_are_a_range() {
    let call = delta(json!({ "tool_calls": [{ "function": { "arguments": "x" } }] }));
    let script = [times(1, 400.0, call.clone()), times(20, 40.0, call), finish(400.0, "tool_calls", tokens(40))];
    let record = play(&script);
    let TokenTiming { fewest_early, early_tokens, most_early, held_tokens, .. } = record.token_timing.unwrap();
    assert_eq!((fewest_early, early_tokens, most_early, held_tokens), (1, 10, 19, 18));
    assert_eq!([Tpot, Latency].map(|it| record.value(it)), [40.0, 1600.0].map(Some));
}

#[test]
fn the_tokens_of_the_first_event_were_made_before_the_span() {
    let counted = |made| json!({ "choices": [{ "delta": { "content": "abc" } }], "usage": tokens(made) });
    let running = play(&[vec![(240.0, counted(8)), (240.0, counted(16))], finish(0.0, "length", tokens(16))]);
    let by_words = play(&[times(5, 120.0, text(" a b c d")), finish(0.0, "length", tokens(20))]);
    let one_first = [times(1, 9.0, text(" a")), times(5, 120.0, text(" a b c d")), finish(0.0, "length", tokens(21))];
    assert_eq!([running, by_words, play(&one_first)].map(|it| it.value(Tpot)), [Some(30.0); 3]);
}

#[test]
fn each_choice_has_its_own_pace_and_must_finish() {
    let choice =
        |index: u32, reason: Value| json!({ "index": index, "delta": { "content": " a" }, "finish_reason": reason });
    let apart = |reason: Value| {
        let event = |index| json!({ "choices": [choice(index, reason.clone())] });
        vec![(39.0, event(1)), (1.0, event(0))]
    };
    let together = |reason: Value| times(1, 40.0, json!({ "choices": [choice(0, reason.clone()), choice(1, reason)] }));
    let target = with_body(json!({ "n": 2 }));
    for step in [&apart as &dyn Fn(Value) -> Script, &together] {
        let start = vec![step(Value::Null); 4].concat();
        let usage = times(1, 0.0, json!({ "usage": tokens(10) }));
        let (record, reply) = try_play(&target, &[start.clone(), step("length".into()), usage]).unwrap();
        assert_eq!([Tpot, MaxItl, Latency].map(|it| record.value(it)), [40.0, 40.0, 200.0].map(Some));
        assert_eq!(reply.as_history(10), (" a".repeat(5), 5));
        let cut = try_play(&target, &[start, finish(0.0, "stop", tokens(8))]);
        assert_eq!(cut.unwrap_err().kind, ErrorKind::Disconnected);
    }
    let stray = times(1, 1.0, json!({ "choices": [choice(2, "stop".into())] }));
    assert_eq!(try_play(&target, &[stray]).unwrap_err().kind, ErrorKind::BadResponse);
}

#[test]
fn the_answer_starts_after_the_closing_tag() {
    let first_answer = |texts: &[&str]| {
        let script = texts.iter().map(|it| (1.0, text(it))).collect();
        play(&[script, finish(0.0, "stop", tokens(texts.len() as u32))]).value(AnswerTtft)
    };
    assert_eq!(first_answer(&["<think>", "hm", "</think>", "\n\n", "Yes"]), Some(5.0));
    assert_eq!(first_answer(&["\n", "<th", "ink>a<", "</", "think>Yes"]), Some(5.0));
    assert_eq!(first_answer(&["hm", " so", "</think>", "Yes", "</think>", "No"]), Some(4.0));
    assert_eq!(first_answer(&["</think>", "Yes"]), Some(2.0));
    assert_eq!(first_answer(&["<think>", "hm"]), None);
    assert_eq!(first_answer(&["<thing>", "<think>", "a"]), Some(1.0));
}

#[test]
fn the_next_turn_gets_the_answer_and_never_an_empty_message() {
    let history = |text: &str, other: &str| {
        Reply { text: text.into(), other_text: other.into(), ..Reply::default() }.as_history(20)
    };
    assert_eq!(history("Yes.", "Let me think now"), ("Yes.".into(), 4));
    assert_eq!(history("<think>a</think>Yes.", ""), ("Yes.".into(), 4));
    assert_eq!(history("", "hm"), ("hm".into(), 20));
    assert_eq!(history("\n", ""), ("...".into(), 1));
}

#[test]
fn a_finish_reason_is_a_success_a_failure_or_unknown_and_kept() {
    let outcome = |reason| {
        let outcome = try_play(&target("openai-chat"), &[times(1, 1.0, text("a")), finish(0.0, reason, tokens(1))]);
        outcome.map(|(record, _)| record.finish_reason.unwrap()).map_err(|failure| failure.kind)
    };
    for reason in ["stop", "MAX_TOKENS", "never_seen"] {
        assert_eq!(outcome(reason), Ok(reason.to_owned()));
    }
    for reason in ["abort", "content_filter", "insufficient_system_resource", "SAFETY"] {
        assert_eq!(outcome(reason), Err(ErrorKind::ServerError));
    }
}

#[test]
fn counts_are_found_under_other_names() {
    let groq = times(1, 0.0, json!({ "x_groq": { "usage": tokens(5) } }));
    let deepseek = finish(0.0, "stop", json!({ "prompt_cache_hit_tokens": 6 }));
    let (_, reply) = try_play(&target("openai-chat"), &[times(1, 1.0, text("a")), deepseek, groq]).unwrap();
    assert_eq!((reply.output_tokens, reply.cached_tokens), (Some(5), Some(6)));
}

#[test]
fn a_grammar_turns_the_default_ignore_eos_off() {
    let ignores_eos = |extra| body(&with_body(extra), &prompt(&["Hi"]), "m")["ignore_eos"] == true;
    assert!(!ignores_eos(json!({ "response_format": { "type": "json_object" } })));
    assert!(!ignores_eos(json!({ "structured_outputs": { "regex": "a+" } })));
    assert!(!ignores_eos(json!({ "sampling_params": { "json_schema": "{}" } })));
    assert!(!ignores_eos(json!({ "tool_choice": "required" })));
    assert!(ignores_eos(json!({ "response_format": { "type": "text" }, "tool_choice": "auto", "grammar": null })));
}
