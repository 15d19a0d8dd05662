//! vLLM's old demo server. Each line repeats the prompt and all of the reply so far.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::Protocol;

/// Keys go straight into the sampling parameters, so any other is an unhandled error.
const KNOWN_KEYS: &str = "prompt stream n best_of use_beam_search presence_penalty frequency_penalty \
    repetition_penalty temperature top_p top_k min_p seed stop stop_token_ids bad_words ignore_eos max_tokens \
    min_tokens logprobs prompt_logprobs detokenize skip_special_tokens spaces_between_special_tokens \
    include_stop_str_in_output truncate_prompt_tokens logit_bias allowed_token_ids";

pub struct VllmGenerate {
    prompt: String,
}

impl Protocol for VllmGenerate {
    fn stream_type() -> &'static str {
        "application/octet-stream"
    }

    fn invalid_status() -> u16 {
        500
    }

    fn read(request: &Request) -> Result<(Self, Work), String> {
        let mut keys = request.body.as_object().into_iter().flat_map(|body| body.keys());
        if let Some(key) = keys.find(|key| !KNOWN_KEYS.split(' ').any(|known| known == *key)) {
            return Err(format!("`{key}` is not a sampling parameter"));
        }
        let output_tokens = request.count("max_tokens")?.unwrap_or(16);
        let work = Work { prompt: request.prompt(&["prompt"])?, output_tokens, stream: request.is_set("stream")? };
        Ok((Self { prompt: request.text("prompt")?.to_owned() }, work))
    }

    fn whole(&self, reply: &Reply) -> Value {
        json!({ "text": [self.prompt.clone() + &reply.text] })
    }

    fn token(&self, reply: &Reply) -> String {
        format!("{}\n", self.whole(reply))
    }

    fn error(_: u16, message: &str) -> Value {
        json!({ "detail": message })
    }

    fn error_event(_: u16, _: &str) -> Option<String> {
        None
    }
}
