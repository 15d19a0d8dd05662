//! Cuts a body into events, on bytes. Each byte is scanned once, and an event that lies within one piece of the
//! body is handed on without a copy.

mod concatenated;
mod frame;
mod framer;
mod sse;

pub use frame::{Frame, LARGEST_EVENT};
pub use framer::{Framer, Framing};
