//! Tests of the backends through `Codec` and `Reader`, and what they share.

mod event_templates;
mod limits;
mod requests;
mod routes;
mod templates;
mod tokens;
mod transcripts;

use super::{Codec, Reader, Reply};
use crate::measure::{Failure, Moment, Record};
use crate::plan::{Address, Custom, Framing, Target};
use crate::workload::{Message, Prompt, Role};

fn target_at(backend: &str, url: &str) -> Target {
    let custom = (backend == "custom").then(|| custom(r#"{"prompt": {{ prompt }}}"#));
    Target { url: Some(Address::new(url.parse().unwrap())), custom, ..Target::new("test", backend) }
}

fn target(backend: &str) -> Target {
    target_at(backend, "http://server.test")
}

fn custom(request: &str) -> Custom {
    Custom {
        request: request.to_owned(),
        framing: Framing::Sse,
        text_pointer: "/text".to_owned(),
        input_tokens_pointer: None,
        output_tokens_pointer: None,
        error_pointer: None,
        done_pointer: None,
    }
}

fn prompt(texts: &[&str]) -> Prompt {
    let messages = texts.iter().map(|&text| Message::new(Role::User, text)).collect();
    Prompt { messages, input_tokens: 3, output_tokens: 8, ..Prompt::default() }
}

fn body(target: &Target, prompt: &Prompt, model: &str) -> serde_json::Value {
    serde_json::from_slice(&Codec::new(target).unwrap().request(prompt, Some(model), false).unwrap().0).unwrap()
}

fn reader(codec: &Codec, prompt: &Prompt, status: u16) -> Reader {
    let (_, mut reader) = codec.request(prompt, Some("m"), true).unwrap();
    reader.begin(status);
    reader
}

#[derive(Debug, Default, PartialEq)]
struct Success {
    events: u32,
    /// Events with text before the first answer.
    reasoning: u32,
    ended: bool,
    reply: Reply,
}

/// The events come a millisecond apart, and only those with text are counted.
fn replay<'a>(mut reader: Reader, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Success, Failure> {
    let (mut events, mut ended) = (0, false);
    for piece in pieces {
        let output = reader.feed(piece)?;
        (events, ended) = (events + output.events, output.ended);
    }
    let reply = reader.finish()?;
    let mut record = record_of((0..events).map(f64::from));
    reader.settle(None, &mut record);
    let Some(first) = record.first_token else { return Ok(Success { ended, reply, ..Success::default() }) };
    let times = [0].iter().chain(&record.gaps).scan(first.micros(), |micros, gap| {
        *micros += u64::from(*gap);
        Some(*micros)
    });
    let is_reasoning = |micros: &u64| record.first_answer.is_none_or(|answer| *micros < answer.micros());
    let events = record.gaps.len() as u32 + record.token_timing().choices;
    Ok(Success { events, reasoning: times.filter(is_reasoning).count() as u32, ended, reply })
}

/// A request that was sent at 0, with events at these milliseconds.
fn record_of(times: impl IntoIterator<Item = f64>) -> Record {
    let times: Vec<Moment> = times.into_iter().map(Moment::from).collect();
    Record {
        sent: Some(Moment::default()),
        first_token: times.first().copied(),
        last_token: times.last().copied(),
        gaps: times.array_windows().map(|[a, b]| (*b - *a).as_micros() as u32).collect(),
        ..Record::default()
    }
}
