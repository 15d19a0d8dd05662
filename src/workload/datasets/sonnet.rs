//! The `sonnet` dataset: lines of any text, put together to a given length.
//!
//! A prompt is a shared part and a part of its own. Each is a salt, whole lines, and the few random words that make
//! its length exact.

use std::path::Path;
use std::sync::Arc;

use crate::plan::{Key, Length};
use crate::workload::LoadProgress;
use crate::workload::formats;
use crate::workload::formats::{Fault, Refusal};
use crate::workload::generator::{DrawContext, Generator, Lengths, Script};
use crate::workload::row_counts::RowCounts;
use crate::workload::tokenizer::Counter;
use crate::workload::words::{SALT_WORDS, Words};

/// More lines add no variety worth the time that a tokenizer takes over them.
const MOST_LINES: usize = 20_000;
/// A paragraph on one line is cut into pieces of about this size, since what no line fits is filled with random words.
const LINE_BYTES: usize = 160;

pub struct Corpus {
    /// Each with its line end, and its tokens.
    lines: Vec<(String, u32)>,
    /// The tokens of a line end after a word.
    line_end: u32,
    census: RowCounts,
    digest: u64,
}

impl Corpus {
    pub fn read(path: &Path, counter: &Counter, progress: &mut dyn LoadProgress) -> Result<Self, Fault> {
        let mut lines = Vec::new();
        let survey = formats::lines(path, progress, &mut |_, row| {
            if lines.len() >= MOST_LINES {
                return Err(Refusal::Drop("past the 20,000 lines that are used"));
            }
            let pieces = pieces(row["text"].as_str().unwrap_or_default()).take(MOST_LINES - lines.len());
            lines.extend(pieces.map(|piece| format!("{piece}\n")));
            Ok(())
        })?;
        if lines.is_empty() {
            return Err(survey.nothing_usable(&survey.census));
        }
        // A line is measured between words, since tokenizers treat the ends of a text differently.
        let word = counter.words.passage(1, Key::new(0));
        let tokens = |line: &str| counter.count(&format!("{word}{line} {word}"));
        let without_line = tokens("\n");
        let line_end = without_line.saturating_sub(tokens(""));
        let measured = lines.into_iter().map(|line| {
            let cost = tokens(&format!("\n{line}")).saturating_sub(without_line);
            (line, cost.max(1))
        });
        Ok(Self { lines: measured.collect(), line_end, census: survey.census, digest: survey.digest })
    }
}

fn pieces(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line.trim();
    std::iter::from_fn(move || {
        let most = rest.floor_char_boundary(LINE_BYTES);
        let end = if most == rest.len() { most } else { rest[..most].rfind(' ').unwrap_or(most) };
        let piece = rest[..end].trim_end();
        rest = rest[end..].trim_start();
        (!piece.is_empty()).then_some(piece)
    })
}

pub struct SonnetMaker {
    pub verses: Arc<Corpus>,
    pub words: Arc<Words>,
    pub input_tokens: Length,
    pub output_tokens: Length,
    pub prefix_tokens: u32,
}

impl SonnetMaker {
    /// Appends exactly `tokens`. The choice of lines comes from `key`, and never from the salt.
    fn write(&self, text: &mut String, tokens: u32, key: Key, ticket: &DrawContext) {
        let Corpus { lines, line_end, .. } = self.verses.as_ref();
        let salt = if ticket.salt.is_some() { SALT_WORDS } else { 1 };
        // It ends on a word, so that the last line end is counted as it was measured.
        let Some(mut room) = tokens.checked_sub(salt + line_end + 1) else {
            return self.words.write(text, tokens, ticket.salted(key));
        };
        self.words.write(text, salt, ticket.salted(key));
        text.push('\n');
        for number in 0.. {
            let (line, cost) = &lines[(key.named("line").indexed(number).bits() % lines.len() as u64) as usize];
            let Some(left) = room.checked_sub(*cost) else { break };
            text.push_str(line);
            room = left;
        }
        self.words.write(text, room + 1, key.named("rest"));
    }
}

impl Generator for SonnetMaker {
    fn script(&self, ticket: &DrawContext) -> Script {
        Script::from_turns(self.lengths(ticket).into_iter().zip(0..).map(|(lengths, turn)| {
            let tokens = if turn == 0 { self.words.in_prompt(lengths.input) } else { lengths.input };
            let shared = if turn == 0 { self.prefix_tokens.saturating_sub(self.words.overhead).min(tokens) } else { 0 };
            let mut text = String::new();
            self.write(&mut text, shared, ticket.shared, ticket);
            self.write(&mut text, tokens - shared, ticket.own.named("text").indexed(turn), ticket);
            (text, lengths)
        }))
    }

    fn lengths(&self, ticket: &DrawContext) -> Vec<Lengths> {
        let drawn = |turn| ticket.input_tokens(self.input_tokens, turn, ticket.turns);
        let input = |turn| match turn {
            0 => self.words.in_prompt(drawn(0)) + self.words.overhead,
            // The prefix is already in the conversation.
            _ => drawn(turn).saturating_sub(self.prefix_tokens).max(1),
        };
        let output = |turn| ticket.output_tokens(self.output_tokens, turn);
        (0..ticket.turns).map(|turn| Lengths { input: input(turn), output: output(turn) }).collect()
    }

    fn content_digest(&self) -> Option<u64> {
        Some(self.verses.digest)
    }

    fn census(&self) -> Option<RowCounts> {
        Some(self.verses.census.clone())
    }
}
