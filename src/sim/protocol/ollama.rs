//! Ollama's `/api/chat` and `/api/generate`, which stream unless told not to.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, Protocol};

pub struct Ollama {
    chat: bool,
}

impl Protocol for Ollama {
    fn stream_type() -> &'static str {
        "application/x-ndjson"
    }

    fn read(request: &Request) -> Result<(Self, Work), String> {
        request.text("model")?;
        let chat = request.path().ends_with("/chat");
        if chat {
            request.require_messages()?;
        }
        let mut prompt = request.prompt(if chat { &["messages"] } else { &["system", "prompt"] })?;
        request.body["images"].as_array().into_iter().flatten().for_each(|image| prompt.push_image(image));
        // A cap of 0 or less means none.
        let cap = request.number("options.num_predict")?.filter(|cap| *cap >= 1.0);
        let output_tokens = cap.map_or(DEFAULT_OUTPUT_TOKENS, |cap| cap as u32);
        Ok((Self { chat }, Work { prompt, output_tokens, stream: request.flag("stream")?.unwrap_or(true) }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        self.last_line(reply, &reply.text)
    }

    fn token(&self, reply: &Reply) -> String {
        format!("{}\n", self.line(reply, reply.delta()))
    }

    fn closing(&self, reply: &Reply) -> String {
        format!("{}\n", self.last_line(reply, ""))
    }

    fn error(_: u16, message: &str) -> Value {
        json!({ "error": message })
    }

    fn error_event(status: u16, message: &str) -> Option<String> {
        Some(format!("{}\n", Self::error(status, message)))
    }
}

impl Ollama {
    fn line(&self, reply: &Reply, text: &str) -> Value {
        let (key, content) = if self.chat {
            ("message", json!({ "role": "assistant", "content": text }))
        } else {
            ("response", json!(text))
        };
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        json!({ "model": reply.model, "created_at": now, key: content, "done": false })
    }

    fn last_line(&self, reply: &Reply, text: &str) -> Value {
        let mut line = self.line(reply, text);
        line["done"] = true.into();
        line["done_reason"] = "length".into();
        line["total_duration"] = (reply.began.elapsed().as_nanos() as u64).into();
        line["prompt_eval_count"] = reply.prompt_tokens.into();
        line["eval_count"] = reply.output_tokens.into();
        line
    }
}
