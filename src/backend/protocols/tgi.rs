//! Text Generation Inference's own API: an event a token, the last of which repeats the whole text.

use serde::Deserialize;

use crate::backend::body::Object;
use crate::backend::json::{First, Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, RequestContext};
use crate::backend::tokens::ledger::Content;
use crate::measure::Failure;

pub const BACKEND: Backend =
    Backend { stream_path: Some("/generate_stream"), ..Backend::native("tgi", encode, |_| Box::new(decode)) };

/// No sampling parameter is sent: the server rejects the usual neutral ones, `temperature` 0 and `top_p` 1.
fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    Object::for_request(request)
        .field("inputs", request.text())
        .object("parameters", |parameters| {
            parameters
                .field("max_new_tokens", request.max_tokens())
                .field("details", true)
                .field("return_full_text", false)
        })
        // At `/`, as on hosted endpoints, this field chooses and not the path.
        .optional("stream", request.path.ends_with('/').then_some(request.stream))
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    token: Option<Token<'a>>,
    generated_text: Raw<'a>,
    details: Option<Details<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Token<'a> {
    text: Raw<'a>,
    special: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Details<'a> {
    finish_reason: Raw<'a>,
    generated_tokens: Raw<'a>,
    input_length: Raw<'a>,
}

fn decode(event: &str, state: &mut ReplyState) -> Result<(), Failure> {
    // `/` wraps a whole reply in a list.
    let event: Event =
        if event.starts_with('[') { parse::<First<_>>(event)?.0.unwrap_or_default() } else { parse(event)? };
    match &event.token {
        Some(token) if token.special.is_set() || token.text.text().is_empty() => state.ledger.note(Content::NoText),
        Some(token) => state.answer(token.text.text()),
        None if state.has_output => {}
        None => state.answer(event.generated_text.text()),
    }
    if let Some(details) = &event.details {
        state.finish_reason(details.finish_reason)?;
        state.usage(details.input_length.count(), details.generated_tokens.count());
    }
    if !event.generated_text.is_null() {
        state.end();
    }
    Ok(())
}
