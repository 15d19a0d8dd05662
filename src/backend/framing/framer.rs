//! Chooses how a body is cut into events.

use super::concatenated::Concatenated;
use super::frame::{Frame, Partial, Sink};
use super::sse::Sse;
use crate::measure::Failure;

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

    /// The bytes of the event that is not complete yet.
    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Sse(framer) => framer.held_bytes(),
            Self::Lines(partial) | Self::Whole(partial) | Self::Concatenated(Concatenated { partial, .. }) => {
                partial.0.len()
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
