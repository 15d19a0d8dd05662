//! Bytes to text, for every file that benchrun reads: UTF-8, or UTF-16 with a byte-order mark. Nothing is guessed.

use std::fmt;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Shown as the rest of a sentence about the file.
#[derive(Debug, PartialEq)]
pub struct NotUtf8 {
    pub line: u64,
    /// The first byte after [`valid_prefix`].
    pub byte: u8,
}

impl fmt::Display for NotUtf8 {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let cause = if self.byte == 0 { ", which holds a NUL byte" } else { "" };
        write!(formatter, "is not UTF-8 text at line {}{cause}; save it as UTF-8", self.line)
    }
}

/// Removes a byte-order mark and converts UTF-16. Other bytes pass unchecked, so follow it with [`valid_prefix`].
pub fn decoder(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The text before the first invalid byte. NUL counts as invalid: it marks binary data, or UTF-16 with no mark.
pub fn valid_prefix(bytes: &[u8]) -> &str {
    let bytes = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
    str::from_utf8(bytes).unwrap_or_else(|_| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
}

pub fn decode(bytes: &[u8]) -> Result<String, NotUtf8> {
    let mut decoded = Vec::new();
    decoder(bytes).read_to_end(&mut decoded).expect("reading from memory succeeds");
    let text = valid_prefix(&decoded);
    if let Some(&byte) = decoded.get(text.len()) {
        return Err(NotUtf8 { line: text.matches('\n').count() as u64 + 1, byte });
    }
    Ok(text.to_owned())
}
