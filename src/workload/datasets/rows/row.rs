//! The part of a file's row that is sent.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::workload::message::Message;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// The messages before the first turn: a system prompt, or a history that is sent as it was recorded.
    pub context: Vec<Message>,
    /// At least one.
    pub turns: Vec<RecordedTurn>,
    pub tools: Option<Value>,
    pub settings: Map<String, Value>,
    /// What the row has and no request will. Each completes "3 rows ...".
    #[serde(skip)]
    pub unsent: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordedTurn {
    /// What the user said, or a tool's result.
    pub message: Message,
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
    pub fn first_request(&self) -> impl Iterator<Item = &Message> {
        self.context.iter().chain([&self.turns[0].message])
    }

    pub fn messages_mut(&mut self) -> impl Iterator<Item = &mut Message> {
        self.context.iter_mut().chain(self.turns.iter_mut().map(|turn| &mut turn.message))
    }

    /// The tokens of its first request: the messages, and the tools as JSON.
    pub fn input_tokens(&self, count: impl Fn(&str) -> u32) -> u32 {
        let tools = self.tools.as_ref().map_or(0, |tools| count(&tools.to_string()));
        self.first_request().flat_map(Message::texts).map(count).fold(tools, u32::saturating_add)
    }
}
