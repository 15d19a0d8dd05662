//! OpenAI's text completions, as vLLM, SGLang, llama.cpp, Ollama and TGI also serve them.

use serde::Deserialize;

use super::completion;
use crate::backend::body::Object;
use crate::backend::json::Raw;
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, Decoder, RequestContext, Settings, unchanged};
use crate::measure::Failure;

pub const BACKEND: Backend = Backend::native("openai", encode, decoder)
    .under_v1("/v1/completions")
    .replaying("prompt", &["size"])
    .with_openai_fields()
    .with_settings(SETTINGS, unchanged)
    .with_uniform_events()
    .with_aliases(&["vllm"]);

const SETTINGS: Settings = &[
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("min_p", "min_p"),
    ("frequency_penalty", "frequency_penalty"),
    ("presence_penalty", "presence_penalty"),
    ("repetition_penalty", "repetition_penalty"),
    ("seed", "seed"),
    ("stop", "stop"),
    ("response_format", "response_format"),
];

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
struct Choice<'a> {
    index: Raw<'a>,
    text: Raw<'a>,
    finish_reason: Raw<'a>,
}

fn decoder(request: &RequestContext) -> Decoder {
    let choices = request.choices;
    Box::new(move |event, state| completion::decode::<Choice>(event, choices, state))
}

impl<'a> completion::Choice<'a> for Choice<'a> {
    fn index(&self) -> Raw<'a> {
        self.index
    }

    fn report(&self, state: &mut ReplyState) -> Result<(), Failure> {
        state.answer(self.text.text());
        state.token_if_empty(self.text);
        state.finish_reason(self.finish_reason)
    }
}
