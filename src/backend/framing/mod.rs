//! Cuts a body into events, on bytes. Each byte is scanned once, and an event that lies within one piece of the
//! body is handed on without a copy.

mod concatenated;
mod sse;

use self::concatenated::Concatenated;
use self::sse::Sse;
use crate::measure::{ErrorKind, Failure};

pub const LARGEST_EVENT: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Server-sent events.
    Sse,
    /// JSON values, each followed by a line feed or a NUL.
    Lines,
    /// JSON objects with nothing between them.
    Concatenated,
    /// One JSON document.
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Event(&'a [u8]),
    /// An event that the framing itself marks as an error.
    Error(&'a [u8]),
    /// A line that is no field of a server-sent event.
    Stray(&'a [u8]),
}

pub trait Sink: FnMut(Frame) -> Result<(), Failure> {}

impl<F: FnMut(Frame) -> Result<(), Failure>> Sink for F {}

pub enum Framer {
    Sse(Sse),
    Lines(Partial),
    Concatenated(Concatenated),
    Whole(Partial),
}

impl Framer {
    pub fn new(framing: Framing) -> Self {
        match framing {
            Framing::Sse => Self::Sse(Sse::default()),
            Framing::Lines => Self::Lines(Partial::default()),
            Framing::Concatenated => Self::Concatenated(Concatenated::default()),
            Framing::Whole => Self::Whole(Partial::default()),
        }
    }

    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut impl Sink) -> Result<(), Failure> {
        match self {
            Self::Sse(framer) => framer.feed(bytes, sink),
            Self::Concatenated(framer) => framer.feed(bytes, sink),
            Self::Whole(partial) => partial.push(bytes),
            Self::Lines(partial) => {
                while let Some(end) = memchr::memchr2(b'\n', 0, bytes) {
                    partial.complete(&bytes[..end], |line| sink(Frame::Event(line)))?;
                    bytes = &bytes[end + 1..];
                }
                partial.push(bytes)
            }
        }
    }

    /// Hands on whatever the end of the body left unfinished.
    pub fn flush(&mut self, sink: &mut impl Sink) -> Result<(), Failure> {
        match self {
            Self::Sse(framer) => framer.flush(sink),
            Self::Lines(partial) | Self::Whole(partial) | Self::Concatenated(Concatenated { partial, .. }) => {
                if partial.0.trim_ascii().is_empty() { Ok(()) } else { sink(Frame::Event(&partial.0)) }
            }
        }
    }
}

/// The start of a line or an event whose end has not come yet.
#[derive(Default)]
pub struct Partial(Vec<u8>);

impl Partial {
    fn push(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        check_size(self.0.len() + bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// Calls `take` with what is held and then `end`, and starts afresh.
    fn complete(&mut self, end: &[u8], take: impl FnOnce(&[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.0.is_empty() {
            check_size(end.len())?;
            return take(end);
        }
        self.push(end)?;
        take(&self.0)?;
        self.0.clear();
        Ok(())
    }
}

fn check_size(bytes: usize) -> Result<(), Failure> {
    if bytes > LARGEST_EVENT {
        let message = format!("one event of the reply is over {} MiB", LARGEST_EVENT >> 20);
        return Err(Failure::new(ErrorKind::BadResponse, message));
    }
    Ok(())
}
