//! JetStream's two HTTP fronts: the proxy at `/generate`, and its own server at `/v1/generate`.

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

fn encode(ask: &RequestContext) -> Result<Vec<u8>, String> {
    let body = Object::for_request(ask);
    if ask.path.ends_with(OWN_SERVER) {
        let body = body.object("text_content", |content| content.field("text", ask.text()));
        return body.field("max_tokens", ask.max_tokens()).finish();
    }
    body.field("prompt", ask.text())
        .field("max_tokens", ask.max_tokens())
        .optional("stream", ask.stream.then_some(true))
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

fn decode(event: &str, tally: &mut ReplyState) -> Result<(), Failure> {
    let event: Event = parse(event)?;
    if event.detail.is_set() {
        return Err(error_body::in_stream(event.detail.0));
    }
    // An older proxy ignores `stream`.
    tally.streamed &= event.response.is_null();
    tally.answer(event.response.text());
    tally.answer(event.text.text());
    if let Some(sample) = event.stream_content.and_then(|content| content.samples.0) {
        tally.answer(sample.text.text());
        let mut total = tally.reply.output_tokens.unwrap_or(0);
        sample.token_ids.each(|_: Raw| total = total.saturating_add(1))?;
        tally.usage(None, Some(total));
    }
    Ok(())
}
