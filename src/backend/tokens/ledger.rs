//! What each timed event of a reply held. The engine keeps the times, in the same order.

use super::think_tags::ThinkTags;
use crate::backend::json::Text;

/// The most important thing in one event, for one choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    #[default]
    Nothing,
    /// Empty text: a special token, part of a character, or only a sign that the connection is alive.
    NoText,
    Finish,
    Reasoning,
    Answer,
}

impl Content {
    pub fn has_text(self) -> bool {
        self >= Self::Reasoning
    }
}

/// An event that is anything but text of the first choice. Few are, so most tokens add nothing to the heap.
#[derive(Clone, Copy)]
pub struct Entry {
    pub event: u32,
    pub choice: u16,
    pub content: Content,
}

#[derive(Clone, Copy, Default)]
pub struct Choice {
    tags: ThinkTags,
    /// The number of the event.
    first_answer: Option<u32>,
    is_finished: bool,
}

/// What is known of the first event with text.
#[derive(Clone, Copy)]
pub struct FirstText {
    pub estimated_tokens: u32,
    /// The server's running count, where it gives one with each event.
    pub counted_so_far: Option<u32>,
    /// Any number of tokens may have been made before it.
    pub was_held_back: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub events: u32,
    pub text_events: u32,
    pending: Content,
    choice_index: u16,
    choice: Choice,
    pub first_text: Option<FirstText>,
    /// A tool call or a summary of reasoning has come. Servers do not stream those token by token.
    pub may_hold_back: bool,
    pub streamed_reasoning: bool,
    /// The server said that it reasons, whether or not it shows the text.
    pub announced_reasoning: bool,
    /// How many choices the model ended by itself, each with a token that has no text.
    pub stops: u32,
    pub entries: Vec<Entry>,
    /// By index, but for the one that is being read.
    other_choices: Vec<Option<Choice>>,
}

impl Ledger {
    pub fn note(&mut self, content: Content) {
        self.pending = self.pending.max(content);
    }

    /// Text from the field for the answer, which may still be reasoning in tags.
    pub fn note_text(&mut self, text: Text) {
        let found = self.choice.tags.read(text);
        if found.closing_tag {
            (self.choice.first_answer, self.streamed_reasoning) = (None, true);
        }
        self.note(if found.answer { Content::Answer } else { Content::Reasoning });
    }

    pub fn note_reasoning(&mut self) {
        self.choice.tags.expect_none();
        self.streamed_reasoning = true;
        self.note(Content::Reasoning);
    }

    pub fn note_finish(&mut self, is_stop: bool) {
        if !std::mem::replace(&mut self.choice.is_finished, true) {
            self.stops += u32::from(is_stop);
            self.note(Content::Finish);
        }
    }

    /// Enters what has been noted as one event, and returns it. The counts are those of the whole reply so far.
    pub fn close_event(&mut self, estimated_tokens: Option<u32>, counted_so_far: Option<u32>) -> Content {
        let content = std::mem::take(&mut self.pending);
        if content == Content::Nothing {
            return content;
        }
        if !content.has_text() || self.choice_index > 0 {
            self.entries.push(Entry { event: self.events, choice: self.choice_index, content });
        }
        if content == Content::Answer {
            self.choice.first_answer.get_or_insert(self.events);
        }
        if content.has_text() && self.first_text.is_none() {
            let was_held_back = self.may_hold_back;
            let estimated_tokens = estimated_tokens.unwrap_or(1);
            self.first_text = Some(FirstText { estimated_tokens, counted_so_far, was_held_back });
        }
        self.events = self.events.saturating_add(1);
        self.text_events = self.text_events.saturating_add(content.has_text().into());
        content
    }

    /// What is noted next belongs to this choice.
    pub fn select_choice(&mut self, index: u16) {
        if index == self.choice_index {
            return;
        }
        let slots = usize::from(index.max(self.choice_index)) + 1;
        self.other_choices.resize(slots.max(self.other_choices.len()), None);
        self.other_choices[usize::from(self.choice_index)] = Some(self.choice);
        self.choice = self.other_choices[usize::from(index)].take().unwrap_or_default();
        self.choice_index = index;
    }

    pub fn is_first_choice(&self) -> bool {
        self.choice_index == 0
    }

    pub fn choices_seen(&self) -> u32 {
        self.choices().count() as u32
    }

    pub fn has_open_choice(&self) -> bool {
        self.choices().any(|choice| !choice.is_finished)
    }

    pub fn first_answer(&self) -> Option<u32> {
        self.choices().filter_map(|choice| choice.first_answer).min()
    }

    pub fn held_bytes(&self) -> usize {
        self.entries.len() * size_of::<Entry>() + self.other_choices.len() * size_of::<Option<Choice>>()
    }

    fn choices(&self) -> impl Iterator<Item = &Choice> {
        self.other_choices.iter().flatten().chain([&self.choice])
    }
}
