//! What a reply that succeeded said, and what the server counted.

use bytes::Bytes;

use super::tokens::think_tags;
use crate::workload::Answer;

/// Stands for a reply that had no text at all, since strict servers refuse an empty message.
const NO_TEXT: &str = "...";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// As the server counted them. Output includes reasoning, and is the total of all choices.
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    pub reasoning_tokens: Option<u32>,
    /// For when the server gave no count. `None` if the backend generates no text.
    pub estimated_output_tokens: Option<u32>,
    /// With `keep_text`: the first choice's answer, and all other text apart from it.
    pub text: String,
    pub other_text: String,
    /// Only for a prompt whose reply is checked.
    pub unchecked: Option<Box<Unchecked>>,
}

/// All that `expect` needs of one exchange.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unchecked {
    /// One for each choice.
    pub answers: Vec<Answer>,
    /// It declares the tools.
    pub request_body: Bytes,
}

impl Reply {
    /// The assistant's message for the next turn, and its share of the reply's `streamed_tokens`.
    /// Chat clients leave reasoning out. A reply that never answered is replaced by its other text.
    pub fn as_history(&self, streamed_tokens: u32) -> (String, u32) {
        let answer = self.text.split_once(think_tags::CLOSE).map_or(self.text.as_str(), |(_, answer)| answer);
        let texts = [answer, &self.other_text, &self.text];
        let Some(message) = texts.into_iter().find(|text| !text.trim().is_empty()) else {
            return (NO_TEXT.to_owned(), 1);
        };
        let share = message.len() as f64 / (self.text.len() + self.other_text.len()) as f64;
        (message.to_owned(), (share * f64::from(streamed_tokens)).round() as u32)
    }
}
