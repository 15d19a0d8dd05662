//! The `synthetic` dataset: random words, at lengths drawn from distributions.

use std::sync::Arc;

use crate::plan::{Synthetic, Task};
use crate::workload::generator::{DrawContext, Generator, Lengths, Script, prompt};
use crate::workload::image::{LONGEST_SIDE, Mosaic};
use crate::workload::length::{MOST_TOKENS, median};
use crate::workload::words::Words;
use crate::workload::{Message, Role};

pub struct SyntheticMaker {
    keys: Synthetic,
    task: Task,
    words: Arc<Words>,
    mosaic: Option<Mosaic>,
    /// The messages of a first turn.
    texts: u32,
}

impl SyntheticMaker {
    pub fn new(keys: &Synthetic, task: Task, words: Arc<Words>) -> Result<Self, String> {
        // A rerank request has a query before its batch of documents.
        let texts = keys.batch.max(1).saturating_add(u32::from(task == Task::Rerank));
        let tokens = median(keys.input_tokens) * f64::from(texts);
        if tokens > f64::from(MOST_TOKENS) {
            return Err(format!("a request would have {tokens:.0} tokens, and the limit is {MOST_TOKENS}"));
        }
        let (width, height) = keys.image_size;
        let attaches = keys.images > 0 && task != Task::Image;
        if attaches && ![width, height].iter().all(|side| (1..=LONGEST_SIDE).contains(side)) {
            return Err(format!("`image_size` is {width}x{height}, and each side must be from 1 to {LONGEST_SIDE}"));
        }
        let mosaic = attaches.then(|| Mosaic::new(keys.image_size));
        Ok(Self { keys: keys.clone(), task, words, mosaic, texts })
    }

    fn drawn_tokens(&self, ticket: &DrawContext, text: u32) -> u32 {
        ticket.input_tokens(self.keys.input_tokens, text, self.texts.saturating_add(ticket.turns - 1))
    }

    fn message(&self, ticket: &DrawContext, number: u32) -> Message {
        let words = self.words.in_prompt(self.drawn_tokens(ticket, number));
        let shared = self.keys.prefix_tokens.saturating_sub(self.words.overhead).min(words);
        let prefix = ticket.own.named("prefix").indexed(number.into()).bits() % u64::from(self.keys.prefixes.max(1));
        let mut text = String::with_capacity(words as usize * 6);
        self.words.write(&mut text, shared, ticket.salted(ticket.shared.indexed(prefix)));
        self.words.write(&mut text, words - shared, ticket.salted(ticket.own.named("text").indexed(number.into())));
        Message { role: Role::User, text }
    }
}

impl Generator for SyntheticMaker {
    fn script(&self, ticket: &DrawContext) -> Script {
        let lengths = self.lengths(ticket);
        let mut first = prompt((0..self.texts).map(|number| self.message(ticket, number)).collect(), lengths[0]);
        if let Some(mosaic) = &self.mosaic {
            let key = ticket.salted(ticket.own.named("image"));
            first.images = (0..self.keys.images).map(|image| mosaic.paint(key.indexed(image.into()))).collect();
        }
        first.wanted_images = (self.task == Task::Image).then_some((self.keys.images.max(1), self.keys.image_size));
        let later = lengths[1..].iter().zip(0..).map(|(lengths, turn)| {
            (self.words.passage(lengths.input, ticket.own.named("turn").indexed(turn)), *lengths)
        });
        Script { first, later: later.collect() }
    }

    fn lengths(&self, ticket: &DrawContext) -> Vec<Lengths> {
        let sent = |text| self.words.in_prompt(self.drawn_tokens(ticket, text)) + self.words.overhead;
        let input = |turn| match turn {
            // A server reads, and counts, the query once with each document.
            0 if self.task == Task::Rerank => {
                (1..self.texts).map(|text| sent(0) + sent(text)).fold(0, u32::saturating_add)
            }
            0 => (0..self.texts).map(sent).fold(0, u32::saturating_add),
            // The prefix is already in the conversation.
            _ => self.drawn_tokens(ticket, self.texts + turn).saturating_sub(self.keys.prefix_tokens).max(1),
        };
        let output = |turn| ticket.output_tokens(self.keys.output_tokens, turn);
        (0..ticket.turns).map(|turn| Lengths { input: input(turn), output: output(turn) }).collect()
    }
}
