//! The `sharegpt` and `file` datasets: prompts that people wrote, read once into a table and dealt from a deck.

mod chat;
mod extract;
mod sampler;
mod spool;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::FileSource;
use crate::workload::formats;
use crate::workload::formats::{Fault, Refusal, Survey};
use crate::workload::row_counts::Place;
use crate::workload::{LoadProgress, Role, estimate_tokens};
use extract::Extractor;
pub use sampler::{RowSampler, Terms};
use spool::{Spool, Spot};

/// All that decides what is kept of a file.
#[derive(Clone, Debug)]
pub struct Reading {
    path: PathBuf,
    style: Style,
    /// Whether turns after the first are needed.
    conversations: bool,
    /// Whether a tokenizer will measure the replies. Otherwise only their estimated lengths are kept.
    keep_replies: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Style {
    Sharegpt,
    UsualFields,
    Field(String),
    Template(String),
}

impl Reading {
    pub fn sharegpt(path: &Path, conversations: bool, keep_replies: bool) -> Self {
        Self { path: path.to_owned(), style: Style::Sharegpt, conversations, keep_replies }
    }

    pub fn file(file: &FileSource, conversations: bool, keep_replies: bool) -> Self {
        let style = file.template.clone().map(Style::Template).or(file.prompt_field.clone().map(Style::Field));
        Self { path: file.path.clone(), style: style.unwrap_or(Style::UsualFields), conversations, keep_replies }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Row {
    /// The messages before the first turn: a system prompt, or a history that is sent as it was recorded.
    context: Vec<(Role, String)>,
    /// At least one.
    turns: Vec<Exchange>,
    tools: Option<Value>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Exchange {
    text: String,
    reply: Option<Reply>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Reply {
    Text(String),
    Tokens(u32),
}

impl Reply {
    fn tokens(&self, count: impl Fn(&str) -> u32) -> u32 {
        match self {
            Self::Text(text) => count(text).max(1),
            Self::Tokens(tokens) => *tokens,
        }
    }
}

impl Row {
    /// The texts of the first request.
    fn opening(&self) -> impl Iterator<Item = &str> {
        self.context.iter().map(|(_, text)| text.as_str()).chain([self.turns[0].text.as_str()])
    }
}

/// The rows of a file that hold a prompt.
pub struct Table {
    entries: Vec<Entry>,
    spool: Spool,
    survey: Survey,
    is_sharegpt: bool,
}

struct Entry {
    place: Place,
    spot: Spot,
    /// In the first request.
    messages: usize,
    /// Estimates, of the first turn.
    input: u32,
    output: Option<u32>,
}

impl Table {
    pub fn read(reading: &Reading, progress: &mut dyn LoadProgress) -> Result<Self, Fault> {
        let extractor = Extractor::new(reading)?;
        let (mut entries, mut spool) = (Vec::new(), Spool::default());
        let survey = formats::rows(&reading.path, &extractor.expectation(), progress, &mut |place, value| {
            let mut row = extractor.row(value)?;
            if !reading.keep_replies {
                for reply in row.turns.iter_mut().filter_map(|turn| turn.reply.as_mut()) {
                    *reply = Reply::Tokens(reply.tokens(estimate_tokens));
                }
            }
            let input = row.opening().map(estimate_tokens).sum();
            let output = row.turns[0].reply.as_ref().map(|reply| reply.tokens(estimate_tokens));
            let spot = spool.push(&row).map_err(Refusal::Malformed)?;
            entries.push(Entry { place, spot, messages: row.opening().count(), input, output });
            Ok(())
        })?;
        Ok(Self { entries, spool, survey, is_sharegpt: reading.style == Style::Sharegpt })
    }
}
