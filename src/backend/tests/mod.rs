//! Tests of the backends through `Codec` and `Reader`, and what they share.

mod event_templates;
mod limits;
mod requests;
mod routes;
mod templates;
mod transcripts;

use super::{Codec, Reader, Reply};
use crate::measure::Failure;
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
    let messages = texts.iter().map(|&text| Message { role: Role::User, text: text.to_owned() }).collect();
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
    /// Events in the pieces before the one with the first answer.
    reasoning: u32,
    ended: bool,
    reply: Reply,
}

fn replay<'a>(mut reader: Reader, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Success, Failure> {
    let (mut success, mut answered) = (Success::default(), false);
    for piece in pieces {
        let output = reader.feed(piece)?;
        answered |= output.answer;
        success.events += output.events;
        success.reasoning += if answered { 0 } else { output.events };
        success.ended = output.ended;
    }
    Ok(Success { reply: reader.finish()?, ..success })
}
