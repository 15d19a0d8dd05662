//! OpenAI's text completions, as vLLM, SGLang, llama.cpp, Ollama and TGI also serve them.

use serde::Deserialize;

use super::usage::{self, Timings, Usage};
use crate::backend::body::Object;
use crate::backend::json::{First, Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, RequestContext};
use crate::measure::Failure;

pub const BACKEND: Backend = Backend::native("openai", encode, |_| Box::new(decode))
    .under_v1("/v1/completions")
    .with_openai_fields()
    .with_uniform_events()
    .with_aliases(&["vllm"]);

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let body = Object::for_request(request).optional("model", request.model).field("prompt", request.text());
    finish_request(body.field("max_tokens", request.max_tokens()), request)
}

/// The fields that text and chat completions share.
pub fn finish_request(body: Object, request: &RequestContext) -> Result<Vec<u8>, String> {
    body.field("stream", request.stream)
        .when(request.stream, |body| body.object("stream_options", |options| options.field("include_usage", true)))
        .optional("ignore_eos", request.ignore_eos_if_on())
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    choices: First<Choice<'a>>,
    usage: Option<Usage<'a>>,
    timings: Option<Timings<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    text: Raw<'a>,
    finish_reason: Raw<'a>,
}

fn decode(event: &str, state: &mut ReplyState) -> Result<(), Failure> {
    let event: Event = parse(event)?;
    if let Some(choice) = &event.choices.0 {
        state.answer(choice.text.text());
        state.finish_reason(choice.finish_reason)?;
    }
    usage::report(event.usage.as_ref(), event.timings.as_ref(), state);
    Ok(())
}
