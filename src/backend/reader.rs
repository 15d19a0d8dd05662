//! Reads one reply as its bytes come, and decides whether it was a success.

use std::borrow::Cow;

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::error_body;
use super::event_template::EventTemplate;
use super::framing::{Frame, Framer, Framing};
use super::json::{ends_of, reply_id};
use super::limits::Reservation;
use super::redact::Redactor;
use super::reply::{Reply, Unchecked};
use super::reply_state::{Progress, ReplyState, Report};
use super::spec::{Backend, Decoder, RequestContext};
use super::tokens::timing::{self, Counted};
use crate::measure::{ErrorKind, Failure, Finish, Record};
use crate::plan::Task;

/// No more of an error's body is read.
const MAX_ERROR_BODY: usize = 1 << 20;

/// The streamed events that one piece of a body completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// Events that may be tokens, and so need a time. Always 0 for a reply that is not streamed.
    pub events: u32,
    /// Whether any of them held text, reasoning or a tool call.
    pub has_text: bool,
    /// The protocol's last event has been read, so nothing that follows, not even a cut, changes the outcome.
    pub ended: bool,
}

/// Decodes one reply. It is small and `Send`, and allocates nothing for an ordinary token.
pub struct Reader {
    phase: Phase,
    events: Events,
    framing: Framing,
    asked_to_stream: bool,
    marks_its_end: bool,
    generates_text: bool,
    forces_length: bool,
    safeguards: Safeguards,
}

/// What keeps a reply from leaking secrets or using up memory.
pub struct Safeguards {
    pub reservation: Reservation,
    pub redactor: Redactor,
    /// The same bytes that are sent, and no copy. They are read only if the reply fails or is checked.
    pub request_body: Bytes,
}

enum Phase {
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
    pub(super) fn new(
        backend: &Backend,
        request: &RequestContext,
        state: ReplyState,
        forces_length: bool,
        safeguards: Safeguards,
    ) -> Self {
        let decoder = (backend.decoder)(request);
        Self {
            phase: Phase::Waiting,
            events: Events {
                decoder,
                state,
                finds_own_errors: backend.finds_own_errors,
                has_uniform_events: backend.has_uniform_events && request.choices == 1,
                last: None,
                seen: 0,
                stray: None,
                id: None,
            },
            framing: backend.framing,
            asked_to_stream: request.stream,
            marks_its_end: backend.marks_its_end,
            generates_text: backend.traits.task == Task::Text,
            forces_length,
            safeguards,
        }
    }

    /// Called once, before `feed`. A status that is not 2xx makes `finish` fail with the body's message.
    /// The body's first byte tells its form better than its content type, which servers often get wrong.
    pub fn begin(&mut self, status: u16) {
        if !(200..300).contains(&status) {
            self.phase = Phase::Refused { status, body: Vec::new() };
        }
    }

    /// An id from the reply's headers, which is kept in place of one in its body.
    pub fn set_id(&mut self, id: &str) {
        self.events.id = Some(id.into());
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<Output, Failure> {
        let counts = |state: &ReplyState| (state.ledger.events, state.ledger.text_events);
        let (events_before, texts_before) = counts(&self.events.state);
        let outcome = if self.has_ended() { Ok(()) } else { self.read(bytes) };
        let outcome = outcome.and_then(|()| self.safeguards.reservation.cover(self.held_bytes()));
        let (events, texts) =
            if self.events.state.streamed { counts(&self.events.state) } else { (events_before, texts_before) };
        let output = Output { events: events - events_before, has_text: texts > texts_before, ended: self.has_ended() };
        match outcome {
            Ok(()) => Ok(output),
            Err(failure) => {
                self.phase = Phase::Failed(failure.clone());
                Err(self.redacted(failure))
            }
        }
    }

    /// Called when the body has ended. Success needs real output and a proper ending.
    pub fn finish(&mut self) -> Result<Reply, Failure> {
        self.conclude().map_err(|failure| self.redacted(failure))?;
        let mut reply = std::mem::take(&mut self.events.state.reply);
        reply.unchecked = self.events.state.answers.take().map(|answers| {
            Box::new(Unchecked { answers: answers.finish(), request_body: self.safeguards.request_body.clone() })
        });
        if self.generates_text {
            reply.estimated_output_tokens = reply.estimated_output_tokens.or(reply.output_tokens).or(Some(1));
        }
        Ok(reply)
    }

    /// `record` comes with the times of all events that `feed` reported, and is left with those of tokens.
    /// `reply` is `None` for a request that did not succeed.
    pub fn settle(&self, reply: Option<&Reply>, record: &mut Record) {
        let state = &self.events.state;
        let counted =
            |reply: &Reply| Some(Counted { tokens: reply.output_tokens?, reasoning_tokens: reply.reasoning_tokens });
        timing::settle(&state.ledger, reply.and_then(counted), record);
        let redacted = |word: &str| self.safeguards.redactor.redact_word(word, &self.safeguards.request_body);
        record.request_id = self.events.id.as_deref().map(redacted);
        record.finish_reason = state.finish_reason.as_ref().map(|reason| match Finish::of(reason) {
            Finish::Unknown => redacted(reason),
            _ => reason.clone(),
        });
    }

    fn redacted(&self, failure: Failure) -> Failure {
        self.safeguards.redactor.redact_failure(failure, &self.safeguards.request_body)
    }

    /// The unfinished event, the text that is kept, and the gap that the engine records for each event.
    fn held_bytes(&self) -> usize {
        let Events { state: ReplyState { reply, ledger, answers, .. }, seen, .. } = &self.events;
        let unfinished = match &self.phase {
            Phase::Reading(framer) => framer.held_bytes(),
            Phase::Refused { body, .. } => body.len(),
            Phase::Waiting | Phase::Failed(_) => 0,
        };
        let kept = reply.text.len() + reply.other_text.len() + answers.as_ref().map_or(0, |it| it.held_bytes);
        unfinished + ledger.held_bytes() + kept + *seen as usize * size_of::<u32>()
    }

    fn has_ended(&self) -> bool {
        self.events.state.progress == Progress::Ended
    }

    fn read(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        match &mut self.phase {
            Phase::Reading(framer) => match framer.feed(bytes, &mut |frame| self.events.take(frame)) {
                Err(_) if self.has_ended() => Ok(()),
                outcome => outcome,
            },
            Phase::Waiting => {
                let is_padding = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
                let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else { return Ok(()) };
                self.phase = self.phase_for(bytes[start]);
                self.read(&bytes[start..])
            }
            Phase::Refused { status, body } => {
                body.extend_from_slice(&bytes[..bytes.len().min(MAX_ERROR_BODY - body.len())]);
                if body.len() == MAX_ERROR_BODY { Err(refused(*status, body)) } else { Ok(()) }
            }
            Phase::Failed(failure) => Err(failure.clone()),
        }
    }

    /// Some servers answer a streamed request with one JSON document, or the other way round.
    fn phase_for(&mut self, first_byte: u8) -> Phase {
        let (framing, streamed) = match (self.framing, first_byte) {
            (_, b'<') => return Phase::Refused { status: 200, body: Vec::new() },
            (Framing::Sse, b'{' | b'[') | (Framing::Whole, _) => (Framing::Whole, false),
            (Framing::Sse, _) => (Framing::Sse, true),
            (Framing::Lines, _) if !self.asked_to_stream => (Framing::Whole, false),
            (framing, _) => (framing, self.asked_to_stream),
        };
        self.events.state.streamed = streamed;
        Phase::Reading(Framer::new(framing))
    }

    fn conclude(&mut self) -> Result<(), Failure> {
        match std::mem::replace(&mut self.phase, Phase::Waiting) {
            Phase::Waiting => return Err(Failure::new(ErrorKind::Empty, "the reply had no body")),
            Phase::Refused { status, body } => return Err(refused(status, &body)),
            Phase::Failed(failure) => return Err(failure),
            Phase::Reading(_) if self.has_ended() => {}
            Phase::Reading(framer) => match self.events.take_rest(framer) {
                Err(Failure { kind: ErrorKind::Empty, .. }) if self.has_only_special_tokens() => {}
                outcome => outcome?,
            },
        }
        let Events { state, seen, stray, .. } = &self.events;
        // With several choices, one finish reason does not end the stream.
        let is_open = state.progress == Progress::Open || (!self.has_ended() && state.ledger.has_open_choice());
        if let (0, Some(line)) = (seen, stray) {
            Err(Failure::new(ErrorKind::BadResponse, format!("the reply is neither JSON nor an event stream: {line}")))
        } else if state.streamed && self.marks_its_end && is_open && *seen > 0 {
            let what = if state.has_output { "before the reply was complete" } else { "with no output and no ending" };
            Err(Failure::new(ErrorKind::Disconnected, format!("the stream stopped {what}")))
        } else if !state.has_output && !self.has_only_special_tokens() {
            let counted = state.reply.output_tokens.map(|count| format!(", though the server counted {count} tokens"));
            Err(Failure::new(ErrorKind::Empty, format!("the reply held no output{}", counted.unwrap_or_default())))
        } else {
            Ok(())
        }
    }

    /// A model that may not stop can fill its length with tokens that have no text.
    fn has_only_special_tokens(&self) -> bool {
        let state = &self.events.state;
        let reached_cap = state.finish_reason.as_deref().map(Finish::of) == Some(Finish::Length);
        self.forces_length && reached_cap && state.reply.output_tokens.is_some()
    }
}

fn refused(status: u16, body: &[u8]) -> Failure {
    let body = String::from_utf8_lossy(body);
    match status {
        200 => Failure::new(
            ErrorKind::BadResponse,
            format!("the reply is a web page and not the API's: {}", ends_of(&body)),
        ),
        _ => error_body::from_status(status, &body),
    }
}

/// Hands events to the backend's decoder, and deals with what all protocols have in common.
struct Events {
    decoder: Decoder,
    state: ReplyState,
    finds_own_errors: bool,
    has_uniform_events: bool,
    /// The last event as a template, and the kind of text that it held.
    last: Option<(EventTemplate, Report)>,
    seen: u32,
    /// The first line that had no place in an event stream.
    stray: Option<Box<str>>,
    /// The server's name for the request.
    id: Option<Box<str>>,
}

impl Events {
    fn take(&mut self, frame: Frame) -> Result<(), Failure> {
        if self.state.progress == Progress::Ended {
            return Ok(());
        }
        match frame {
            Frame::Event(bytes) => self.take_event(bytes),
            Frame::Error(bytes) => Err(error_body::in_stream(&text_of(bytes))),
            Frame::Stray(bytes) => {
                let line = text_of(bytes);
                self.stray.get_or_insert_with(|| ends_of(&line).into());
                error_body::reported(&line).map_or(Ok(()), Err)
            }
        }
    }

    fn take_event(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        if let Some((template, report)) = self.last
            && let Some(text) = template.text_of(bytes)
        {
            self.seen = self.seen.saturating_add(1);
            report(&mut self.state, text);
            return self.state.close_event().map(drop);
        }
        self.decode(text_of(bytes).trim_ascii())?;
        let only_text = self.state.close_event()?.filter(|_| self.has_uniform_events);
        self.last = only_text.and_then(|text| Some((EventTemplate::of(bytes, text.addresses)?, text.report)));
        Ok(())
    }

    fn decode(&mut self, event: &str) -> Result<(), Failure> {
        if event.is_empty() {
            return Ok(());
        }
        if self.seen == 0 && self.id.is_none() {
            self.id = reply_id(event).map(Box::from);
        }
        self.seen = self.seen.saturating_add(1);
        if event == "[DONE]" {
            self.state.end();
            return Ok(());
        }
        // Every shape of error holds this word, and the search costs far less than a parse.
        if !self.finds_own_errors
            && event.contains("\"error\"")
            && let Some(failure) = error_body::reported(event)
        {
            return Err(failure);
        }
        (self.decoder)(event, &mut self.state)
    }

    /// The last event may lack its delimiter, but if it is not whole then the body was cut.
    fn take_rest(&mut self, mut framer: Framer) -> Result<(), Failure> {
        let cut = || Failure::new(ErrorKind::Disconnected, "the reply stopped in the middle of an event");
        let is_one_document = matches!(framer, Framer::Whole(_));
        framer.flush(&mut |frame| match frame {
            Frame::Event(bytes) if is_cut_short(bytes) => Err(cut()),
            Frame::Stray(bytes) if self.seen > 0 && error_body::reported(&text_of(bytes)).is_none() => Err(cut()),
            Frame::Event(bytes) if is_one_document => self.take_document(bytes),
            frame => self.take(frame),
        })
    }

    fn take_document(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.take(Frame::Event(bytes))?;
        if self.state.has_output {
            return Ok(());
        }
        Err(Failure::new(ErrorKind::Empty, format!("the reply held no output: {}", ends_of(&text_of(bytes)))))
    }
}

fn is_cut_short(event: &[u8]) -> bool {
    let event = event.trim_ascii();
    let is_part_of_done = event.len() < b"[DONE]".len() && b"[DONE]".starts_with(event);
    is_part_of_done || serde_json::from_slice::<IgnoredAny>(event).is_err_and(|error| error.is_eof())
}

/// A model can emit bytes that are not UTF-8, which is not a failure of the server.
fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
