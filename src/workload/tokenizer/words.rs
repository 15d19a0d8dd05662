//! Text of an exact length in tokens, made of words that are one token each.

use std::sync::{Arc, LazyLock};

use crate::plan::Key;

/// Common English words that GPT-2, SmolLM2, T5 and BERT all hold as one token, with or without a space before.
pub const COMMON_WORDS: &str = include_str!("words.txt");

/// The first words of a passage are drawn one by one. Five of about 500 make 45 bits, so two passages start differently.
pub const SALT_WORDS: u32 = 5;

const POOL_WORDS: usize = 1 << 16;
const RUN_WORDS: usize = 32;

/// A pool of random words. After its first words, a passage is copied from it in runs, which is much quicker than
/// drawing each word.
pub struct Words {
    pool: String,
    /// Where each word of the pool starts, its space included, and then the pool's end.
    starts: Vec<u32>,
    /// The tokens that a server counts in a prompt beyond one a word, such as a beginning-of-text token.
    pub overhead: u32,
}

impl Words {
    /// `vocabulary` must not be empty.
    pub fn new(vocabulary: &[&str], overhead: u32) -> Self {
        let mut pool = String::new();
        let mut starts = vec![0];
        for index in 0..POOL_WORDS + RUN_WORDS {
            pool.push(' ');
            pool.push_str(vocabulary[(Key::new(index as u64).bits() % vocabulary.len() as u64) as usize]);
            starts.push(pool.len() as u32);
        }
        Self { pool, starts, overhead }
    }

    pub fn common() -> Arc<Self> {
        static COMMON: LazyLock<Arc<Words>> =
            LazyLock::new(|| Arc::new(Words::new(&COMMON_WORDS.split_whitespace().collect::<Vec<_>>(), 0)));
        COMMON.clone()
    }

    /// How many words make a prompt of `tokens`. A prompt has at least one.
    pub fn words_for(&self, tokens: u32) -> u32 {
        tokens.saturating_sub(self.overhead).max(1)
    }

    /// Appends `count` words. Those of a shorter passage with the same key are the start of a longer one.
    pub fn write(&self, text: &mut String, count: u32, key: Key) {
        text.reserve(count as usize * 6);
        let mut written = 0;
        while written < count {
            let run = if written < SALT_WORDS { 1 } else { RUN_WORDS.min((count - written) as usize) };
            let first = key.indexed(written.into()).bits() as usize % POOL_WORDS;
            // Chat templates trim a leading space, and some tokenizers make a token of it.
            let start = self.starts[first] as usize + usize::from(text.is_empty());
            text.push_str(&self.pool[start..self.starts[first + run] as usize]);
            written += run as u32;
        }
    }

    pub fn passage(&self, count: u32, key: Key) -> String {
        let mut text = String::new();
        self.write(&mut text, count, key);
        text
    }

    /// `text` with a line of salt above it.
    pub fn salted(&self, text: &str, key: Key) -> String {
        self.passage(SALT_WORDS, key) + "\n" + text
    }
}
