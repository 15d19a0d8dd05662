//! A model's own tokenizer, and the words that are one token in it. Only this file uses the `tokenizers` crate.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::estimate::estimate_tokens;
use super::words::{COMMON_WORDS, Words};
use crate::plan::Key;
use crate::syntax::encoding;

/// With fewer words than this, salts would collide.
const MIN_WORDS: usize = 64;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// How many tokens it adds to every prompt.
    special_tokens: u32,
}

impl Tokenizer {
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let shown = path.display();
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read `{shown}`: {error}"))?;
        Self::parse(&bytes).map_err(|error| format!("`{shown}` is not a `tokenizer.json`: {error}"))
    }

    pub(super) fn parse(bytes: &[u8]) -> tokenizers::Result<Self> {
        let text = encoding::decode(bytes).map_err(|error| format!("it {error}"))?;
        let mut inner: tokenizers::Tokenizer = text.parse()?;
        // Either would hide a text's real length.
        inner.with_padding(None).with_truncation(None)?;
        let length = |special| inner.encode_fast("a", special).map_or(0, |encoding| encoding.len() as u32);
        let special_tokens = length(true).saturating_sub(length(false));
        Ok(Self { inner, special_tokens })
    }

    /// Without special tokens.
    pub fn count(&self, text: &str) -> u32 {
        self.inner.encode_fast(text, false).map_or_else(|_| estimate_tokens(text), |encoding| encoding.len() as u32)
    }

    pub(super) fn special_tokens(&self) -> u32 {
        self.special_tokens
    }

    /// Words of one token each, so that a prompt's length is known without encoding it. `None` if the tokenizer has too few.
    pub(super) fn exact_words(&self) -> Option<Arc<Words>> {
        let common: Vec<_> = COMMON_WORDS.split_whitespace().collect();
        self.exact_among(&common)
            .or_else(|| self.exact_among(&self.own_words().iter().map(String::as_str).collect_vec()))
    }

    /// For a vocabulary that is not English.
    fn own_words(&self) -> Vec<String> {
        let ids = 0..self.inner.get_vocab_size(false) as u32;
        let texts = ids.filter_map(|id| self.inner.decode(&[id], true).ok()).map(|text| text.trim().to_owned());
        texts.filter(|text| text.len() > 1 && text.chars().all(char::is_alphabetic)).unique().take(4096).collect()
    }

    fn exact_among<'a>(&self, candidates: &[&'a str]) -> Option<Arc<Words>> {
        // A prompt's first word has no space before it, so it may take more tokens; all must take the same.
        let with_tokens_as_first_word = |word: &&'a str| {
            let as_first_word = self.count(word);
            let is_one_token_later = self.count(&format!("{word} {word}")) == as_first_word + 1;
            (as_first_word > 0 && is_one_token_later).then_some((as_first_word, *word))
        };
        let groups = candidates.iter().filter_map(with_tokens_as_first_word).into_group_map();
        let large_groups = groups.into_iter().filter(|(_, words)| words.len() >= MIN_WORDS);
        let (first_word_tokens, mut words) = large_groups.min_by_key(|(tokens, _)| *tokens)?;
        let exact = Words::new(&words, self.special_tokens + first_word_tokens - 1);
        let never_merge = (0..4).all(|round| {
            words.shuffle(&mut Key::new(round).generator());
            self.count(&words.join(" ")) == words.len() as u32 + first_word_tokens - 1
        });
        never_merge.then(|| Arc::new(exact))
    }
}
