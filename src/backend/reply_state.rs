//! What has been read of one reply so far. Each protocol's decoder reports to it in the same terms.

use std::ops::Range;

use super::json::{Raw, Text};
use super::limits::EventAllowance;
use super::reply::Reply;
use super::tokens::answers::Answers;
use super::tokens::echo::PromptDigest;
use super::tokens::estimate::estimate_tokens;
use super::tokens::ledger::{Content, Ledger};
use crate::measure::{ErrorKind, Failure, Finish};

/// The most text that is kept of one reply, which a server could otherwise make endless.
const MAX_KEPT_TEXT: usize = super::framing::LARGEST_EVENT;
/// In characters. The reason is saved with every request.
const LONGEST_FINISH_REASON: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    #[default]
    Open,
    /// Generation is over, but usage or an error may follow.
    Finished,
    Ended,
}

/// The method that takes one kind of text: the answer, reasoning, or a tool call's name or arguments.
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

pub struct ReplyState {
    pub reply: Reply,
    pub progress: Progress,
    /// Whether the reply comes as events. If not, it has no first token.
    pub streamed: bool,
    pub has_output: bool,
    pub keeps_text: bool,
    /// Set for a prompt whose reply is checked.
    pub answers: Option<Box<Answers>>,
    pub ledger: Ledger,
    pub finish_reason: Option<String>,
    allowance: EventAllowance,
    echo: Option<PromptDigest>,
    texts: Texts,
}

impl ReplyState {
    pub fn new(keeps_text: bool, echo: Option<PromptDigest>, allowance: EventAllowance) -> Self {
        Self {
            reply: Reply::default(),
            progress: Progress::Open,
            streamed: false,
            has_output: false,
            keeps_text,
            answers: None,
            ledger: Ledger::default(),
            finish_reason: None,
            allowance,
            echo,
            texts: Texts::None,
        }
    }

    pub fn answer(&mut self, text: Text) {
        let text = self.without_echo(text);
        if self.count(text, Self::answer) {
            self.ledger.note_text(text);
            self.keep(text, self.ledger.is_first_choice());
            self.answers.iter_mut().for_each(|answers| answers.add_text(text));
        }
    }

    /// For text that repeats all that came before it. `seen` counts bytes as the server writes them,
    /// so that what is old need not be unescaped again.
    pub fn answer_so_far(&mut self, Text(all): Text, seen: &mut usize) {
        self.answer(Text(&all[all.ceil_char_boundary(*seen)..]));
        *seen = all.len().max(*seen);
    }

    pub fn reasoning(&mut self, text: Text) {
        if self.count(text, Self::reasoning) {
            self.ledger.note_reasoning();
            self.keep(text, false);
        }
    }

    /// Text that stands for more reasoning than it shows.
    pub fn reasoning_summary(&mut self, text: Text) {
        if self.count(text, Self::reasoning_summary) {
            self.ledger.may_hold_back = true;
            self.ledger.note_reasoning();
            self.keep(text, false);
        }
    }

    /// The name and the arguments that are reported next belong to the call with this number.
    pub fn select_call(&mut self, index: Raw) {
        self.answers.iter_mut().for_each(|answers| answers.call_index = index.count());
    }

    pub fn tool_name(&mut self, text: Text) {
        if self.count_tool_call(text, Self::tool_name) {
            self.answers.iter_mut().for_each(|answers| answers.add_name(text));
        }
    }

    pub fn tool_arguments(&mut self, text: Text) {
        if self.count_tool_call(text, Self::tool_arguments) {
            self.answers.iter_mut().for_each(|answers| answers.add_arguments(text));
        }
    }

    /// For arguments that may come as an object and not as text. An empty one only opens a stream of them.
    pub fn tool_arguments_object(&mut self, arguments: Raw) {
        let has_fields = arguments.0.starts_with('{') && arguments.0.contains('"');
        self.answers.iter_mut().filter(|_| has_fields).for_each(|answers| answers.add_arguments(arguments.0.chars()));
    }

    /// Returns whether there is any text.
    fn count_tool_call(&mut self, text: Text, report: Report) -> bool {
        let has_text = self.count(text, report);
        if has_text {
            self.ledger.may_hold_back = true;
            self.ledger.note(Content::Answer);
            self.keep(text, false);
        }
        has_text
    }

    /// A field for new text that is present and empty may stand for a token with no text.
    pub fn token_if_empty(&mut self, field: Raw) {
        if field.0 == "\"\"" {
            self.ledger.note(Content::NoText);
        }
    }

    /// A server that does only part of a batch would look faster than it is, so that is a failure.
    pub fn batch(&mut self, got: usize, asked: usize, what: &str) -> Result<(), Failure> {
        if (1..asked).contains(&got) {
            let message = format!("the reply holds {got} of the {asked} {what} asked for");
            return Err(Failure::new(ErrorKind::BadResponse, message));
        }
        if got > 0 {
            self.ledger.note(Content::Answer);
        }
        Ok(())
    }

    /// What is reported next belongs to this one of the `asked` choices.
    pub fn select_choice(&mut self, index: u32, asked: u32) -> Result<(), Failure> {
        let Some(index) = u16::try_from(index).ok().filter(|_| index < asked) else {
            let message = format!("the reply holds a choice with the index {index}, and {asked} were asked for");
            return Err(Failure::new(ErrorKind::BadResponse, message));
        };
        self.close_event()?;
        self.ledger.select_choice(index);
        self.answers.iter_mut().for_each(|answers| answers.select_choice(index));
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
    /// A reply that was cut short can end with the same events as a complete one; only the reason differs.
    pub fn finish_reason(&mut self, reason: Raw) -> Result<(), Failure> {
        if !reason.is_set() {
            return Ok(());
        }
        let word: String = reason.text().take(LONGEST_FINISH_REASON).collect();
        let finish = Finish::of(&word);
        let failure = (finish == Finish::Failure).then(|| format!("the server gave the finish reason `{word}`"));
        if !word.is_empty() && (self.finish_reason.is_none() || !matches!(finish, Finish::Stop | Finish::Length)) {
            self.finish_reason = Some(word);
        }
        self.ledger.note_finish(finish == Finish::Stop);
        self.progress = self.progress.max(Progress::Finished);
        failure.map_or(Ok(()), |message| Err(Failure::new(ErrorKind::ServerError, message)))
    }

    /// The protocol's last event has come.
    pub fn end(&mut self) {
        if self.progress == Progress::Open {
            self.ledger.note_finish(false);
        }
        self.progress = Progress::Ended;
    }

    /// Enters the event just decoded in the ledger. However many kinds of output it held, it counts once.
    /// If it held just one text, gives that text.
    pub fn close_event(&mut self) -> Result<Option<ReportedText>, Failure> {
        let content = self.ledger.close_event(self.reply.estimated_output_tokens, self.reply.output_tokens);
        self.has_output |= content.has_text();
        if self.streamed && content != Content::Nothing {
            self.allowance.spend(content == Content::Answer)?;
        }
        match std::mem::take(&mut self.texts) {
            Texts::One(text) => Ok(Some(text)),
            Texts::None | Texts::Several => Ok(None),
        }
    }

    /// Takes the prompt off the front of the reply's first text, if it is there.
    fn without_echo<'a>(&mut self, text: Text<'a>) -> Text<'a> {
        self.echo.take_if(|_| !text.is_empty()).and_then(|echo| echo.strip(text)).unwrap_or(text)
    }

    /// Returns whether there is any text.
    fn count(&mut self, text: Text, report: Report) -> bool {
        if text.is_empty() {
            return false;
        }
        let start = text.0.as_ptr().addr();
        self.texts = match self.texts {
            Texts::None => Texts::One(ReportedText { addresses: start..start + text.0.len(), report }),
            _ => Texts::Several,
        };
        let so_far = self.reply.estimated_output_tokens.unwrap_or(0);
        self.reply.estimated_output_tokens = Some(so_far.saturating_add(estimate_tokens(text)));
        true
    }

    fn keep(&mut self, text: Text, is_answer: bool) {
        if self.keeps_text {
            keep(if is_answer { &mut self.reply.text } else { &mut self.reply.other_text }, text);
        }
    }
}

pub fn keep(kept: &mut String, text: Text) {
    if kept.len() < MAX_KEPT_TEXT {
        kept.extend(text);
    }
}
