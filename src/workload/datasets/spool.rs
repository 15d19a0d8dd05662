//! Stores rows until they are drawn: in memory up to 16 MiB, and in an unnamed temporary file beyond that.
//!
//! Offsets into the dataset itself would not work for gzip, UTF-16 or Parquet, nor if it changed during a run.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_BYTES_IN_MEMORY: usize = if cfg!(test) { 16 << 10 } else { 16 << 20 };

#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    in_file: u64,
    /// What comes after the file's bytes.
    memory: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct SpoolRange {
    start: u64,
    pub bytes: usize,
}

impl Spool {
    pub fn push(&mut self, row: &impl Serialize) -> Result<SpoolRange, String> {
        let before = self.memory.len();
        serde_json::to_writer(&mut self.memory, row).map_err(|error| error.to_string())?;
        let range = SpoolRange { start: self.in_file + before as u64, bytes: self.memory.len() - before };
        if self.memory.len() > MAX_BYTES_IN_MEMORY {
            self.spill().map_err(|error| {
                let folder = std::env::temp_dir();
                format!("cannot keep its rows in `{}`: {error}; set `TMPDIR` to a folder with room", folder.display())
            })?;
        }
        Ok(range)
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.memory)?;
        self.in_file += self.memory.len() as u64;
        self.memory.clear();
        Ok(())
    }

    pub fn get<T: DeserializeOwned>(&self, range: SpoolRange) -> T {
        let row = match (range.start.checked_sub(self.in_file), &self.file) {
            (None, Some(file)) => {
                let mut bytes = vec![0; range.bytes];
                file.read_exact_at(&mut bytes, range.start)
                    .expect("a file that only this process holds stays readable");
                serde_json::from_slice(&bytes)
            }
            (start, _) => serde_json::from_slice(&self.memory[start.unwrap_or(0) as usize..][..range.bytes]),
        };
        row.expect("a row reads back as it was written")
    }
}
