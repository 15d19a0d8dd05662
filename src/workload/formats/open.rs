//! Opens a file by its first bytes: unpacks gzip, recognises Parquet, and names the formats that cannot be read.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;

use super::fields::excerpt;
use crate::syntax::encoding;
use crate::workload::progress::LoadProgress;

/// Smaller files are read too quickly to need a progress bar.
const MIN_BYTES_FOR_PROGRESS: u64 = 4 << 20;

const GZIP: &[u8] = b"\x1f\x8b";
const PARQUET: &[u8] = b"PAR1";
const UNSUPPORTED: [(&[u8], &str); 9] = [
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

pub enum Contents {
    Parquet,
    Text(TextBytes),
}

/// The bytes of a text file, unpacked and converted from UTF-16, but not yet checked to be UTF-8.
pub struct TextBytes {
    reader: Box<dyn Read>,
    /// The file under `reader`, whose position tells the progress.
    file: Arc<File>,
}

impl TextBytes {
    /// Appends `count` bytes, or fewer at the end of the file, and returns how many.
    pub fn append_to(&mut self, buffer: &mut Vec<u8>, count: usize) -> Result<usize, String> {
        self.reader.by_ref().take(count as u64).read_to_end(buffer).map_err(describe)
    }

    pub fn file_position(&mut self) -> u64 {
        self.file.stream_position().unwrap_or(0)
    }
}

pub fn open(path: &Path) -> Result<Contents, String> {
    let metadata = fs::metadata(path).map_err(describe)?;
    if !metadata.is_file() {
        return Err(if metadata.is_dir() { "it is a folder" } else { "it is not an ordinary file" }.into());
    }
    let file = Arc::new(File::open(path).map_err(describe)?);
    let (mut start, mut reader) = peek(Box::new(file.clone()))?;
    if start.starts_with(PARQUET) {
        return Ok(Contents::Parquet);
    }
    if start.starts_with(GZIP) {
        (start, reader) = peek(Box::new(MultiGzDecoder::new(reader)))?;
        if start.starts_with(PARQUET) {
            return Err("it is Parquet inside gzip; unpack it first".into());
        }
    }
    let starts_with = |magic: &[u8]| start.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic));
    match UNSUPPORTED.iter().find(|(magic, _)| starts_with(magic)) {
        Some((_, description)) => Err(format!("it is {description}")),
        None => Ok(Contents::Text(TextBytes { reader: Box::new(encoding::decoder(reader)), file })),
    }
}

/// The first bytes, and a reader that still starts with them.
fn peek(mut reader: Box<dyn Read>) -> Result<(Vec<u8>, Box<dyn Read>), String> {
    let mut start = Vec::new();
    reader.by_ref().take(32).read_to_end(&mut start).map_err(describe)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

fn describe(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".into(),
        io::ErrorKind::UnexpectedEof => "its gzip data is cut short".into(),
        _ => error.to_string(),
    }
}

/// Reports the progress of one file, if it is large.
pub struct FileProgress<'a> {
    name: String,
    pub total_bytes: u64,
    listener: &'a mut dyn LoadProgress,
}

impl<'a> FileProgress<'a> {
    pub fn new(path: &Path, listener: &'a mut dyn LoadProgress) -> Self {
        let name = excerpt(&path.file_name().unwrap_or_default().to_string_lossy());
        Self { name, total_bytes: fs::metadata(path).map_or(0, |metadata| metadata.len()), listener }
    }

    pub fn report(&mut self, done_bytes: u64) {
        if self.total_bytes >= MIN_BYTES_FOR_PROGRESS {
            self.listener.advance(&self.name, done_bytes, self.total_bytes);
        }
    }
}
