//! An append-only file of a run.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

use flate2::Crc;
use serde::Serialize;

use crate::store::checksum;
use crate::store::files::naming;

/// Nothing reaches the file before `flush`, so the writer decides the order in which its files grow.
pub struct Log {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
    part: Part,
}

/// What the current case has appended.
#[derive(Default)]
pub struct Part {
    pub bytes: Range<u64>,
    pub items: u64,
    pub checksum: Crc,
}

impl Log {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let file = File::options().append(true).create_new(true).open(&path).map_err(naming(&path))?;
        Ok(Self { path, file, buffer: Vec::new(), part: Part::default() })
    }

    pub fn append_json(&mut self, value: &impl Serialize) -> io::Result<()> {
        let start = self.buffer.len();
        serde_json::to_writer(&mut self.buffer, value).inspect_err(|_| self.buffer.truncate(start))?;
        checksum::add_line(&mut self.part.checksum, &self.buffer[start..]);
        self.buffer.push(b'\n');
        self.count_item(start);
        Ok(())
    }

    pub fn append_binary(&mut self, encode: impl FnOnce(&mut Vec<u8>)) {
        let start = self.buffer.len();
        encode(&mut self.buffer);
        self.part.checksum.update(&self.buffer[start..]);
        self.count_item(start);
    }

    /// Appends a JSON object that carries its own checksum, and flushes it.
    pub fn write_sealed(&mut self, value: &impl Serialize) -> io::Result<()> {
        writeln!(self.buffer, "{}", checksum::seal(&serde_json::to_string(value)?))?;
        self.flush()
    }

    fn count_item(&mut self, start: usize) {
        self.part.bytes.end += (self.buffer.len() - start) as u64;
        self.part.items += 1;
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Hands the buffer to the system, where it survives the death of this process.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.file.write_all(&self.buffer);
        self.buffer.clear();
        written.map_err(naming(&self.path))
    }

    /// Waits until what was flushed is on the disk, where it survives a power cut.
    pub fn sync(&self) -> io::Result<()> {
        sync(&self.file).map_err(naming(&self.path))
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.file.set_len(0).map_err(naming(&self.path))
    }

    pub fn clone_file(&self) -> io::Result<File> {
        self.file.try_clone().map_err(naming(&self.path))
    }

    pub fn part_bytes(&self) -> Range<u64> {
        self.part.bytes.clone()
    }

    /// Ends the current case's part, and begins the next.
    pub fn take_part(&mut self) -> Part {
        let end = self.part.bytes.end;
        std::mem::replace(&mut self.part, Part { bytes: end..end, ..Part::default() })
    }
}

/// Some network and FUSE file systems cannot sync, which is no reason to fail a run.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_data() {
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => Ok(()),
        synced => synced,
    }
}
