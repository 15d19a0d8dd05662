//! OpenAI's embeddings: a batch of texts in, a vector for each out.

use serde::Deserialize;

use super::usage::Usage;
use crate::backend::body::Object;
use crate::backend::json::{Raw, parse};
use crate::backend::spec::{Backend, Decoder, RequestContext};
use crate::plan::Task;

pub const BACKEND: Backend = Backend::native("openai-embeddings", encode, decoder)
    .under_v1("/v1/embeddings")
    .replaying("input", &["instructions", "max_output_tokens", "tools"])
    .with_openai_fields()
    .unstreamed(Task::Embedding);

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let texts: Vec<&str> = request.prompt.messages.iter().map(|message| message.text.as_str()).collect();
    Object::for_request(request).optional("model", request.model).field("input", texts).finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Reply<'a> {
    data: Option<Vec<Item<'a>>>,
    usage: Option<Usage<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    /// Numbers, or a base64 string.
    embedding: Raw<'a>,
}

fn decoder(request: &RequestContext) -> Decoder {
    let asked = if request.is_overridden("input") { 1 } else { request.prompt.messages.len() };
    Box::new(move |event, state| {
        let reply: Reply = parse(event)?;
        reply.usage.iter().for_each(|usage| usage.report_input(state));
        let vectors = reply.data.iter().flatten().filter(|item| item.embedding.is_set()).count();
        state.batch(vectors, asked, "embeddings")
    })
}
