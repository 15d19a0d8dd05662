//! JetStream's HTTP proxy. It streams indented JSON objects with nothing between them.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, Protocol};

pub struct Jetstream;

impl Protocol for Jetstream {
    fn stream_type() -> &'static str {
        "application/json"
    }

    fn invalid_status() -> u16 {
        500
    }

    fn read(request: &Request) -> Result<(Self, Work), String> {
        request.text("prompt")?;
        let output_tokens = request.count("max_tokens")?.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        Ok((Self, Work { prompt: request.prompt(&["prompt"])?, output_tokens, stream: request.is_set("stream")? }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        json!({ "response": reply.text })
    }

    fn token(&self, reply: &Reply) -> String {
        let id = format!("generate-{}", reply.id);
        format!("{:#}", json!({ "id": id, "time_created": reply.created, "text": reply.delta() }))
    }

    fn error(_: u16, message: &str) -> Value {
        json!({ "detail": message })
    }

    fn error_event(_: u16, _: &str) -> Option<String> {
        None
    }
}
