//! JSON objects with no delimiter: one ends where its brackets balance, not counting those inside strings.

use super::frame::{Frame, Partial, Sink};
use crate::measure::Failure;

#[derive(Default)]
pub struct Concatenated {
    pub(super) partial: Partial,
    depth: u32,
    in_string: bool,
    escaped: bool,
}

impl Concatenated {
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut impl Sink) -> Result<(), Failure> {
        while let Some(last) = bytes.iter().position(|&byte| self.closes(byte)) {
            self.partial.complete(&bytes[..=last], |object| sink(Frame::Event(object)))?;
            bytes = &bytes[last + 1..];
        }
        self.partial.push(if self.partial.0.is_empty() { bytes.trim_ascii_start() } else { bytes })
    }

    fn closes(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth = self.depth.saturating_add(1),
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}
