//! Hashes of a prompt's prefixes, by which the engine finds how much of it an earlier prompt began with.
//!
//! A prefix ends every 16 tokens, and past 1,600 at each further 1%, so a prompt of 100,000 tokens has about 500.

use twox_hash::XxHash3_64;

use super::datasets::recorded::{Piece, visit_pieces};
use super::message::{ImageSource, Message, Part, Role};
use super::prompt::Prompt;
use super::tokenizer::starts_token;
use crate::measure::next_prefix_length;

#[derive(Default)]
pub struct Prefixes {
    /// From the shortest. Each covers all the text before it.
    pub hashes: Vec<u64>,
    /// Of the whole prompt's text, by estimate.
    tokens: u32,
    has_images: bool,
}

struct Hasher {
    prefixes: Prefixes,
    hash: u64,
    next_length: u32,
}

impl Prefixes {
    /// Each model has a cache of its own.
    pub fn of(prompt: &Prompt, model: Option<&str>) -> Self {
        let mut hasher = Hasher { prefixes: Self::default(), hash: 0, next_length: next_prefix_length(0) };
        hasher.mix(model.unwrap_or_default().as_bytes());
        if let Some(recorded) = &prompt.recorded {
            visit_pieces(&recorded.fields, &mut |piece| hasher.add(piece));
        }
        let system = prompt.messages.iter().take_while(|message| message.role == Role::System).count();
        prompt.messages[..system].iter().for_each(|message| hasher.add_message(message));
        prompt.tools.iter().for_each(|tools| hasher.add(Piece::Text(&tools.to_string())));
        prompt.messages[system..].iter().for_each(|message| hasher.add_message(message));
        hasher.prefixes
    }

    /// The tokens in the first `count` prefixes, of a prompt in which the server counted `input_tokens`.
    pub fn tokens_in(&self, count: usize, input_tokens: u32) -> u32 {
        let length = (0..count).fold(0, |length, _| next_prefix_length(length));
        // The server's count has the images' tokens too, and nothing says where in the prompt they are.
        let input_tokens = if self.has_images { input_tokens.min(self.tokens) } else { input_tokens };
        (u64::from(length) * u64::from(input_tokens) / u64::from(self.tokens.max(1))) as u32
    }
}

impl Hasher {
    fn add_message(&mut self, message: &Message) {
        self.mix(&[message.role as u8]);
        for part in message.parts() {
            self.add(match part {
                Part::Text(text) => Piece::Text(text),
                Part::Image(ImageSource::Inline { base64, .. }) => Piece::Image(base64),
                Part::Image(ImageSource::Url(url)) => Piece::Image(url),
            });
        }
        message.texts().skip(1).for_each(|call| self.add(Piece::Text(call)));
    }

    fn add(&mut self, piece: Piece) {
        let text = match piece {
            Piece::Text(text) => text,
            Piece::Image(image) => {
                self.prefixes.has_images = true;
                return self.mix(image.as_bytes());
            }
        };
        let mut hashed = 0;
        for (at, _) in starts_token(text).enumerate().filter(|(_, starts)| *starts) {
            if self.prefixes.tokens == self.next_length {
                self.mix(&text.as_bytes()[hashed..at]);
                self.prefixes.hashes.push(self.hash);
                (hashed, self.next_length) = (at, next_prefix_length(self.next_length));
            }
            self.prefixes.tokens += 1;
        }
        self.mix(&text.as_bytes()[hashed..]);
    }

    fn mix(&mut self, bytes: &[u8]) {
        self.hash = XxHash3_64::oneshot_with_seed(self.hash, bytes);
    }
}
