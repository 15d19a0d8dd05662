//! OpenAI's `/v1/chat/completions`.

use serde_json::{Value, json};

use super::completions::Envelope;
use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::{DEFAULT_OUTPUT_TOKENS, Protocol};

pub struct Chat(Envelope);

impl Protocol for Chat {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        request.require_messages()?;
        let stream = request.is_set("stream")?;
        let cap = request.count("max_completion_tokens")?.or(request.count("max_tokens")?);
        let work = Work {
            prompt: request.prompt(&["messages"])?,
            output_tokens: cap.unwrap_or(DEFAULT_OUTPUT_TOKENS),
            stream,
        };
        let object = if stream { "chat.completion.chunk" } else { "chat.completion" };
        Ok((Self(Envelope::read(request, "chatcmpl", object)?), work))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let message = json!({ "role": "assistant", "content": reply.text });
        self.0.whole(reply, json!({ "index": 0, "message": message, "finish_reason": "length" }))
    }

    fn token(&self, reply: &Reply) -> String {
        let text = self.0.chunk(reply, &format!(r#""delta":{{"content":"{}"}}"#, reply.delta()), reply.is_complete());
        match reply.output_tokens {
            // As in vLLM, the role waits for the first token.
            1 => self.0.chunk(reply, r#""delta":{"role":"assistant","content":""}"#, false) + &text,
            _ => text,
        }
    }

    fn closing(&self, reply: &Reply) -> String {
        self.0.closing(reply)
    }
}
