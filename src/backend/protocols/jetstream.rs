//! JetStream's two HTTP APIs: the proxy at `/generate`, and its own server at `/v1/generate`.

use serde::Deserialize;

use crate::backend::body::Object;
use crate::backend::error_body;
use crate::backend::framing::Framing;
use crate::backend::json::{First, Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, RequestContext};
use crate::measure::Failure;

const OWN_SERVER: &str = "/v1/generate";

pub const BACKEND: Backend = Backend {
    health: "/healthcheck",
    framing: Framing::Concatenated,
    marks_its_end: false,
    ..Backend::native("jetstream", encode, |_| Box::new(decode))
};

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let body = Object::for_request(request);
    if request.path.ends_with(OWN_SERVER) {
        let body = body.object("text_content", |content| content.field("text", request.text()));
        return body.field("max_tokens", request.max_tokens()).finish();
    }
    body.field("prompt", request.text())
        .field("max_tokens", request.max_tokens())
        .optional("stream", request.stream.then_some(true))
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    text: Raw<'a>,
    response: Raw<'a>,
    detail: Raw<'a>,
    #[serde(rename = "streamContent")]
    stream_content: Option<Samples<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Samples<'a> {
    samples: First<Sample<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Sample<'a> {
    text: Raw<'a>,
    #[serde(rename = "tokenIds")]
    token_ids: Raw<'a>,
}

fn decode(event: &str, state: &mut ReplyState) -> Result<(), Failure> {
    let event: Event = parse(event)?;
    if event.detail.is_set() {
        return Err(error_body::in_stream(event.detail.0));
    }
    // An older proxy ignores `stream`.
    state.streamed &= event.response.is_null();
    state.answer(event.response.text());
    state.answer(event.text.text());
    if let Some(sample) = event.stream_content.and_then(|content| content.samples.0) {
        state.answer(sample.text.text());
        let mut total = state.reply.output_tokens.unwrap_or(0);
        sample.token_ids.each(|_: Raw| total = total.saturating_add(1))?;
        state.usage(None, Some(total));
    }
    Ok(())
}
