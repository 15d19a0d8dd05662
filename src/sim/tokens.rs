//! Tokens in the simulator: each word between white space is one.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::plan::Simulator;

/// The tokens of any image in a prompt.
const IMAGE_TOKENS: u32 = 256;

/// Each is one token in common vocabularies too, so a client that counts for itself gets the same number.
const REPLY_WORDS: [&str; 13] =
    [" the", " small", " river", " runs", " past", " old", " stone", " walls", " and", " into", " a", " quiet", " sea"];

/// Token `index` of every reply.
pub fn reply_token(index: u32) -> &'static str {
    REPLY_WORDS[index as usize % REPLY_WORDS.len()]
}

/// A run of tokens, kept only as its length and a hash for each full block.
#[derive(Clone, Default)]
pub struct Tokens {
    count: u32,
    /// Each covers everything before it too, so equal hashes mean equal prefixes.
    blocks: Vec<u64>,
    hasher: DefaultHasher,
}

impl Tokens {
    /// Runs with different scopes share no blocks.
    pub fn in_scope(scope: impl Hash) -> Self {
        let mut tokens = Self::default();
        scope.hash(&mut tokens.hasher);
        tokens
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn into_blocks(self) -> Vec<u64> {
        self.blocks
    }

    pub fn push(&mut self, token: impl Hash) {
        token.hash(&mut self.hasher);
        self.count = self.count.saturating_add(1);
        if self.count.is_multiple_of(Simulator::BLOCK_TOKENS) {
            self.blocks.push(self.hasher.finish());
        }
    }

    pub fn push_text(&mut self, text: &str) {
        text.split_whitespace().for_each(|word| self.push(word));
    }

    pub fn push_image(&mut self, image: impl Hash) {
        image.hash(&mut self.hasher);
        (0..IMAGE_TOKENS).for_each(|patch| self.push(patch));
    }
}
