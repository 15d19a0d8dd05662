//! The part of a file's row that is sent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::workload::prompt::Role;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// The messages before the first turn: a system prompt, or a history that is sent as it was recorded.
    pub context: Vec<(Role, String)>,
    /// At least one.
    pub turns: Vec<RecordedTurn>,
    pub tools: Option<Value>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordedTurn {
    /// What the user said.
    pub text: String,
    pub reply: Option<Reply>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Text(String),
    Tokens(u32),
}

impl Reply {
    pub fn tokens(&self, count: impl Fn(&str) -> u32) -> u32 {
        match self {
            Self::Text(text) => count(text).max(1),
            Self::Tokens(tokens) => *tokens,
        }
    }
}

impl Row {
    pub fn first_request_texts(&self) -> impl Iterator<Item = &str> {
        self.context.iter().map(|(_, text)| text.as_str()).chain([self.turns[0].text.as_str()])
    }
}
