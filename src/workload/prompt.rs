//! Prompts and conversations, independent of any server's protocol.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A single request is a conversation of one turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    /// In a mix, the part that was drawn.
    pub dataset: Arc<str>,
    /// An index into the target's models; `None` if it names none.
    pub model: Option<usize>,
    pub first: Prompt,
    pub later: Vec<Turn>,
}

/// A later turn: its prompt is the one before, the server's real reply, and then `text` from the user.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub think_time: Duration,
    pub text: String,
    /// Of `text` alone.
    pub input_tokens: u32,
    pub output_tokens: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prompt {
    /// At least one. Embedding takes each as a text of its batch; rerank takes the first as the query.
    pub messages: Vec<Message>,
    /// Tool definitions from a dataset's row, in OpenAI's form.
    pub tools: Option<Arc<serde_json::Value>>,
    /// Base64 PNG files, sent with the first user message.
    pub images: Vec<Arc<str>>,
    /// For an image model: how many to ask for, and their width and height.
    pub wanted_images: Option<(u32, (u32, u32))>,
    /// Of all messages, by the tokenizer if there is one.
    pub input_tokens: u32,
    pub output_tokens: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    System,
    User,
    Assistant,
}
