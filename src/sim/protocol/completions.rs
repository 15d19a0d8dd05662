//! OpenAI's `/v1/completions`, and the envelope that chat shares with it.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DONE, Protocol, data};

pub struct Completions {
    envelope: Envelope,
    echo: String,
}

impl Protocol for Completions {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        request.required("prompt")?;
        let echo = if request.is_set("echo")? { request.text("prompt")?.to_owned() } else { String::new() };
        let output_tokens = request.count("max_tokens")?.unwrap_or(16);
        let work = Work { prompt: request.prompt(&["prompt"])?, output_tokens, stream: request.is_set("stream")? };
        Ok((Self { envelope: Envelope::read(request, "cmpl", "text_completion")?, echo }, work))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let choice = json!({ "index": 0, "text": self.echo.clone() + &reply.text, "finish_reason": "length" });
        self.envelope.whole(reply, choice)
    }

    fn token(&self, reply: &Reply) -> String {
        let echo = if reply.output_tokens == 1 { &self.echo } else { "" };
        let text = Value::from(echo.to_owned() + reply.delta());
        self.envelope.chunk(reply, &format!(r#""text":{text}"#), reply.is_complete())
    }

    fn closing(&self, reply: &Reply) -> String {
        self.envelope.closing(reply)
    }
}

/// What surrounds a choice. Chunks are written as text, since there is one for every token.
pub struct Envelope {
    id_prefix: &'static str,
    object: &'static str,
    final_usage: bool,
    running_usage: bool,
}

impl Envelope {
    pub fn read(request: &Request, id_prefix: &'static str, object: &'static str) -> Result<Self, String> {
        if request.field("stream_options").is_some() && !request.is_set("stream")? {
            return Err("`stream_options` needs `stream` to be true".into());
        }
        let final_usage = request.is_set("stream_options.include_usage")?;
        let running_usage = final_usage && request.is_set("stream_options.continuous_usage_stats")?;
        Ok(Self { id_prefix, object, final_usage, running_usage })
    }

    pub fn whole(&self, reply: &Reply, choice: Value) -> Value {
        json!({
            "id": format!("{}-{}", self.id_prefix, reply.id), "object": self.object, "created": reply.created,
            "model": reply.model, "choices": [choice], "usage": usage(reply),
        })
    }

    /// `content` is the choice's own field, as JSON.
    pub fn chunk(&self, reply: &Reply, content: &str, last: bool) -> String {
        let reason = if last { r#""length""# } else { "null" };
        self.event(reply, &format!(r#"{{"index":0,{content},"finish_reason":{reason}}}"#), self.running_usage)
    }

    pub fn closing(&self, reply: &Reply) -> String {
        if self.final_usage { self.event(reply, "", true) + DONE } else { DONE.to_owned() }
    }

    fn event(&self, reply: &Reply, choice: &str, with_usage: bool) -> String {
        let (Self { id_prefix, object, .. }, Reply { id, created, .. }) = (self, reply);
        let model = Value::from(reply.model.as_str());
        let usage = if with_usage { format!(r#","usage":{}"#, usage(reply)) } else { String::new() };
        data(format_args!(
            r#"{{"id":"{id_prefix}-{id}","object":"{object}","created":{created},"model":{model},"choices":[{choice}]{usage}}}"#
        ))
    }
}

fn usage(reply: &Reply) -> Value {
    json!({
        "prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.output_tokens,
        "total_tokens": reply.total_tokens(), "prompt_tokens_details": { "cached_tokens": reply.cached_tokens },
    })
}
