//! A file as UTF-8 bytes with line numbers: unzipped, decoded, and read a buffer at a time.

use std::borrow::Cow;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::LARGEST_ROW;
use crate::workload::LoadProgress;

const BUFFER: u64 = 256 << 10;
/// Smaller files are read before a bar could be seen.
const LARGE_FILE: u64 = 4 << 20;

const OTHER_FORMATS: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "a zip file or an Excel workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"),
    (b"\xfd7zXZ", "compressed with xz; unpack it, or use gzip"),
    (b"BZh91AY", "compressed with bzip2; unpack it, or use gzip"),
    (b"ARROW1", "an Arrow file; convert it to Parquet or JSONL"),
    (b"\xff\xfe\0\0", "UTF-32; save it as UTF-8"),
    (b"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"),
    (b"<!DOCTYPE html", "a web page; download the raw file"),
];

pub struct Stream<'a> {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    used: usize,
    line: u64,
    first_legacy_line: Option<u64>,
    name: String,
    size: u64,
    bytes_read: Rc<Cell<u64>>,
    progress: &'a mut dyn LoadProgress,
}

impl<'a> Stream<'a> {
    pub fn open(path: &Path, progress: &'a mut dyn LoadProgress) -> Result<Self, String> {
        let metadata = std::fs::metadata(path).map_err(cause)?;
        if !metadata.is_file() {
            return Err(if metadata.is_dir() { "it is a folder" } else { "it is not an ordinary file" }.into());
        }
        let bytes_read = Rc::new(Cell::new(0));
        let source = decoded(Box::new(Counted(File::open(path).map_err(cause)?, bytes_read.clone())))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let size = metadata.len();
        let mut stream = Self {
            source,
            buffer: Vec::new(),
            used: 0,
            line: 1,
            first_legacy_line: None,
            name,
            size,
            bytes_read,
            progress,
        };
        stream.fill()?;
        if !stream.is_parquet() && stream.buffer.iter().take(1024).filter(|byte| **byte == 0).count() > 1 {
            return Err("it holds NUL bytes, and is not text, gzip or Parquet".into());
        }
        Ok(stream)
    }

    /// Like `head`, only before anything has been read.
    pub fn is_parquet(&self) -> bool {
        self.buffer.starts_with(b"PAR1")
    }

    pub fn head(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.buffer)
    }

    /// The number of the line that the next byte is on.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn first_legacy_line(&self) -> Option<u64> {
        self.first_legacy_line
    }

    /// The bytes that come next. Empty only at the end.
    pub fn fill(&mut self) -> Result<&[u8], String> {
        if self.used == self.buffer.len() {
            self.buffer.clear();
            self.used = 0;
            self.source.by_ref().take(BUFFER).read_to_end(&mut self.buffer).map_err(cause)?;
            self.report(self.bytes_read.get() as f64 / self.size as f64);
        }
        Ok(&self.buffer[self.used..])
    }

    pub fn report(&mut self, share_done: f64) {
        if self.size >= LARGE_FILE {
            self.progress.advance(&self.name, (share_done * self.size as f64).round() as u64, self.size);
        }
    }

    pub fn consume(&mut self, bytes: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.buffer[self.used..self.used + bytes]).count() as u64;
        self.used += bytes;
    }

    /// Reads a line without its LF, CRLF or CR, and gives its number.
    pub fn next_line(&mut self, line: &mut String) -> Result<Option<u64>, String> {
        let number = self.line;
        let mut bytes = std::mem::take(line).into_bytes();
        bytes.clear();
        let ending = loop {
            let available = self.fill()?;
            let end = memchr::memchr2(b'\n', b'\r', available);
            let (length, ending) = (end.unwrap_or(available.len()), end.map(|end| available[end]));
            bytes.extend_from_slice(&available[..length]);
            self.used += length + usize::from(end.is_some());
            if bytes.len() > LARGEST_ROW {
                return Err(format!("line {number} is longer than 64 MiB"));
            }
            if end.is_some() || length == 0 {
                break ending;
            }
        };
        if ending == Some(b'\r') && self.fill()?.first() == Some(&b'\n') {
            self.used += 1;
        }
        self.line += 1;
        let exists = ending.is_some() || !bytes.is_empty();
        *line = self.text(bytes, number);
        // Files that were joined end to end keep their marks.
        if line.starts_with('\u{feff}') {
            line.remove(0);
        }
        Ok(exists.then_some(number))
    }

    /// What is not UTF-8 is most often from Excel on Windows.
    pub fn text(&mut self, bytes: Vec<u8>, line: u64) -> String {
        String::from_utf8(bytes).unwrap_or_else(|error| {
            self.first_legacy_line.get_or_insert(line);
            WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned()
        })
    }
}

fn decoded(source: Box<dyn Read>) -> Result<Box<dyn Read>, String> {
    let (mut start, mut source) = peek(source)?;
    if start.starts_with(b"\x1f\x8b") {
        (start, source) = peek(Box::new(MultiGzDecoder::new(source)))?;
        if start.starts_with(b"PAR1") {
            return Err("it is Parquet inside gzip; unpack it first".into());
        }
    }
    let opens_with = |magic: &[u8]| start.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic));
    if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| opens_with(magic)) {
        return Err(format!("it is {what}"));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(decoder.encoding(unmarked_utf16(&start)).utf8_passthru(true).strip_bom(true).build(source)))
}

fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// The first bytes, and a reader that still gives them.
fn peek(mut source: Box<dyn Read>) -> Result<(Vec<u8>, Box<dyn Read>), String> {
    let mut start = Vec::new();
    source.by_ref().take(32).read_to_end(&mut start).map_err(cause)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

fn cause(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".into(),
        io::ErrorKind::UnexpectedEof => "its gzip data is cut short".into(),
        _ => error.to_string(),
    }
}

struct Counted(File, Rc<Cell<u64>>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|bytes| self.1.update(|total| total + *bytes as u64))
    }
}
