//! A request's JSON body, and the readers of fields that several protocols have in common.

use axum::body::Bytes;
use axum::http::request::Parts;
use serde_json::Value;

use crate::sim::tokens::Tokens;

pub struct Request {
    pub head: Parts,
    /// An object.
    pub body: Value,
}

impl Request {
    pub fn parse(head: Parts, body: Bytes) -> Result<Self, String> {
        let body = serde_json::from_slice(&body).map_err(|error| format!("the body is not a JSON object: {error}"))?;
        Ok(Self { head, body: Value::Object(body) })
    }

    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// The field with a dotted `name`. Null is the same as absent.
    pub fn field(&self, name: &str) -> Option<&Value> {
        Some(name.split('.').fold(&self.body, |value, key| &value[key])).filter(|value| !value.is_null())
    }

    pub fn required(&self, name: &str) -> Result<&Value, String> {
        self.field(name).ok_or_else(|| format!("`{name}` is required"))
    }

    pub fn text(&self, name: &str) -> Result<&str, String> {
        self.required(name)?.as_str().ok_or_else(|| format!("`{name}` must be a string"))
    }

    pub fn list(&self, name: &str) -> Result<&[Value], String> {
        let list = self.required(name)?.as_array().filter(|list| !list.is_empty());
        list.map(Vec::as_slice).ok_or_else(|| format!("`{name}` must be a list that is not empty"))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        self.field(name)
            .map(|value| value.as_bool().ok_or_else(|| format!("`{name}` must be true or false")))
            .transpose()
    }

    pub fn is_set(&self, name: &str) -> Result<bool, String> {
        Ok(self.flag(name)?.unwrap_or(false))
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>, String> {
        self.field(name).map(|value| value.as_f64().ok_or_else(|| format!("`{name}` must be a number"))).transpose()
    }

    pub fn count(&self, name: &str) -> Result<Option<u32>, String> {
        let Some(value) = self.field(name) else { return Ok(None) };
        let count = value.as_u64().filter(|count| *count > 0).map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        count.map(Some).ok_or_else(|| format!("`{name}` must be a whole number, at least 1"))
    }

    /// An empty prompt. As in vLLM, each model and each `cache_salt` has its own prefixes.
    pub fn blank_prompt(&self) -> Tokens {
        Tokens::in_scope((self.body["model"].as_str(), self.body["cache_salt"].as_str()))
    }

    /// The tokens of whichever of these fields it has, in order.
    pub fn prompt(&self, names: &[&str]) -> Result<Tokens, String> {
        let mut tokens = self.blank_prompt();
        for name in names {
            if let Some(content) = self.field(name) {
                push_content(&mut tokens, content)
                    .ok_or_else(|| format!("`{name}` holds something that is not a prompt"))?;
            }
        }
        Ok(tokens)
    }

    /// Checks that `messages` is a list of turns.
    pub fn require_messages(&self) -> Result<(), String> {
        let all_turns = self.list("messages")?.iter().all(|message| message["role"].is_string());
        if all_turns { Ok(()) } else { Err("each of `messages` needs a `role`".into()) }
    }
}

/// Takes text, token ids, messages and their parts, and lists of any of those. Roles add no tokens.
fn push_content(tokens: &mut Tokens, content: &Value) -> Option<()> {
    match content {
        Value::Null => {}
        Value::String(text) => tokens.push_text(text),
        Value::Number(id) => tokens.push(id.as_u64()?),
        Value::Array(items) => items.iter().try_for_each(|item| push_content(tokens, item))?,
        Value::Object(_) if matches!(content["type"].as_str(), Some("image" | "image_url" | "input_image")) => {
            tokens.push_image(content);
        }
        Value::Object(_) => {
            content["images"].as_array().into_iter().flatten().for_each(|image| tokens.push_image(image));
            push_content(tokens, &content["content"])?;
            push_content(tokens, &content["text"])?;
        }
        Value::Bool(_) => return None,
    }
    Some(())
}
