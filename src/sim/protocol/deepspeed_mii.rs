//! DeepSpeed-MII's REST gateway, which cannot stream. The simulator takes one prompt a request.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, Protocol};

pub struct DeepspeedMii {
    echo: String,
}

impl Protocol for DeepspeedMii {
    /// The gateway lets a refusal through as an unhandled error.
    fn invalid_status() -> u16 {
        500
    }

    fn read(request: &Request) -> Result<(Self, Work), String> {
        let [Value::String(text)] = request.list("prompts")? else {
            return Err("`prompts` must hold one string".into());
        };
        if request.number("temperature")?.is_some_and(|temperature| temperature <= 0.0) {
            return Err("`temperature` must be above 0".into());
        }
        let echo = if request.is_set("return_full_text")? { text.clone() } else { String::new() };
        let output_tokens = request.count("max_new_tokens")?.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        Ok((Self { echo }, Work { prompt: request.prompt(&["prompts"])?, output_tokens, stream: false }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        json!([{
            "generated_text": self.echo.clone() + &reply.text, "prompt_length": reply.prompt_tokens,
            "generated_length": reply.output_tokens, "finish_reason": "length",
        }])
    }

    fn error(_: u16, message: &str) -> Value {
        json!({ "message": message })
    }
}
