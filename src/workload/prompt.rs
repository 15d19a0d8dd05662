//! Prompts and conversations, independent of any server's protocol.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::message::Message;
use crate::plan::Key;

/// A single request is a conversation of one turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    /// In a mix, the part that was drawn.
    pub dataset: Arc<str>,
    /// An index into the target's models; `None` if it names none.
    pub model: Option<usize>,
    /// Differs for each conversation of each run.
    pub key: Key,
    /// Whether any of its prompts may begin like another of the run.
    pub may_be_cached: bool,
    pub first: Prompt,
    pub later: Vec<Turn>,
    /// For a session of several requests, when each is due. The first is `first`.
    pub steps: Vec<Step>,
}

impl Conversation {
    /// In the form of a random UUID, which some routers insist on.
    pub fn id(&self) -> String {
        let bits = u128::from(self.key.bits()) << 64 | u128::from(self.key.indexed(1).bits());
        let hex = format!("{bits:032x}");
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }
}

/// When a request of a session is due. Its prompt does not depend on any reply. It names only earlier steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// The step from whose reply `think_time` counts. `None` is the session's start.
    pub after: Option<usize>,
    pub think_time: Duration,
    /// The last steps of the subagents that it also waits for.
    pub joins: Vec<usize>,
    /// In a replay, its recorded time since the session's start.
    pub not_before: Duration,
}

/// A later turn: its prompt is the one before, the server's real reply, and then the user's `message`.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub think_time: Duration,
    pub message: Message,
    /// Of `message` alone.
    pub input_tokens: u32,
    pub output_tokens: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prompt {
    /// At least one, unless it is `recorded`. Embedding takes each as a text of its batch; rerank takes the first as the query.
    pub messages: Vec<Message>,
    /// Tool definitions from a dataset's row, in the form of OpenAI's chat.
    pub tools: Option<Arc<Value>>,
    /// A row's own settings, such as `temperature`, in the form of OpenAI's chat.
    pub settings: Map<String, Value>,
    pub recorded: Option<Box<RecordedBody>>,
    /// For an image model: how many to ask for, and their width and height.
    pub wanted_images: Option<(u32, (u32, u32))>,
    /// The row of its dataset's file, from 1.
    pub row: Option<u64>,
    /// Its dataset has an `expect`, so its reply must be kept and may end by itself.
    pub is_checked: bool,
    /// Of all messages and tools, by the tokenizer if there is one.
    pub input_tokens: u32,
    pub output_tokens: u32,
}

/// A whole request, which takes the place of a prompt's messages, tools and settings. Its tokens are always estimated.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordedBody {
    pub fields: Map<String, Value>,
    pub keeps_model: bool,
    /// Whether the prompt's `output_tokens` is the length of the recorded reply. If not, it is the body's cap, or 0.
    pub has_length: bool,
}

impl Prompt {
    /// The fields that its row adds to a request, or all of a recorded one.
    pub fn own_fields(&self) -> &Map<String, Value> {
        self.recorded.as_ref().map_or(&self.settings, |recorded| &recorded.fields)
    }

    /// The model that it names in place of the target's.
    pub fn own_model(&self) -> Option<&str> {
        self.recorded.as_ref().filter(|recorded| recorded.keeps_model)?.fields.get("model")?.as_str()
    }
}
