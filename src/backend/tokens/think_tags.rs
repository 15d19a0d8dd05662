//! Finds where the answer starts in text that has its reasoning in `<think>` tags.

use crate::backend::json::Text;

pub const OPEN: &str = "<think>";
pub const CLOSE: &str = "</think>";

/// It reads one choice's text. A tag may be split over any number of events.
#[derive(Clone, Copy, Default)]
pub struct ThinkTags {
    place: Place,
    /// How many characters of the next tag have come.
    matched: u8,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Reasoning,
    /// The text began with no tag. It is reasoning after all if the tag closes, since a chat template may open it.
    Untagged,
    AfterReasoning,
    Answer,
}

#[derive(Clone, Copy, Default)]
pub struct Found {
    /// The text holds some of the answer. White space before the answer is not part of it.
    pub answer: bool,
    /// All the text before it was reasoning.
    pub closing_tag: bool,
}

impl ThinkTags {
    /// The server sends its reasoning in a field of its own, so tags in the answer are only text.
    pub fn expect_none(&mut self) {
        self.place = match self.place {
            Place::Untagged | Place::Answer => Place::Answer,
            _ => Place::AfterReasoning,
        };
    }

    pub fn read(&mut self, text: Text) -> Found {
        // JSON may write `<` as an escape.
        let may_hold_tag = || self.matched > 0 || text.0.bytes().any(|byte| matches!(byte, b'<' | b'\\'));
        if self.place == Place::Answer || (self.place == Place::Untagged && !may_hold_tag()) {
            return Found { answer: true, closing_tag: false };
        }
        let mut closing_tag = false;
        for character in text {
            closing_tag |= self.step(character);
        }
        Found { answer: matches!(self.place, Place::Untagged | Place::Answer), closing_tag }
    }

    /// Returns whether the character ends the closing tag.
    fn step(&mut self, character: char) -> bool {
        match self.place {
            Place::Start | Place::AfterReasoning if self.matched == 0 && character.is_whitespace() => {}
            Place::Start if self.expects(OPEN, character) => {
                self.advance(OPEN, Place::Reasoning);
            }
            Place::Start => {
                // Both tags begin with `<`.
                (self.place, self.matched) = (Place::Untagged, u8::from(self.matched == 1));
                return self.step(character);
            }
            Place::Reasoning | Place::Untagged if self.expects(CLOSE, character) => {
                return self.advance(CLOSE, Place::AfterReasoning);
            }
            Place::Reasoning | Place::Untagged => self.matched = u8::from(character == '<'),
            Place::AfterReasoning | Place::Answer => self.place = Place::Answer,
        }
        false
    }

    fn expects(self, tag: &str, character: char) -> bool {
        tag[self.matched.into()..].starts_with(character)
    }

    fn advance(&mut self, tag: &str, after_tag: Place) -> bool {
        self.matched += 1;
        let is_whole = usize::from(self.matched) == tag.len();
        if is_whole {
            *self = Self { place: after_tag, matched: 0 };
        }
        is_whole
    }
}
