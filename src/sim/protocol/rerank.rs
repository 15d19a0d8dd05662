//! vLLM's `/v1/rerank`. The model reads the query once with each document, and the counts say so.

use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::Protocol;

/// Far past any context length. It bounds the work of counting a long query many times over.
const MAX_TOKENS: u32 = 1 << 22;

pub struct Rerank {
    /// The best first, which here is the order that they came in.
    documents: Vec<String>,
}

impl Protocol for Rerank {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        let query: Vec<&str> = request.text("query")?.split_whitespace().collect();
        let mut prompt = request.blank_prompt();
        let mut documents = Vec::new();
        for document in request.list("documents")? {
            let text = document.as_str().ok_or("each of `documents` must be a string")?;
            query.iter().for_each(|word| prompt.push(word));
            prompt.push_text(text);
            documents.push(text.to_owned());
            if prompt.count().max(documents.len() as u32) > MAX_TOKENS {
                return Err(format!("the query and `documents` come to more than {MAX_TOKENS} tokens"));
            }
        }
        documents.truncate(request.count("top_n")?.unwrap_or(u32::MAX) as usize);
        Ok((Self { documents }, Work { prompt, output_tokens: 1, stream: false }))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let result = |(index, text): (usize, &String)| json!({ "index": index, "relevance_score": 1.0 / (index + 1) as f64, "document": { "text": text } });
        json!({
            "id": format!("rerank-{}", reply.id), "model": reply.model,
            "results": self.documents.iter().enumerate().map(result).collect::<Value>(),
            "usage": { "prompt_tokens": reply.prompt_tokens, "total_tokens": reply.prompt_tokens },
        })
    }
}
