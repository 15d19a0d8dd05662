//! JetStream's HTTP proxy. It streams indented JSON objects with nothing between them.

use serde_json::{Value, json};

use super::{Ask, Protocol, Reply, Request, USUAL_OUTPUT_TOKENS};

pub struct Jetstream;

impl Protocol for Jetstream {
    const STREAM_TYPE: &str = "application/json";
    const INVALID: u16 = 500;

    fn read(request: &Request) -> Result<(Self, Ask), String> {
        request.text("prompt")?;
        let output_tokens = request.count("max_tokens")?.unwrap_or(USUAL_OUTPUT_TOKENS);
        Ok((Self, Ask { prompt: request.prompt(&["prompt"])?, output_tokens, stream: request.is_set("stream")? }))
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
