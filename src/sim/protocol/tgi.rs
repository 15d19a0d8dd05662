//! Text Generation Inference's `/generate` and `/generate_stream`.

use axum::http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, Protocol, data};
use crate::sim::tokens::reply_token;

pub struct Tgi {
    details: bool,
    echo: String,
}

impl Protocol for Tgi {
    fn invalid_status() -> u16 {
        422
    }

    fn overloaded_status() -> u16 {
        429
    }

    fn read(request: &Request) -> Result<(Self, Work), String> {
        let (inputs, stream) = (request.text("inputs")?, Self::refuses_inside_stream(request));
        validate(request, stream)?;
        let echo = if request.is_set("parameters.return_full_text")? { inputs } else { "" }.to_owned();
        let output_tokens = request.count("parameters.max_new_tokens")?.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        let work = Work { prompt: request.prompt(&["inputs"])?, output_tokens, stream };
        Ok((Self { details: request.is_set("parameters.details")?, echo }, work))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let mut body = json!({ "generated_text": self.echo.clone() + &reply.text });
        if self.details {
            body["details"] = json!({
                "finish_reason": "length", "generated_tokens": reply.output_tokens, "seed": null, "prefill": [],
                "tokens": (0..reply.output_tokens).map(token).collect::<Value>(),
            });
        }
        body
    }

    fn headers(&self, reply: &Reply) -> HeaderMap {
        let counts = [("x-prompt-tokens", reply.prompt_tokens), ("x-generated-tokens", reply.output_tokens)];
        counts.into_iter().map(|(name, count)| (HeaderName::from_static(name), count.into())).collect()
    }

    fn token(&self, reply: &Reply) -> String {
        let count = reply.output_tokens;
        let text = reply.is_complete().then(|| self.echo.clone() + &reply.text);
        let details = (reply.is_complete() && self.details).then(|| {
            json!({ "finish_reason": "length", "generated_tokens": count, "input_length": reply.prompt_tokens, "seed": null })
        });
        data(json!({ "index": count, "token": token(count - 1), "generated_text": text, "details": details }))
    }

    fn error(status: u16, message: &str) -> Value {
        let kind = match status {
            400 | 422 => "validation",
            429 => "overloaded",
            _ => "generation",
        };
        json!({ "error": message, "error_type": kind })
    }

    fn error_event(status: u16, message: &str) -> Option<String> {
        Some(data(Self::error(status, message)))
    }

    fn refuses_inside_stream(request: &Request) -> bool {
        request.path().ends_with("_stream")
    }
}

fn validate(request: &Request, stream: bool) -> Result<(), String> {
    request.count("parameters.top_k")?;
    if request.number("parameters.temperature")?.is_some_and(|temperature| temperature <= 0.0) {
        Err("`temperature` must be above 0".into())
    } else if request.number("parameters.top_p")?.is_some_and(|share| share <= 0.0 || share >= 1.0) {
        Err("`top_p` must be above 0 and below 1".into())
    } else if stream && request.count("parameters.best_of")? > Some(1) {
        Err("`best_of` must be 1 when streaming".into())
    } else if stream && request.is_set("parameters.decoder_input_details")? {
        Err("`decoder_input_details` must be false when streaming".into())
    } else {
        Ok(())
    }
}

fn token(index: u32) -> Value {
    json!({ "id": index, "text": reply_token(index), "logprob": -0.5, "special": false })
}
