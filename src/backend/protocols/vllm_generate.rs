//! vLLM's old demo server. Each event repeats the prompt and all the output so far, and nothing is counted.

use serde::Deserialize;

use crate::backend::body::Object;
use crate::backend::framing::Framing;
use crate::backend::json::{First, Raw, parse};
use crate::backend::spec::{Backend, Decoder, RequestContext};

pub const BACKEND: Backend = Backend {
    framing: Framing::Lines,
    marks_its_end: false,
    echoes: true,
    ..Backend::native("vllm-generate", encode, decoder)
};

/// The server fails on any field that is no sampling parameter, `model` included.
fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    Object::for_request(request)
        .field("prompt", request.text())
        .field("max_tokens", request.max_tokens())
        .field("stream", request.stream)
        .field("ignore_eos", request.ignore_eos)
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    text: First<Raw<'a>>,
}

fn decoder(_: &RequestContext) -> Decoder {
    let mut seen = 0;
    Box::new(move |event, state| {
        state.answer_so_far(parse::<Event>(event)?.text.0.unwrap_or_default().text(), &mut seen);
        Ok(())
    })
}
