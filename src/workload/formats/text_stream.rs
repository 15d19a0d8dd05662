//! A window that slides over a file's text. Every line in it ends in `\n`, whatever the file has.

use super::open::{FileProgress, TextBytes};
use super::row_error::MAX_ROW_BYTES;
use crate::syntax::encoding::{self, NotUtf8};

const CHUNK_BYTES: usize = 256 << 10;
const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct TextStream<'a> {
    bytes: TextBytes,
    progress: FileProgress<'a>,
    /// The start of a character that the last chunk cut in two.
    undecoded: Vec<u8>,
    /// The last character of the last chunk, as the file has it.
    previous: char,
    text: String,
    consumed: usize,
    line: u64,
    is_complete: bool,
}

impl<'a> TextStream<'a> {
    /// Reads the first chunk.
    pub fn new(bytes: TextBytes, progress: FileProgress<'a>) -> Result<Self, String> {
        let (undecoded, text) = Default::default();
        let mut stream =
            Self { bytes, progress, undecoded, previous: '\n', text, consumed: 0, line: 1, is_complete: false };
        stream.read_more()?;
        Ok(stream)
    }

    /// The text that has been read and not yet consumed.
    pub fn pending(&self) -> &str {
        &self.text[self.consumed..]
    }

    /// Whether `pending` reaches to the end of the file.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The number of the line on which `pending` starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn consume(&mut self, bytes: usize) {
        self.line += count_lines(&self.pending()[..bytes]);
        self.consumed += bytes;
    }

    /// `text` must have the same line breaks as the text that it replaces.
    pub fn replace_pending(&mut self, text: String) {
        (self.text, self.consumed) = (text, 0);
    }

    /// Doubles `pending`, up to the size of the largest row. A reader that parses a long row again after each call
    /// therefore takes linear time.
    pub fn read_more(&mut self) -> Result<(), String> {
        self.text.drain(..std::mem::take(&mut self.consumed));
        let wanted = self.text.len().min(MAX_ROW_BYTES.saturating_sub(self.text.len())).max(CHUNK_BYTES);
        let mut chunk = std::mem::take(&mut self.undecoded);
        self.is_complete = self.bytes.append_to(&mut chunk, wanted)? < wanted;
        self.progress.report(self.bytes.file_position());
        let text = encoding::valid_prefix(&chunk);
        self.append(text);
        let rest = &chunk[text.len()..];
        let may_be_a_cut_character = rest.len() < 4 && !self.is_complete;
        if !rest.is_empty() && !may_be_a_cut_character {
            return Err(format!("it {}", NotUtf8 { line: self.line + count_lines(&self.text), byte: rest[0] }));
        }
        self.undecoded = rest.to_vec();
        Ok(())
    }

    /// Converts line endings, and removes the byte-order marks that joining files leaves at the start of a line.
    fn append(&mut self, chunk: &str) {
        let mut rest = chunk;
        while !rest.is_empty() {
            if self.previous == '\r' && rest.starts_with('\n') {
                (self.previous, rest) = ('\n', &rest[1..]);
                continue;
            }
            if matches!(self.previous, '\r' | '\n') {
                rest = rest.trim_start_matches(BYTE_ORDER_MARK);
            }
            let length = memchr::memchr2(b'\r', b'\n', rest.as_bytes()).map_or(rest.len(), |ending| ending + 1);
            let (line, after) = rest.split_at(length);
            match line.strip_suffix('\r') {
                Some(content) => self.text.extend([content, "\n"]),
                None => self.text.push_str(line),
            }
            (self.previous, rest) = (line.chars().next_back().unwrap_or('\n'), after);
        }
    }

    /// The number of the next line, and its text without the line ending.
    pub fn next_line(&mut self) -> Result<Option<(u64, &str)>, String> {
        loop {
            let ending = self.pending().find('\n');
            let length = ending.unwrap_or(self.pending().len());
            if length > MAX_ROW_BYTES {
                return Err(format!("line {} is longer than 64 MiB", self.line));
            }
            if ending.is_some() || self.is_complete {
                let (number, start) = (self.line, self.consumed);
                self.consume(length + usize::from(ending.is_some()));
                return Ok((self.consumed > start).then(|| (number, &self.text[start..start + length])));
            }
            self.read_more()?;
        }
    }
}

pub fn count_lines(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}
