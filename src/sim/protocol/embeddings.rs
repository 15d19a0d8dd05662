//! OpenAI's `/v1/embeddings`. A batch is one prefill of all its texts.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::Protocol;

const USUAL_DIMENSIONS: u32 = 64;
/// Bounds the size of a reply.
const MAX_NUMBERS: usize = 1 << 20;

pub struct Embeddings {
    texts: usize,
    dimensions: u32,
    base64: bool,
}

impl Protocol for Embeddings {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        let texts = match request.required("input")? {
            Value::Array(items) if !items.iter().all(Value::is_number) => items.len(),
            _ => 1,
        };
        let dimensions = request.count("dimensions")?.unwrap_or(USUAL_DIMENSIONS);
        if texts.saturating_mul(dimensions as usize) > MAX_NUMBERS {
            return Err(format!("{texts} embeddings of {dimensions} `dimensions` are more than {MAX_NUMBERS} numbers"));
        }
        let base64 = request.body["encoding_format"] == "base64";
        let work = Work { prompt: request.prompt(&["input"])?, output_tokens: 1, stream: false };
        Ok((Self { texts, dimensions, base64 }, work))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let unit_vector = vec![(self.dimensions as f32).sqrt().recip(); self.dimensions as usize];
        let embedding = if self.base64 {
            json!(STANDARD.encode(unit_vector.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>()))
        } else {
            json!(unit_vector)
        };
        let entry = |index| json!({ "object": "embedding", "index": index, "embedding": embedding });
        json!({
            "object": "list", "model": reply.model, "data": (0..self.texts).map(entry).collect::<Value>(),
            "usage": { "prompt_tokens": reply.prompt_tokens, "total_tokens": reply.prompt_tokens },
        })
    }
}
