//! Anthropic's `/v1/messages`.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{Protocol, named_event};

pub struct Anthropic;

impl Protocol for Anthropic {
    fn overloaded_status() -> u16 {
        529
    }

    fn read(request: &Request) -> Result<(Self, Work), String> {
        if !request.head.headers.contains_key("anthropic-version") {
            return Err("the header `anthropic-version` is required".into());
        }
        request.text("model")?;
        request.require_messages()?;
        if request.list("messages")?.iter().any(|message| message["role"] == "system") {
            return Err("`messages` cannot have the role `system`; use the top-level `system`".into());
        }
        let output_tokens = request.count("max_tokens")?.ok_or("`max_tokens` is required")?;
        let prompt = request.prompt(&["system", "messages"])?;
        Ok((Self, Work { prompt, output_tokens, stream: request.is_set("stream")? }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        message(reply, json!([{ "type": "text", "text": reply.text }]), Some("max_tokens"))
    }

    fn token(&self, reply: &Reply) -> String {
        let delta = json!({ "type": "text_delta", "text": reply.delta() });
        let delta = named_event(&json!({ "type": "content_block_delta", "index": 0, "delta": delta }));
        if reply.output_tokens > 1 {
            return delta;
        }
        // These wait for the first token, because only then is it known how much of the prompt was cached.
        let start = [
            json!({ "type": "message_start", "message": message(reply, json!([]), None) }),
            json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
            json!({ "type": "ping" }),
        ];
        start.iter().map(named_event).chain([delta]).collect()
    }

    fn closing(&self, reply: &Reply) -> String {
        let delta = json!({ "stop_reason": "max_tokens", "stop_sequence": null });
        let events = [
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": reply.output_tokens } }),
            json!({ "type": "message_stop" }),
        ];
        events.iter().map(named_event).collect()
    }

    fn error(status: u16, message: &str) -> Value {
        let kind = match status {
            400 => "invalid_request_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            _ => "api_error",
        };
        json!({ "type": "error", "error": { "type": kind, "message": message } })
    }

    fn error_event(status: u16, message: &str) -> Option<String> {
        Some(named_event(&Self::error(status, message)))
    }
}

/// Here `input_tokens` leaves out those that were cached.
fn message(reply: &Reply, content: Value, stop_reason: Option<&str>) -> Value {
    json!({
        "id": format!("msg_{}", reply.id), "type": "message", "role": "assistant", "model": reply.model,
        "content": content, "stop_reason": stop_reason, "stop_sequence": null,
        "usage": {
            "input_tokens": reply.prompt_tokens - reply.cached_tokens, "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": reply.cached_tokens, "output_tokens": reply.output_tokens,
        },
    })
}
