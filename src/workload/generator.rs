//! What every kind of dataset does: turn a ticket into the turns of one conversation.

use std::time::Duration;

use super::length::{MOST_TOKENS, draw_count};
use super::row_counts::RowCounts;
use super::{Message, Prompt, Role};
use crate::plan::{Key, Length};

/// All that a dataset may know of the request that it makes.
#[derive(Clone, Copy)]
pub struct DrawContext {
    /// The seed, narrowed to this request.
    pub own: Key,
    /// The seed, narrowed to the dataset: for what its requests share.
    pub shared: Key,
    pub salt: Option<Key>,
    /// How many requests the dataset made before this one.
    pub position: u64,
    /// Identifies the sequence that `position` counts in: this dataset, drawn from directly or through one mix.
    pub route: Key,
    /// The number of the stage, if it is a replay.
    pub replay: Option<usize>,
    pub turns: u32,
}

impl DrawContext {
    /// The key for text that must differ from run to run. No length may be drawn from it.
    pub fn salted(&self, key: Key) -> Key {
        self.salt.map_or(key, |salt| salt.indexed(key.bits()))
    }

    pub fn input_tokens(&self, length: Length, text: u32, texts: u32) -> u32 {
        draw_count(length, self.own.named("input").indexed(text.into()), MOST_TOKENS / texts.max(1))
    }

    pub fn output_tokens(&self, length: Length, turn: u32) -> u32 {
        draw_count(length, self.own.named("output").indexed(turn.into()), MOST_TOKENS)
    }
}

/// The tokens that one turn adds to its conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lengths {
    pub input: u32,
    pub output: u32,
}

pub struct Script {
    pub first: Prompt,
    pub later: Vec<(String, Lengths)>,
}

impl Script {
    /// Texts from the user, one a turn.
    pub fn from_turns(turns: impl IntoIterator<Item = (String, Lengths)>) -> Self {
        let mut turns = turns.into_iter();
        let (text, lengths) = turns.next().expect("a conversation has a first turn");
        Self { first: prompt(vec![Message { role: Role::User, text }], lengths), later: turns.collect() }
    }
}

pub fn prompt(messages: Vec<Message>, lengths: Lengths) -> Prompt {
    Prompt { messages, input_tokens: lengths.input, output_tokens: lengths.output, ..Prompt::default() }
}

pub trait Generator: Send + Sync {
    fn script(&self, ticket: &DrawContext) -> Script;

    /// Those of `script`, turn by turn, without the cost of making its text.
    fn lengths(&self, ticket: &DrawContext) -> Vec<Lengths>;

    /// How many draws show all of its lengths, or enough of them.
    fn population(&self) -> u64 {
        2_000
    }

    /// Does now whatever slow work the first `draws` requests would need.
    fn prepare(&self, _draws: u64) {}

    /// What became of the rows of its file.
    fn census(&self) -> Option<RowCounts> {
        None
    }

    /// A hash of the parsed rows of its file.
    fn content_digest(&self) -> Option<u64> {
        None
    }

    /// When the request with this number is due in a replay. `None` past the end of the trace.
    fn due(&self, _index: usize) -> Option<Duration> {
        None
    }

    /// How many rows there are to draw, if `drawn` unsalted requests repeat the text of some.
    fn exhausted_by(&self, _drawn: u64) -> Option<u64> {
        None
    }
}
