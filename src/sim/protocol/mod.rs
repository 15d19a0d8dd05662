//! The wire protocols, one a file. Each reads a request into an `Ask` and words a `Reply`; none does any I/O.

mod anthropic;
mod chat;
mod completions;
mod deepspeed_mii;
mod embeddings;
mod images;
mod jetstream;
mod ollama;
mod request;
mod rerank;
mod responses;
mod sax;
mod sglang;
mod tgi;
mod triton;
mod vllm_generate;

use std::fmt::Display;
use std::time::{Instant, SystemTime};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::tokens::{Tokens, reply_token};
pub use anthropic::Anthropic;
pub use chat::Chat;
pub use completions::Completions;
pub use deepspeed_mii::DeepspeedMii;
pub use embeddings::Embeddings;
pub use images::Images;
pub use jetstream::Jetstream;
pub use ollama::Ollama;
pub use request::Request;
pub use rerank::Rerank;
pub use responses::Responses;
pub use sax::Sax;
pub use sglang::Sglang;
pub use tgi::Tgi;
pub use triton::Triton;
pub use vllm_generate::VllmGenerate;

/// The length of a reply that the request leaves open, unless its protocol has a default of its own.
const USUAL_OUTPUT_TOKENS: u32 = 128;
const DONE: &str = "data: [DONE]\n\n";

/// A value holds what one request asked of its reply's form. The defaults are those of vLLM's OpenAI routes.
pub trait Protocol: Sized + Send + 'static {
    const STREAM_TYPE: &str = "text/event-stream";
    /// The status for a request that it refuses.
    const INVALID: u16 = 400;
    /// The status for a full queue.
    const OVERLOADED: u16 = 503;

    fn read(request: &Request) -> Result<(Self, Ask), String>;

    /// The body of a reply that is not streamed.
    fn whole(&self, reply: &Reply) -> Value;

    /// The headers that go with `whole`.
    fn headers(&self, _: &Reply) -> HeaderMap {
        HeaderMap::new()
    }

    /// What a stream sends at once, before it has any token.
    fn opening(&self, _: &Reply) -> String {
        String::new()
    }

    /// What a stream sends for the reply's latest token.
    fn token(&self, _: &Reply) -> String {
        String::new()
    }

    /// What a stream sends after its last token.
    fn closing(&self, _: &Reply) -> String {
        String::new()
    }

    fn error(status: u16, message: &str) -> Value {
        let kind = match status {
            400 => "BadRequestError",
            429 => "RateLimitError",
            503 => "ServiceUnavailableError",
            _ => "InternalServerError",
        };
        json!({ "error": { "message": message, "type": kind, "param": null, "code": status } })
    }

    /// The end of a stream that has failed; `None` if all that the protocol can do is to hang up.
    fn error_event(status: u16, message: &str) -> Option<String> {
        Some(data(Self::error(status, message)) + DONE)
    }

    /// Whether a refusal of this request has status 200 and is an `error_event`.
    fn refuses_inside_stream(_: &Request) -> bool {
        false
    }
}

/// The work that a request asks for.
pub struct Ask {
    pub prompt: Tokens,
    /// At least 1. The simulated model never stops by itself.
    pub output_tokens: u32,
    pub stream: bool,
}

/// A reply as far as it has come.
pub struct Reply {
    id: u64,
    model: String,
    /// In seconds since 1970.
    created: u64,
    began: Instant,
    prompt_tokens: u32,
    wanted_tokens: u32,
    text: String,
    pub cached_tokens: u32,
    pub output_tokens: u32,
}

impl Reply {
    pub fn new(id: u64, model: &str, ask: &Ask) -> Self {
        Self {
            id,
            model: model.to_owned(),
            created: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            began: Instant::now(),
            prompt_tokens: ask.prompt.count(),
            wanted_tokens: ask.output_tokens,
            text: String::new(),
            cached_tokens: 0,
            output_tokens: 0,
        }
    }

    pub fn grow(&mut self) {
        self.text += reply_token(self.output_tokens);
        self.output_tokens += 1;
    }

    pub fn is_complete(&self) -> bool {
        self.output_tokens == self.wanted_tokens
    }

    /// The latest token, which needs no escaping in JSON.
    fn delta(&self) -> &'static str {
        reply_token(self.output_tokens.saturating_sub(1))
    }

    fn total_tokens(&self) -> u32 {
        self.prompt_tokens + self.output_tokens
    }
}

/// A server-sent event.
fn data(payload: impl Display) -> String {
    format!("data: {payload}\n\n")
}

/// A server-sent event that is named for its payload's `type`.
fn named_event(payload: &Value) -> String {
    format!("event: {}\ndata: {payload}\n\n", payload["type"].as_str().unwrap_or_default())
}
