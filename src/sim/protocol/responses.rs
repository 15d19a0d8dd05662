//! OpenAI's `/v1/responses`. Every reply reaches its cap, so each ends as `incomplete`.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, Protocol, named_event};

/// The events before the first token's.
const OPENING_EVENTS: u32 = 4;

pub struct Responses;

impl Protocol for Responses {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        request.required("input")?;
        let prompt = request.prompt(&["instructions", "input"])?;
        let output_tokens = request.count("max_output_tokens")?.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        Ok((Self, Work { prompt, output_tokens, stream: request.is_set("stream")? }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let mut response = json!({
            "id": format!("resp_{}", reply.id), "object": "response", "created_at": reply.created, "model": reply.model,
            "status": status(reply), "error": null, "incomplete_details": null, "output": [], "usage": null,
        });
        if reply.is_complete() {
            response["incomplete_details"] = json!({ "reason": "max_output_tokens" });
            response["output"] = json!([item(reply)]);
            response["usage"] = json!({
                "input_tokens": reply.prompt_tokens, "input_tokens_details": { "cached_tokens": reply.cached_tokens },
                "output_tokens": reply.output_tokens, "output_tokens_details": { "reasoning_tokens": 0 },
                "total_tokens": reply.total_tokens(),
            });
        }
        response
    }

    fn opening(&self, reply: &Reply) -> String {
        let events: [Value; OPENING_EVENTS as usize] = [
            json!({ "type": "response.created", "response": self.whole(reply) }),
            json!({ "type": "response.in_progress", "response": self.whole(reply) }),
            json!({ "type": "response.output_item.added", "output_index": 0, "item": item(reply) }),
            about_part(reply, "response.content_part.added", "part", part(reply)),
        ];
        numbered(0, events)
    }

    fn token(&self, reply: &Reply) -> String {
        let event = about_part(reply, "response.output_text.delta", "delta", reply.delta().into());
        numbered(OPENING_EVENTS + reply.output_tokens - 1, [event])
    }

    fn closing(&self, reply: &Reply) -> String {
        let events = [
            about_part(reply, "response.output_text.done", "text", reply.text.as_str().into()),
            about_part(reply, "response.content_part.done", "part", part(reply)),
            json!({ "type": "response.output_item.done", "output_index": 0, "item": item(reply) }),
            json!({ "type": "response.incomplete", "response": self.whole(reply) }),
        ];
        numbered(OPENING_EVENTS + reply.output_tokens, events)
    }

    fn error_event(_: u16, message: &str) -> Option<String> {
        Some(named_event(&json!({ "type": "error", "code": "server_error", "message": message, "param": null })))
    }
}

fn status(reply: &Reply) -> &'static str {
    if reply.is_complete() { "incomplete" } else { "in_progress" }
}

fn part(reply: &Reply) -> Value {
    json!({ "type": "output_text", "text": reply.text, "annotations": [] })
}

fn item(reply: &Reply) -> Value {
    let content = Vec::from_iter(reply.is_complete().then(|| part(reply)));
    let id = format!("msg_{}", reply.id);
    json!({ "id": id, "type": "message", "role": "assistant", "status": status(reply), "content": content })
}

fn about_part(reply: &Reply, kind: &str, key: &str, value: Value) -> Value {
    json!({ "type": kind, "item_id": format!("msg_{}", reply.id), "output_index": 0, "content_index": 0, key: value })
}

fn numbered(first: u32, events: impl IntoIterator<Item = Value>) -> String {
    let number = |(mut event, number): (Value, u32)| {
        event["sequence_number"] = number.into();
        named_event(&event)
    };
    events.into_iter().zip(first..).map(number).collect()
}
