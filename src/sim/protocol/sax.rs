//! The HTTP front of SAX, which cannot stream and gives no counts.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, Protocol};

pub struct Sax;

impl Protocol for Sax {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        request.text("prompt")?;
        if request.is_set("stream")? {
            return Err("a body with `prompt` and `model` is taken for SAX, which cannot `stream`".into());
        }
        let output_tokens = request.count("max_tokens")?.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        Ok((Self, Work { prompt: request.prompt(&["prompt"])?, output_tokens, stream: false }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        json!({ "choices": [{ "text": reply.text }] })
    }

    fn error(_: u16, message: &str) -> Value {
        json!({ "error": message })
    }
}
