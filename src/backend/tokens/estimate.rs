//! A count of tokens for servers that give none.

use crate::backend::json::Text;

/// A short piece is one token a word, so that the usual event counts as one however long its word is.
/// Longer text runs at about four bytes a token.
pub fn estimate_tokens(text: Text) -> u32 {
    const LONGEST_USUAL_TOKEN: usize = 20;
    let (mut words, mut bytes, mut in_word) = (0, 0, false);
    for character in text {
        let starts_word = !in_word && !character.is_whitespace();
        in_word = !character.is_whitespace();
        words += usize::from(starts_word);
        bytes += usize::from(starts_word) + if in_word { character.len_utf8() } else { 0 };
    }
    let tokens = if bytes <= LONGEST_USUAL_TOKEN { words } else { words.max(bytes / 4) };
    u32::try_from(tokens.max(1)).unwrap_or(u32::MAX)
}
