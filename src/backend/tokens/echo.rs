//! Recognises a prompt that a server repeats at the start of its reply.

use crate::backend::json::Text;

/// A prompt's length and hash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PromptDigest {
    characters: u32,
    hash: u32,
}

impl PromptDigest {
    pub fn of(prompt: &str) -> Self {
        Self::hashed(prompt.chars())
    }

    pub fn strip(self, mut text: Text) -> Option<Text> {
        (Self::hashed(text.by_ref().take(self.characters as usize)) == self).then_some(text)
    }

    /// FNV-1a, over characters.
    fn hashed(text: impl Iterator<Item = char>) -> Self {
        text.fold(Self { characters: 0, hash: 0x811c_9dc5 }, |echo, character| Self {
            characters: echo.characters.saturating_add(1),
            hash: (echo.hash ^ u32::from(character)).wrapping_mul(0x0100_0193),
        })
    }
}
