//! Replays golden/transcripts, whose README gives the format.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::*;
use crate::backend::catalog;
use crate::plan::{Custom, Framing};

struct Transcript {
    name: String,
    codec: Codec,
    prompt: Prompt,
    status: u16,
    expected: Value,
    body: Vec<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Given {
    status: Option<u16>,
    stream: Option<bool>,
    path: Option<String>,
    texts: Option<Vec<String>>,
    custom: Option<Map<String, Value>>,
}

impl Transcript {
    fn parse(backend: &str, text: &str) -> Self {
        let (name, rest) = text.split_once('\n').unwrap();
        let (given, rest) = rest.split_once("expect: ").unwrap();
        let (expected, body) = rest.split_once('\n').unwrap();
        let given = given.strip_prefix("given: ").map_or_else(Given::default, |it| serde_json::from_str(it).unwrap());
        let custom = given.custom.map(|keys| {
            let text = |key: &str| keys.get(key).and_then(|value| value.as_str()).map(String::from);
            Custom {
                request: "{}".into(),
                framing: match text("framing").as_deref() {
                    Some("sse") => Framing::Sse,
                    Some("ndjson") => Framing::Ndjson,
                    _ => Framing::Json,
                },
                text_pointer: text("text_pointer").unwrap(),
                input_tokens_pointer: text("input_tokens_pointer"),
                output_tokens_pointer: text("output_tokens_pointer"),
                error_pointer: text("error_pointer"),
                done_pointer: text("done_pointer"),
            }
        });
        let target = Target { stream: given.stream.unwrap_or(true), path: given.path, custom, ..target(backend) };
        let texts = given.texts.unwrap_or_else(|| vec!["Hi".to_owned()]);
        let body = body.split('␄').next().unwrap().replace('␀', "\0").replace('␍', "\r").replace('␂', "\u{feff}");
        Self {
            name: format!("{backend}: {name}"),
            codec: Codec::new(&target).unwrap(),
            prompt: prompt(&texts.iter().map(String::as_str).collect::<Vec<_>>()),
            status: given.status.unwrap_or(200),
            expected: serde_json::from_str(expected).unwrap(),
            body: body.into_bytes(),
        }
    }

    fn outcome<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Success, Failure> {
        replay(reader(&self.codec, &self.prompt, self.status), pieces)
    }
}

fn cases_of(backend: &str) -> Vec<Transcript> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("golden/transcripts/{backend}.txt"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    text.replace("\r\n", "\n").split("=== ").skip(1).map(|case| Transcript::parse(backend, case)).collect()
}

fn cases() -> Vec<Transcript> {
    catalog().iter().flat_map(|backend| cases_of(backend.name)).collect()
}

fn as_expectation(Success { events, reasoning, ended, reply }: Success) -> Value {
    let mut fields = json!({
        "events": events, "reasoning": reasoning, "ended": ended, "text": reply.text, "other": reply.other_text,
        "input": reply.input_tokens, "output": reply.output_tokens, "cached": reply.cached_tokens,
        "estimate": reply.estimated_output_tokens.filter(|_| reply.output_tokens.is_none()),
    });
    let blanks = [json!(null), json!(0), json!(false), json!("")];
    fields.as_object_mut().unwrap().retain(|_, value| !blanks.contains(value));
    fields
}

#[test]
fn every_transcript_gives_what_it_expects() {
    let mut wrong = Vec::new();
    for case in cases() {
        let found = match replay(reader(&case.codec, &case.prompt, case.status), case.body.chunks(1)) {
            Ok(success) => as_expectation(success),
            Err(Failure { kind, message }) => {
                let part = case.expected["says"].as_str().filter(|part| message.contains(part));
                json!({ "error": kind.name(), "says": part.unwrap_or(&message) })
            }
        };
        if found != case.expected {
            wrong.push(format!("{}\n  expected {}\n  found    {found}", case.name, case.expected));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn a_split_at_any_byte_changes_nothing() {
    for case in cases() {
        let expected = case.outcome(case.body.chunks(1));
        for at in 0..=case.body.len() {
            let (head, tail) = case.body.split_at(at);
            assert_eq!(case.outcome([head, b"", tail]), expected, "{}, split at {at}", case.name);
        }
    }
}

#[test]
fn every_backend_has_a_success_a_cut_and_if_it_streams_an_error_in_the_stream() {
    for backend in catalog() {
        let cases = cases_of(backend.name);
        let has = |error: Value| cases.iter().any(|case| case.expected["error"] == error);
        assert!(has(Value::Null) && has("disconnected".into()), "{}", backend.name);
        assert!(has("server_error".into()) || !backend.streams, "{}", backend.name);
    }
}

#[test]
fn a_reply_cut_anywhere_never_succeeds_with_part_of_its_text_if_its_end_is_marked() {
    for case in cases().iter().filter(|case| case.codec.backend.marks_its_end) {
        let Ok(whole) = case.outcome([case.body.as_slice()]) else { continue };
        for at in 0..case.body.len() {
            if let Ok(cut) = case.outcome([&case.body[..at]]) {
                assert_eq!(cut.reply.text, whole.reply.text, "{}, cut at {at}", case.name);
            }
        }
    }
}

#[test]
fn no_bytes_panic_a_reader_or_make_its_outcome_depend_on_the_pieces() {
    let cases = cases();
    let byte = prop_oneof![any::<u8>(), proptest::sample::select(&b"\r\n\0:\"\\{}[],u0d8-e"[..])];
    let edits = prop::collection::vec((any::<Index>(), 0..12usize, prop::collection::vec(byte, 0..6)), 0..5);
    let config =
        ProptestConfig { cases: 6000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    proptest!(config, |(case: Index, source: Index, foreign: bool, edits in edits, size in 1..40usize)| {
        let case = case.get(&cases);
        let mut bytes = if foreign { source.get(&cases) } else { case }.body.clone();
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + removed), inserted);
        }
        prop_assert_eq!(case.outcome(bytes.chunks(size)), case.outcome([bytes.as_slice()]), "{}", &case.name);
    });
}
