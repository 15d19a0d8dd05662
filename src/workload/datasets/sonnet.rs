//! The `sonnet` dataset: lines of any text, put together to a given length.
//!
//! A prompt has a shared prefix and a part of its own. Each of the two is a salt, whole lines, and a few random words
//! that make its length exact.

use std::path::Path;
use std::sync::Arc;

use crate::plan::{Key, Length};
use crate::workload::error::LoadError;
use crate::workload::formats::{self, FileSummary, RowError};
use crate::workload::generator::{DrawContext, GeneratedTurns, Generator, Lengths};
use crate::workload::progress::LoadProgress;
use crate::workload::row_counts::RowCounts;
use crate::workload::tokenizer::{SALT_WORDS, TokenCounter, Words};

/// More lines would take long to tokenize, and add little variety.
const MAX_LINES: usize = 20_000;
/// Longer lines are cut into pieces. Otherwise few would fit a prompt, and most of it would be random words.
const MAX_LINE_BYTES: usize = 160;

pub struct Corpus {
    lines: Vec<Line>,
    /// The tokens of a line end after a word.
    line_end_tokens: u32,
    summary: FileSummary,
}

struct Line {
    /// With its line ending.
    text: String,
    tokens: u32,
}

impl Corpus {
    pub fn read(path: &Path, counter: &TokenCounter, progress: &mut dyn LoadProgress) -> Result<Self, LoadError> {
        let mut lines = Vec::new();
        let summary = formats::read_lines(path, progress, &mut |_, row| {
            if lines.len() >= MAX_LINES {
                return Err(RowError::Dropped("past the 20,000 lines that are used"));
            }
            let pieces = pieces(row["text"].as_str().unwrap_or_default()).take(MAX_LINES - lines.len());
            lines.extend(pieces.map(|piece| format!("{piece}\n")));
            Ok(())
        })?;
        if lines.is_empty() {
            return Err(summary.no_usable_rows(&summary.counts));
        }
        // A line is measured between words, since tokenizers treat the ends of a text differently.
        let word = counter.words.passage(1, Key::new(0));
        let tokens = |line: &str| counter.count(&format!("{word}{line} {word}"));
        let without_line = tokens("\n");
        let line_end_tokens = without_line.saturating_sub(tokens(""));
        let measured = lines.into_iter().map(|text| {
            let tokens = tokens(&format!("\n{text}")).saturating_sub(without_line).max(1);
            Line { text, tokens }
        });
        Ok(Self { lines: measured.collect(), line_end_tokens, summary })
    }
}

fn pieces(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line.trim();
    std::iter::from_fn(move || {
        let most = rest.floor_char_boundary(MAX_LINE_BYTES);
        let end = if most == rest.len() { most } else { rest[..most].rfind(' ').unwrap_or(most) };
        let piece = rest[..end].trim_end();
        rest = rest[end..].trim_start();
        (!piece.is_empty()).then_some(piece)
    })
}

pub struct SonnetGenerator {
    pub corpus: Arc<Corpus>,
    pub words: Arc<Words>,
    pub input_tokens: Length,
    pub output_tokens: Length,
    pub prefix_tokens: u32,
}

impl SonnetGenerator {
    /// Appends exactly `tokens`. The choice of lines comes from `key`, and never from the salt.
    fn write(&self, text: &mut String, tokens: u32, key: Key, context: &DrawContext) {
        let Corpus { lines, line_end_tokens, .. } = self.corpus.as_ref();
        let salt = if context.salt.is_some() { SALT_WORDS } else { 1 };
        // It ends on a word, so that the last line end is counted as it was measured.
        let Some(mut room) = tokens.checked_sub(salt + line_end_tokens + 1) else {
            return self.words.write(text, tokens, context.salted(key));
        };
        self.words.write(text, salt, context.salted(key));
        text.push('\n');
        for number in 0.. {
            let line = &lines[(key.named("line").indexed(number).bits() % lines.len() as u64) as usize];
            let Some(left) = room.checked_sub(line.tokens) else { break };
            text.push_str(&line.text);
            room = left;
        }
        self.words.write(text, room + 1, key.named("rest"));
    }
}

impl Generator for SonnetGenerator {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns {
        GeneratedTurns::from_texts(self.lengths(context).into_iter().zip(0..).map(|(lengths, turn)| {
            let tokens = if turn == 0 { self.words.words_for(lengths.input) } else { lengths.input };
            let shared = if turn == 0 { self.prefix_tokens.saturating_sub(self.words.overhead).min(tokens) } else { 0 };
            let mut text = String::new();
            self.write(&mut text, shared, context.dataset_key, context);
            self.write(&mut text, tokens - shared, context.request_key.named("text").indexed(turn), context);
            (text, lengths)
        }))
    }

    fn lengths(&self, context: &DrawContext) -> Vec<Lengths> {
        let drawn = |turn| context.input_tokens(self.input_tokens, turn, context.turns);
        let input = |turn| match turn {
            0 => self.words.words_for(drawn(0)) + self.words.overhead,
            // The prefix is already in the conversation.
            _ => drawn(turn).saturating_sub(self.prefix_tokens).max(1),
        };
        let output = |turn| context.output_tokens(self.output_tokens, turn);
        (0..context.turns).map(|turn| Lengths { input: input(turn), output: output(turn) }).collect()
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.corpus.summary.digest)
    }

    fn row_counts(&self) -> Option<RowCounts> {
        Some(self.corpus.summary.counts.clone())
    }
}
