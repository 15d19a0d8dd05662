//! Reads one reply as its bytes come, and decides whether it was a success.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::error_body;
use super::error_body::KEPT;
use super::event_template::EventTemplate;
use super::framing::{Frame, Framer, Framing};
use super::redact::Redactor;
use super::reply_state::{Output, Progress, Reply, ReplyState, Report};
use super::spec::{Backend, Decoder, RequestContext};
use crate::measure::{ErrorKind, Failure};
use crate::plan::Task;

/// Decodes one reply. It is small and `Send`, and allocates nothing for an ordinary token.
pub struct Reader {
    state: State,
    events: Events,
    framing: Framing,
    asked_to_stream: bool,
    marks_its_end: bool,
    generates_text: bool,
    redactor: Redactor,
}

enum State {
    /// Nothing but white space has come.
    Waiting,
    Reading(Framer),
    /// The reply has failed, and its body is read for the message.
    Refused {
        status: u16,
        body: Vec<u8>,
    },
    Failed(Failure),
}

impl Reader {
    pub(super) fn new(backend: &Backend, ask: &RequestContext, tally: ReplyState, redactor: Redactor) -> Self {
        let decoder = (backend.decoder)(ask);
        Self {
            state: State::Waiting,
            events: Events {
                decoder,
                tally,
                finds_own_errors: backend.finds_own_errors,
                fits_moulds: backend.fits_moulds,
                last: None,
                seen: 0,
                stray: None,
            },
            framing: backend.framing,
            asked_to_stream: ask.stream,
            marks_its_end: backend.marks_its_end,
            generates_text: backend.traits.task == Task::Text,
            redactor,
        }
    }

    /// Called once, before `feed`. A status that is not 2xx makes `finish` fail with the body's message.
    /// The body's first byte tells its form better than its content type, which servers often get wrong.
    pub fn begin(&mut self, status: u16) {
        if !(200..300).contains(&status) {
            self.state = State::Refused { status, body: Vec::new() };
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<Output, Failure> {
        let mut output = Output::default();
        let outcome = if self.has_ended() { Ok(()) } else { self.read(bytes, &mut output) };
        output.ended = self.has_ended();
        match outcome {
            Ok(()) => Ok(output),
            Err(failure) => {
                self.state = State::Failed(failure.clone());
                Err(self.redactor.tidy(failure))
            }
        }
    }

    /// Called when the body has ended. Success needs real output and a proper ending.
    pub fn finish(mut self) -> Result<Reply, Failure> {
        self.conclude().map_err(|failure| self.redactor.tidy(failure))?;
        let mut reply = self.events.tally.reply;
        if self.generates_text {
            reply.estimated_output_tokens = reply.estimated_output_tokens.or(reply.output_tokens).or(Some(1));
        }
        Ok(reply)
    }

    fn has_ended(&self) -> bool {
        self.events.tally.progress == Progress::Ended
    }

    fn read(&mut self, bytes: &[u8], output: &mut Output) -> Result<(), Failure> {
        match &mut self.state {
            State::Reading(framer) => match framer.feed(bytes, &mut |frame| self.events.take(frame, output)) {
                Err(_) if self.has_ended() => Ok(()),
                outcome => outcome,
            },
            State::Waiting => {
                let is_padding = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
                let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else { return Ok(()) };
                self.state = self.state_for(bytes[start]);
                self.read(&bytes[start..], output)
            }
            State::Refused { status, body } => {
                body.extend_from_slice(&bytes[..bytes.len().min(KEPT - body.len())]);
                if body.len() == KEPT { Err(refused(*status, body)) } else { Ok(()) }
            }
            State::Failed(failure) => Err(failure.clone()),
        }
    }

    /// Servers answer a streamed request with one JSON document, and the other way round.
    fn state_for(&mut self, first_byte: u8) -> State {
        let (framing, streamed) = match (self.framing, first_byte) {
            (_, b'<') => return State::Refused { status: 200, body: Vec::new() },
            (Framing::Sse, b'{' | b'[') | (Framing::Whole, _) => (Framing::Whole, false),
            (Framing::Sse, _) => (Framing::Sse, true),
            (Framing::Lines, _) if !self.asked_to_stream => (Framing::Whole, false),
            (framing, _) => (framing, self.asked_to_stream),
        };
        self.events.tally.streamed = streamed;
        State::Reading(Framer::new(framing))
    }

    fn conclude(&mut self) -> Result<(), Failure> {
        match std::mem::replace(&mut self.state, State::Waiting) {
            State::Waiting => return Err(Failure::new(ErrorKind::Empty, "the reply had no body")),
            State::Refused { status, body } => return Err(refused(status, &body)),
            State::Failed(failure) => return Err(failure),
            State::Reading(_) if self.has_ended() => {}
            State::Reading(framer) => self.events.take_rest(framer)?,
        }
        let Events { tally, seen, stray, .. } = &self.events;
        if let (0, Some(line)) = (seen, stray) {
            Err(Failure::new(ErrorKind::BadResponse, format!("the reply is neither JSON nor an event stream: {line}")))
        } else if tally.streamed && self.marks_its_end && tally.progress == Progress::Open && *seen > 0 {
            let what = if tally.has_output { "before the reply was complete" } else { "with no output and no ending" };
            Err(Failure::new(ErrorKind::Disconnected, format!("the stream stopped {what}")))
        } else if !tally.has_output {
            let counted = tally.reply.output_tokens.map(|count| format!(", though the server counted {count} tokens"));
            Err(Failure::new(ErrorKind::Empty, format!("the reply held no output{}", counted.unwrap_or_default())))
        } else {
            Ok(())
        }
    }
}

fn refused(status: u16, body: &[u8]) -> Failure {
    let body = String::from_utf8_lossy(body);
    match status {
        200 => Failure::new(ErrorKind::BadResponse, format!("the reply is a web page and not the API's: {body}")),
        _ => error_body::refusal(status, &body),
    }
}

/// Hands events to the backend's decoder, and deals with what all protocols have in common.
struct Events {
    decoder: Decoder,
    tally: ReplyState,
    finds_own_errors: bool,
    fits_moulds: bool,
    /// The event_template of the last event, and what its text was.
    last: Option<(EventTemplate, Report)>,
    seen: u32,
    /// The first line that had no place in an event stream.
    stray: Option<Box<str>>,
}

impl Events {
    fn take(&mut self, frame: Frame, output: &mut Output) -> Result<(), Failure> {
        if self.tally.progress == Progress::Ended {
            return Ok(());
        }
        match frame {
            Frame::Event(bytes) => self.take_event(bytes, output),
            Frame::Error(bytes) => Err(error_body::in_stream(&text_of(bytes))),
            Frame::Stray(bytes) => {
                let line = text_of(bytes);
                self.stray.get_or_insert_with(|| error_body::start_of(&line).into());
                error_body::reported(&line).map_or(Ok(()), Err)
            }
        }
    }

    fn take_event(&mut self, bytes: &[u8], output: &mut Output) -> Result<(), Failure> {
        if let Some((text, report)) =
            self.last.and_then(|(event_template, report)| Some((event_template.text_of(bytes)?, report)))
        {
            self.seen = self.seen.saturating_add(1);
            report(&mut self.tally, text);
            self.tally.close_event(output);
            return Ok(());
        }
        self.decode(text_of(bytes).trim_ascii())?;
        let only_text = self.tally.close_event(output).filter(|_| self.fits_moulds);
        self.last = only_text.and_then(|(text, report)| Some((EventTemplate::of(bytes, text)?, report)));
        Ok(())
    }

    fn decode(&mut self, event: &str) -> Result<(), Failure> {
        if event.is_empty() {
            return Ok(());
        }
        self.seen = self.seen.saturating_add(1);
        if event == "[DONE]" {
            self.tally.reach(Progress::Ended);
            return Ok(());
        }
        // Every shape of error holds this word, and the search costs far less than a parse.
        if !self.finds_own_errors
            && event.contains("\"error\"")
            && let Some(failure) = error_body::reported(event)
        {
            return Err(failure);
        }
        (self.decoder)(event, &mut self.tally)
    }

    /// The last event may lack its delimiter, but if it is not whole then the body was cut.
    fn take_rest(&mut self, mut framer: Framer) -> Result<(), Failure> {
        let cut = || Failure::new(ErrorKind::Disconnected, "the reply stopped in the middle of an event");
        let is_one_document = matches!(framer, Framer::Whole(_));
        framer.flush(&mut |frame| match frame {
            Frame::Event(bytes) if is_cut_short(bytes) => Err(cut()),
            Frame::Stray(bytes) if self.seen > 0 && error_body::reported(&text_of(bytes)).is_none() => Err(cut()),
            Frame::Event(bytes) if is_one_document => self.take_document(bytes),
            frame => self.take(frame, &mut Output::default()),
        })
    }

    fn take_document(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.take(Frame::Event(bytes), &mut Output::default())?;
        if self.tally.has_output {
            return Ok(());
        }
        Err(Failure::new(
            ErrorKind::Empty,
            format!("the reply held no output: {}", error_body::start_of(&text_of(bytes))),
        ))
    }
}

fn is_cut_short(event: &[u8]) -> bool {
    let event = event.trim_ascii();
    let is_part_of_done = event.len() < b"[DONE]".len() && b"[DONE]".starts_with(event);
    is_part_of_done || serde_json::from_slice::<IgnoredAny>(event).is_err_and(|error| error.is_eof())
}

/// A model can emit bytes that are not UTF-8, and that is no fault of the server's.
fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
