//! Estimates a token count without a tokenizer.

/// The token count of a text when there is no tokenizer.
///
/// It follows how usual vocabularies cut text: a short word is one token with the space before it, a long one is
/// several, and digits, punctuation and other scripts take more tokens for their size.
pub fn estimate_tokens(text: &str) -> u32 {
    starts_token(text).map(u32::from).sum()
}

/// For each byte, whether the estimate begins a token at it.
pub fn starts_token(text: &str) -> impl Iterator<Item = bool> {
    let (mut kind, mut room) = (Kind::Letter, 0u8);
    text.bytes().map(move |byte| {
        let next = KINDS[usize::from(byte)];
        let starts_token = next != kind || room == 0;
        // The first space of a run belongs to the word after it.
        let is_first_space = next == Kind::Space && kind != Kind::Space;
        room = if starts_token { next.bytes_in_a_token() } else { room } - 1;
        kind = next;
        starts_token & !is_first_space
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Letter,
    Digit,
    Space,
    LineEnd,
    Mark,
    NotAscii,
}

impl Kind {
    fn bytes_in_a_token(self) -> u8 {
        match self {
            Self::Letter => 9,
            Self::Space => 8,
            Self::NotAscii => 3,
            Self::Digit | Self::LineEnd | Self::Mark => 2,
        }
    }
}

const KINDS: [Kind; 256] = {
    let mut kinds = [Kind::NotAscii; 256];
    let mut byte = 0u8;
    while byte < 128 {
        kinds[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' => Kind::Letter,
            b'0'..=b'9' => Kind::Digit,
            b' ' | b'\t' => Kind::Space,
            b'\n' | b'\r' => Kind::LineEnd,
            _ => Kind::Mark,
        };
        byte += 1;
    }
    kinds
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tokenizer::words::COMMON_WORDS;

    #[test]
    fn a_common_word_is_one_token() {
        for word in COMMON_WORDS.split_whitespace() {
            assert_eq!(estimate_tokens(&format!("{word} {word}")), 2, "{word}");
        }
    }

    #[test]
    fn marks_digits_and_other_scripts_count_too() {
        let counts = ["", "Hello, world!", "in 2024", "internationalisation", "你好世界"].map(estimate_tokens);
        assert_eq!(counts, [0, 4, 3, 3, 4]);
    }
}
