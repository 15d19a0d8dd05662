//! An event that has been cut from a body, and the buffer for one that has not all come yet.

use crate::backend::limits::BUFFER_STEP;
use crate::measure::{ErrorKind, Failure};

pub const LARGEST_EVENT: usize = 64 << 20;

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

/// The start of a line or an event whose end has not come yet.
#[derive(Default)]
pub struct Partial(pub(super) Vec<u8>);

impl Partial {
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        check_size(self.0.len() + bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// Calls `take` with what is held and then `end`, and empties the buffer.
    pub fn complete(&mut self, end: &[u8], take: impl FnOnce(&[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.0.is_empty() {
            check_size(end.len())?;
            return take(end);
        }
        self.push(end)?;
        take(&self.0)?;
        self.0.clear();
        self.0.shrink_to(BUFFER_STEP);
        Ok(())
    }
}

pub fn check_size(bytes: usize) -> Result<(), Failure> {
    if bytes > LARGEST_EVENT {
        let message = format!("one event of the reply is over {} MiB", LARGEST_EVENT >> 20);
        return Err(Failure::new(ErrorKind::BadResponse, message));
    }
    Ok(())
}
