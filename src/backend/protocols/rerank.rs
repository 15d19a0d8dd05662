//! Reranking: a query and documents in, a score for each document out.

use serde::Deserialize;

use super::usage::Usage;
use crate::backend::body::Object;
use crate::backend::json::{Raw, parse};
use crate::backend::spec::{Backend, Decoder, RequestContext};
use crate::plan::Task;
use crate::workload::Message;

pub const BACKEND: Backend = Backend {
    other_paths: &["/reranking"],
    ..Backend::native("rerank", encode, decoder)
        .under_v1("/v1/rerank")
        .replaying("query", &[])
        .with_openai_fields()
        .unstreamed(Task::Rerank)
};

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let documents: Vec<&str> = documents(request).iter().map(|message| message.text.as_str()).collect();
    Object::for_request(request)
        .optional("model", request.model)
        .optional("query", request.prompt.messages.first().map(|query| &query.text))
        .field("documents", documents)
        .finish()
}

/// A prompt of one text is ranked against itself, as servers refuse an empty list.
fn documents<'a>(request: &RequestContext<'a>) -> &'a [Message] {
    match request.prompt.messages.as_slice() {
        [_query, documents @ ..] if !documents.is_empty() => documents,
        alone => alone,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Reply<'a> {
    results: Option<Vec<Ranked<'a>>>,
    data: Option<Vec<Ranked<'a>>>,
    usage: Option<Usage<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Ranked<'a> {
    relevance_score: Raw<'a>,
    score: Raw<'a>,
}

fn decoder(request: &RequestContext) -> Decoder {
    let is_overridden = ["top_n", "top_k", "documents"].iter().any(|name| request.is_overridden(name));
    let asked = if is_overridden { 1 } else { documents(request).len() };
    Box::new(move |event, state| {
        // SGLang sends a bare list.
        let reply =
            if event.starts_with('[') { Reply { results: parse(event)?, ..Reply::default() } } else { parse(event)? };
        reply.usage.iter().for_each(|usage| usage.report_input(state));
        let ranked = reply.results.or(reply.data).unwrap_or_default();
        let scores = ranked.iter().filter(|item| !item.relevance_score.is_null() || !item.score.is_null()).count();
        state.batch(scores, asked, "scores")
    })
}
