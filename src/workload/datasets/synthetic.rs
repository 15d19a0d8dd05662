//! The `synthetic` dataset: random words, at lengths drawn from distributions.

use std::sync::Arc;

use super::image::{MAX_SIDE, Mosaic};
use crate::plan::{Synthetic, Task};
use crate::workload::generator::{DrawContext, GeneratedTurns, Generator, Lengths, prompt};
use crate::workload::length::{MAX_TOKENS, median};
use crate::workload::message::{Image, ImageSource, Message, Role};
use crate::workload::tokenizer::Words;

pub struct SyntheticGenerator {
    keys: Synthetic,
    task: Task,
    words: Arc<Words>,
    mosaic: Option<Mosaic>,
    /// How many messages a first turn has.
    texts: u32,
}

impl SyntheticGenerator {
    pub fn new(keys: &Synthetic, task: Task, words: Arc<Words>) -> Result<Self, String> {
        // A rerank request has a query before its batch of documents.
        let texts = keys.batch.max(1).saturating_add(u32::from(task == Task::Rerank));
        let tokens = median(keys.input_tokens) * f64::from(texts);
        if tokens > f64::from(MAX_TOKENS) {
            return Err(format!("a request would have {tokens:.0} tokens, and the limit is {MAX_TOKENS}"));
        }
        let (width, height) = keys.image_size;
        let sends_images = keys.images > 0 && task != Task::Image;
        if sends_images && ![width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return Err(format!("`image_size` is {width}x{height}, and each side must be from 1 to {MAX_SIDE}"));
        }
        let mosaic = sends_images.then(|| Mosaic::new(keys.image_size));
        Ok(Self { keys: keys.clone(), task, words, mosaic, texts })
    }

    fn drawn_tokens(&self, context: &DrawContext, text: u32) -> u32 {
        let length = self.keys.query_tokens.filter(|_| text == 0).unwrap_or(self.keys.input_tokens);
        context.input_tokens(length, text, self.texts.saturating_add(context.turns - 1))
    }

    fn message(&self, context: &DrawContext, number: u32) -> Message {
        let words = self.words.words_for(self.drawn_tokens(context, number));
        let shared = self.keys.prefix_tokens.saturating_sub(self.words.overhead).min(words);
        let prefix =
            context.request_key.named("prefix").indexed(number.into()).bits() % u64::from(self.keys.prefixes.max(1));
        let mut text = String::with_capacity(words as usize * 6);
        self.words.write(&mut text, shared, context.salted(context.dataset_key.indexed(prefix)));
        self.words.write(
            &mut text,
            words - shared,
            context.salted(context.request_key.named("text").indexed(number.into())),
        );
        Message::new(Role::User, text)
    }
}

impl Generator for SyntheticGenerator {
    fn generate(&self, context: &DrawContext) -> GeneratedTurns {
        let lengths = self.lengths(context);
        let mut first = prompt((0..self.texts).map(|number| self.message(context, number)).collect(), lengths[0]);
        if let Some(mosaic) = &self.mosaic {
            let key = context.salted(context.request_key.named("image"));
            let image = |number: u32| {
                let base64 = mosaic.png_base64(key.indexed(number.into()));
                Image { source: ImageSource::Inline { media_type: "image/png".into(), base64 }, text_after: 0 }
            };
            first.messages[0].images = (0..self.keys.images).map(image).collect();
        }
        first.wanted_images = (self.task == Task::Image).then_some((self.keys.images.max(1), self.keys.image_size));
        let later = lengths[1..].iter().zip(0..).map(|(lengths, turn)| {
            let text = self.words.passage(lengths.input, context.request_key.named("turn").indexed(turn));
            (Message::new(Role::User, text), *lengths)
        });
        GeneratedTurns { first, later: later.collect() }
    }

    fn shares_prefixes(&self) -> bool {
        self.keys.prefix_tokens > 0
    }

    fn lengths(&self, context: &DrawContext) -> Vec<Lengths> {
        let sent = |text| self.words.words_for(self.drawn_tokens(context, text)) + self.words.overhead;
        let input = |turn| match turn {
            // A server reads, and counts, the query once with each document.
            0 if self.task == Task::Rerank => {
                (1..self.texts).map(|text| sent(0) + sent(text)).fold(0, u32::saturating_add)
            }
            0 => (0..self.texts).map(sent).fold(0, u32::saturating_add),
            // The prefix is already in the conversation.
            _ => self.drawn_tokens(context, self.texts + turn).saturating_sub(self.keys.prefix_tokens).max(1),
        };
        let output = |turn| context.output_tokens(self.keys.output_tokens, turn);
        (0..context.turns).map(|turn| Lengths { input: input(turn), output: output(turn) }).collect()
    }
}
