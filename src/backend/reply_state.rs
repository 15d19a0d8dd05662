//! What has been read of one reply so far. Each protocol's decoder reports to it in the same terms.

use std::ops::Range;

use super::error_body::check_finish_reason;
use super::json::{Raw, Text};
use super::limits::EventAllowance;
use crate::measure::{ErrorKind, Failure};

/// The most text that is kept of one reply, which a server could otherwise make endless.
const MAX_KEPT_TEXT: usize = super::framing::LARGEST_EVENT;

/// The streamed output that one piece of a body completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// Events with text, reasoning or a tool call. Always 0 for a reply that is not streamed.
    pub events: u32,
    /// Whether any of them was not reasoning.
    pub answer: bool,
    /// The protocol's last event has been read, so nothing that follows, not even a cut, changes the outcome.
    pub ended: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// As the server counted them.
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    /// For when the server gave no count. `None` if the backend generates no text.
    pub estimated_output_tokens: Option<u32>,
    /// With `keep_text`: the answer, and the reasoning and tool calls apart from it.
    pub text: String,
    pub other_text: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    #[default]
    Open,
    /// Generation is over, but usage or an error may follow.
    Finished,
    Ended,
}

/// The kind of output in an event. An event with both reasoning and an answer counts as an answer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum OutputKind {
    #[default]
    Nothing,
    Reasoning,
    Answer,
}

/// The method that takes one kind of text: `answer`, `reasoning` or `tool_call`.
pub type Report = fn(&mut ReplyState, Text);

/// Where an event's text lies in memory, and what kind it is.
pub struct ReportedText {
    pub addresses: Range<usize>,
    pub report: Report,
}

/// The texts that an event has reported.
#[derive(Default)]
enum Texts {
    #[default]
    None,
    One(ReportedText),
    Several,
}

#[derive(Default)]
pub struct ReplyState {
    pub reply: Reply,
    pub progress: Progress,
    /// Whether the reply comes as events. If not, it has no first token.
    pub streamed: bool,
    pub has_output: bool,
    pub keeps_text: bool,
    echo: Option<PromptDigest>,
    in_event: OutputKind,
    texts: Texts,
}

impl ReplyState {
    pub fn new(keeps_text: bool, echo: Option<PromptDigest>) -> Self {
        Self { keeps_text, echo, ..Self::default() }
    }

    pub fn answer(&mut self, text: Text) {
        let text = self.without_echo(text);
        if self.count(text, OutputKind::Answer, Self::answer) {
            keep(&mut self.reply.text, text);
        }
    }

    /// For text that repeats all that came before it. `seen` counts bytes as the server writes them,
    /// so that what is old need not be unescaped again.
    pub fn answer_so_far(&mut self, Text(all): Text, seen: &mut usize) {
        self.answer(Text(&all[all.ceil_char_boundary(*seen)..]));
        *seen = all.len().max(*seen);
    }

    pub fn reasoning(&mut self, text: Text) {
        if self.count(text, OutputKind::Reasoning, Self::reasoning) {
            keep(&mut self.reply.other_text, text);
        }
    }

    pub fn tool_call(&mut self, text: Text) {
        if self.count(text, OutputKind::Answer, Self::tool_call) {
            keep(&mut self.reply.other_text, text);
        }
    }

    /// Output whose text, if it has any, the decoder deals with itself.
    pub fn uncounted_answer(&mut self) {
        self.in_event = OutputKind::Answer;
    }

    /// A server that does only part of a batch would look faster than it is, so that is a failure.
    pub fn batch(&mut self, got: usize, asked: usize, what: &str) -> Result<(), Failure> {
        if (1..asked).contains(&got) {
            let message = format!("the reply holds {got} of the {asked} {what} asked for");
            return Err(Failure::new(ErrorKind::BadResponse, message));
        }
        if got > 0 {
            self.uncounted_answer();
        }
        Ok(())
    }

    /// Later counts replace earlier ones. Zero is how some servers say that they have not counted.
    pub fn usage(&mut self, input: Option<u32>, output: Option<u32>) {
        self.reply.input_tokens = input.filter(|&count| count > 0).or(self.reply.input_tokens);
        self.reply.output_tokens = output.filter(|&count| count > 0).or(self.reply.output_tokens);
    }

    pub fn cached(&mut self, tokens: Option<u32>) {
        self.reply.cached_tokens = tokens.or(self.reply.cached_tokens);
    }

    /// A reason that is null or empty means that there is more to come.
    pub fn finish_reason(&mut self, reason: Raw) -> Result<(), Failure> {
        if reason.is_set() {
            check_finish_reason(reason.text().0)?;
            self.reach(Progress::Finished);
        }
        Ok(())
    }

    pub fn reach(&mut self, progress: Progress) {
        self.progress = self.progress.max(progress);
    }

    /// Takes the prompt off the front of the reply's first text, if it is there.
    fn without_echo<'a>(&mut self, text: Text<'a>) -> Text<'a> {
        self.echo.take_if(|_| !text.is_empty()).and_then(|echo| echo.strip(text)).unwrap_or(text)
    }

    /// Adds the event just decoded to `output`. However many kinds of output it held, it counts once.
    /// If it held just one text, gives that text.
    pub fn close_event(
        &mut self,
        output: &mut Output,
        allowance: &mut EventAllowance,
    ) -> Result<Option<ReportedText>, Failure> {
        let found = std::mem::take(&mut self.in_event);
        self.has_output |= found != OutputKind::Nothing;
        if self.streamed && found != OutputKind::Nothing {
            allowance.spend(found == OutputKind::Answer)?;
            output.events = output.events.saturating_add(1);
            output.answer |= found == OutputKind::Answer;
        }
        match std::mem::take(&mut self.texts) {
            Texts::One(text) => Ok(Some(text)),
            Texts::None | Texts::Several => Ok(None),
        }
    }

    /// Returns whether the text is to be kept.
    fn count(&mut self, text: Text, kind: OutputKind, report: Report) -> bool {
        if text.is_empty() {
            return false;
        }
        self.in_event = self.in_event.max(kind);
        let start = text.0.as_ptr().addr();
        self.texts = match self.texts {
            Texts::None => Texts::One(ReportedText { addresses: start..start + text.0.len(), report }),
            _ => Texts::Several,
        };
        let so_far = self.reply.estimated_output_tokens.unwrap_or(0);
        self.reply.estimated_output_tokens = Some(so_far.saturating_add(estimate_tokens(text)));
        self.keeps_text
    }
}

pub fn keep(kept: &mut String, text: Text) {
    if kept.len() < MAX_KEPT_TEXT {
        kept.extend(text);
    }
}

/// A short piece is one token a word, so that the usual event counts as one however long its word is.
/// Longer text runs at about four bytes a token.
fn estimate_tokens(text: Text) -> u32 {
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

/// A prompt's length and hash, to recognise it at the start of a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PromptDigest {
    characters: u32,
    hash: u32,
}

impl PromptDigest {
    pub fn of(prompt: &str) -> Self {
        Self::hashed(prompt.chars())
    }

    fn strip(self, mut text: Text) -> Option<Text> {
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
