//! DeepSpeed-MII's REST gateway, which does not stream. The model's name is the deployment's.

use serde::Deserialize;

use crate::backend::body::Object;
use crate::backend::json::{First, Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, RequestContext};
use crate::measure::Failure;
use crate::plan::Task;

pub const BACKEND: Backend = Backend {
    path: "/mii/{model}",
    health: "/healthz",
    ..Backend::native("deepspeed-mii", encode, |_| Box::new(decode)).unstreamed(Task::Text)
};

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    Object::for_request(request)
        .field("prompts", [request.text()])
        .field("max_new_tokens", request.max_tokens())
        .field("ignore_eos", request.ignore_eos)
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Generation<'a> {
    generated_text: Raw<'a>,
    prompt_length: Raw<'a>,
    generated_length: Raw<'a>,
    finish_reason: Raw<'a>,
}

fn decode(event: &str, state: &mut ReplyState) -> Result<(), Failure> {
    let generation = parse::<First<Generation>>(event)?.0.unwrap_or_default();
    state.answer(generation.generated_text.text());
    state.usage(generation.prompt_length.count(), generation.generated_length.count());
    state.finish_reason(generation.finish_reason)
}
