//! What every kind of dataset implements: making the turns of one conversation.

use std::time::Duration;

use serde_json::Value;

use super::length::{MAX_TOKENS, draw_count};
use super::message::{Message, Role};
use super::prompt::{Prompt, Step};
use super::row_counts::{Place, RowCounts, SessionCounts};
use crate::plan::{Key, Length};

pub type RowTools<'a> = Box<dyn Iterator<Item = (Place, Option<Value>)> + 'a>;

pub trait Generator: Send + Sync {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns;

    /// The lengths of the turns that `generate` would give, without the cost of making their text.
    fn lengths(&self, context: &DrawContext) -> Vec<Lengths>;

    /// If it makes sessions, when each request of this one is due. `generate` then makes the one at `context.step`.
    fn steps(&self, _context: &DrawContext) -> Option<Vec<Step>> {
        None
    }

    /// Whether two of its salted prompts may begin alike.
    fn shares_prefixes(&self) -> bool {
        true
    }

    /// `None` if it makes no sessions.
    fn session_counts(&self) -> Option<SessionCounts> {
        None
    }

    /// Each row's place, with the tools that it declares. `None` if its rows cannot declare any.
    fn tools(&self) -> Option<RowTools<'_>> {
        None
    }

    /// How many draws are needed to describe its lengths.
    fn sample_size(&self) -> u64 {
        2_000
    }

    /// Does in advance any slow work that the first `draws` requests would need.
    fn prepare(&self, _draws: u64) {}

    /// `None` if it reads no file.
    fn row_counts(&self) -> Option<RowCounts> {
        None
    }

    /// A hash of the parsed rows of its file.
    fn content_digest(&self) -> Option<u64> {
        None
    }

    /// When the request with this number is due in a replay. `None` past the end of the trace.
    fn replay_time(&self, _index: usize) -> Option<Duration> {
        None
    }

    /// The number of usable rows, if this many requests without a salt would repeat the text of some.
    fn rows_if_repeated(&self, _draws: u64) -> Option<u64> {
        None
    }
}

/// All that a generator may know about the request that it makes.
#[derive(Clone, Copy)]
pub struct DrawContext {
    /// For random draws that belong to this request alone.
    pub request_key: Key,
    /// For what all requests of the dataset share.
    pub dataset_key: Key,
    pub salt: Option<Key>,
    /// How many requests the dataset made before this one.
    pub position: u64,
    /// Identifies the sequence that `position` counts in: this dataset, drawn from directly or through one mix.
    pub sequence_key: Key,
    /// The index of the stage, if it is a replay.
    pub replay_stage: Option<usize>,
    pub turns: u32,
    /// Which request of a session to make.
    pub step: usize,
}

impl DrawContext {
    /// The key for text that must differ from run to run. No length may be drawn from it.
    pub fn salted(&self, key: Key) -> Key {
        self.salt.map_or(key, |salt| salt.indexed(key.bits()))
    }

    /// The length of one of a conversation's texts, which share the limit on tokens.
    pub fn input_tokens(&self, length: Length, text_index: u32, text_count: u32) -> u32 {
        draw_count(length, self.request_key.named("input").indexed(text_index.into()), MAX_TOKENS / text_count.max(1))
    }

    pub fn output_tokens(&self, length: Length, turn: u32) -> u32 {
        draw_count(length, self.request_key.named("output").indexed(turn.into()), MAX_TOKENS)
    }
}

/// The tokens that one turn adds to its conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lengths {
    pub input: u32,
    pub output: u32,
}

pub struct GeneratedTurns {
    pub first: Prompt,
    /// The user's message in each later turn.
    pub later: Vec<(Message, Lengths)>,
}

impl GeneratedTurns {
    /// From the user's text in each turn.
    pub fn from_texts(turns: impl IntoIterator<Item = (String, Lengths)>) -> Self {
        let mut turns = turns.into_iter().map(|(text, lengths)| (Message::new(Role::User, text), lengths));
        let (message, lengths) = turns.next().expect("a conversation has a first turn");
        Self { first: prompt(vec![message], lengths), later: turns.collect() }
    }

    pub fn of_row(mut self, row: Option<u64>) -> Self {
        self.first.row = row;
        self
    }
}

pub fn prompt(messages: Vec<Message>, lengths: Lengths) -> Prompt {
    Prompt { messages, input_tokens: lengths.input, output_tokens: lengths.output, ..Prompt::default() }
}
