//! Server-sent events: lines end in CR, LF or CRLF, `data` lines add up, and a blank line ends the event.

use super::frame::{Frame, Partial, Sink, check_size};
use crate::measure::Failure;

#[derive(Default)]
pub struct Sse {
    line: Partial,
    event: Event,
    /// The last piece ended in a CR, so an LF that starts the next one belongs to it.
    after_carriage_return: bool,
}

#[derive(Default)]
struct Event {
    /// Its `data` lines so far, each followed by a line feed.
    data: Partial,
    kind: Kind,
}

#[derive(Clone, Copy, Default)]
enum Kind {
    #[default]
    Message,
    Error,
    /// Its data need not be JSON.
    KeepAlive,
}

impl Sse {
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut impl Sink) -> Result<(), Failure> {
        if !bytes.is_empty() && std::mem::take(&mut self.after_carriage_return) {
            bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
        }
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let line = &bytes[..end];
            bytes = self.past_line_end(&bytes[end..]);
            let closes_event = matches!(bytes.first(), Some(b'\n' | b'\r'));
            self.line.complete(line, |line| self.event.take_line(line, closes_event, sink))?;
            if closes_event {
                bytes = self.past_line_end(bytes);
            }
        }
        check_size(self.held_bytes() + bytes.len())?;
        self.line.push(bytes)
    }

    pub fn held_bytes(&self) -> usize {
        self.event.data.0.len() + self.line.0.len()
    }

    pub fn flush(&mut self, sink: &mut impl Sink) -> Result<(), Failure> {
        self.event.take_line(&self.line.0, true, sink)
    }

    fn past_line_end<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        self.after_carriage_return = bytes == b"\r";
        bytes.strip_prefix(b"\r\n").unwrap_or(&bytes[1..])
    }
}

impl Event {
    /// Knowing that a blank line follows lets the usual event, of one `data` line, go on without a copy.
    fn take_line(&mut self, line: &[u8], is_last: bool, sink: &mut impl Sink) -> Result<(), Failure> {
        match field(line) {
            (b"data", value) if is_last => return self.dispatch(value, sink),
            (b"data", value) => {
                self.data.push(value)?;
                self.data.push(b"\n")?;
            }
            (b"event", b"error") => self.kind = Kind::Error,
            (b"event", b"ping" | b"keepalive" | b"keep-alive" | b"heartbeat") => self.kind = Kind::KeepAlive,
            (b"event", _) => self.kind = Kind::Message,
            // Not in the standard: llama.cpp reported errors so until September 2025.
            (b"error", value) => sink(Frame::Error(value))?,
            (b"" | b"id" | b"retry", _) => {}
            _ => sink(Frame::Stray(line))?,
        }
        if !is_last && !line.is_empty() {
            return Ok(());
        }
        if self.data.0.is_empty() && !matches!(self.kind, Kind::Error) {
            self.kind = Kind::Message;
            return Ok(());
        }
        self.dispatch(b"", sink)
    }

    fn dispatch(&mut self, last_line: &[u8], sink: &mut impl Sink) -> Result<(), Failure> {
        let kind = std::mem::take(&mut self.kind);
        self.data.complete(last_line, |data| match kind {
            Kind::Message => sink(Frame::Event(data)),
            Kind::Error => sink(Frame::Error(data)),
            Kind::KeepAlive => Ok(()),
        })
    }
}

/// A line's name and value. A comment has an empty name.
fn field(line: &[u8]) -> (&[u8], &[u8]) {
    match line.iter().position(|&byte| byte == b':') {
        Some(colon) => (&line[..colon], line[colon + 1..].strip_prefix(b" ").unwrap_or(&line[colon + 1..])),
        None => (line, b""),
    }
}
