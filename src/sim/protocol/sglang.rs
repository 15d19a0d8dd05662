//! SGLang's own `/generate`. Each event holds all of the reply so far.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, DONE, Protocol, data};

pub struct Sglang;

impl Protocol for Sglang {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        let mut prompt = request.prompt(&["text", "input_ids"])?;
        match request.field("image_data") {
            Some(Value::Array(images)) => images.iter().for_each(|image| prompt.push_image(image)),
            Some(image) => prompt.push_image(image),
            None => {}
        }
        let output_tokens = request.count("sampling_params.max_new_tokens")?.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        Ok((Self, Work { prompt, output_tokens, stream: request.is_set("stream")? }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let finish_reason = reply.is_complete().then(|| json!({ "type": "length", "length": reply.output_tokens }));
        json!({
            "text": reply.text,
            "meta_info": {
                "id": reply.id.to_string(), "prompt_tokens": reply.prompt_tokens, "cached_tokens": reply.cached_tokens,
                "completion_tokens": reply.output_tokens, "finish_reason": finish_reason,
            },
        })
    }

    fn token(&self, reply: &Reply) -> String {
        data(self.whole(reply))
    }

    fn closing(&self, _: &Reply) -> String {
        DONE.to_owned()
    }

    fn error(status: u16, message: &str) -> Value {
        let kind = if status == 400 { "invalid_request_error" } else { "server_error" };
        json!({ "error": { "message": message, "type": kind, "code": status } })
    }

    fn refuses_inside_stream(request: &Request) -> bool {
        request.body["stream"] == true
    }
}
