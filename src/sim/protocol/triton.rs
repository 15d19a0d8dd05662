//! Triton's generate extension over a TensorRT-LLM pipeline: no counts, no end marker, and an echo by default.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{Protocol, data};

pub struct Triton {
    pipeline: String,
    echo: String,
    /// Without `"stream": true`, even the streaming path sends the whole text as one event.
    token_by_token: bool,
}

impl Protocol for Triton {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        let input = request.text("text_input")?;
        let cap = request.count("max_tokens")?.or(request.count("sampling_param_max_tokens")?);
        let output_tokens = cap.ok_or("`max_tokens` is required")?;
        let (stream, token_by_token) = (request.path().ends_with("_stream"), request.is_set("stream")?);
        if token_by_token && !stream {
            return Err("`generate` expects exactly one response; use `generate_stream` with `stream`".into());
        }
        let echo = if request.is_set("exclude_input_in_output")? { "" } else { input }.to_owned();
        let pipeline = request.path().split('/').nth(3).unwrap_or_default().to_owned();
        let work = Work { prompt: request.prompt(&["text_input"])?, output_tokens, stream };
        Ok((Self { pipeline, echo, token_by_token }, work))
    }

    fn whole(&self, reply: &Reply) -> Value {
        self.output(&(self.echo.clone() + &reply.text))
    }

    fn token(&self, reply: &Reply) -> String {
        if self.token_by_token { data(self.output(reply.delta())) } else { String::new() }
    }

    fn closing(&self, reply: &Reply) -> String {
        if self.token_by_token { String::new() } else { data(self.whole(reply)) }
    }

    fn error(_: u16, message: &str) -> Value {
        json!({ "error": message })
    }

    fn error_event(status: u16, message: &str) -> Option<String> {
        Some(data(Self::error(status, message)))
    }
}

impl Triton {
    fn output(&self, text: &str) -> Value {
        json!({ "model_name": self.pipeline, "model_version": "1", "text_output": text })
    }
}
