//! Creates a run's folder and appends to its files.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Crc;
use serde::Serialize;

use super::{Entry, GAPS, Header, INDEX, REQUESTS, RESULTS, SCRAPES, SavedCase, Stream, checksum, gaps, naming};
use crate::engine::{SERVER_LOG, Sink};
use crate::measure::{Evidence, Record, Recording, Scrape};
use crate::plan::Scenario;

const DEFAULT_PARENT: &str = "benchrun-results";
pub const RUN_FILES: [&str; 9] =
    [INDEX, REQUESTS, GAPS, SCRAPES, SERVER_LOG, RESULTS, "junit.xml", "summary.md", "report.html"];

pub struct RunWriter {
    folder: PathBuf,
    index: Log,
    requests: Log,
    gaps: Log,
    scrapes: Log,
}

impl RunWriter {
    /// With no `folder`, it makes a new one under `benchrun-results/`.
    /// A folder that holds a run gives `AlreadyExists`, unless `overwrite` is set.
    pub fn create(folder: Option<&Path>, overwrite: bool, header: &Header) -> io::Result<Self> {
        let folder = match folder {
            Some(folder) => clear(folder, overwrite).map(|()| folder.to_owned())?,
            None => new_folder(header)?,
        };
        let [index, requests, gaps, scrapes] =
            [INDEX, REQUESTS, GAPS, SCRAPES].map(|name| Log::create(folder.join(name)));
        let mut writer = Self { index: index?, requests: requests?, gaps: gaps?, scrapes: scrapes?, folder };
        writer.index.append_sealed(header)?;
        writer.flush()?;
        Ok(writer)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Ends a case: all that was written since the last one belongs to it.
    pub fn finish_case(&mut self, plan: Scenario, recording: Recording) -> io::Result<SavedCase> {
        // The index goes last, so that it never promises records that a crash lost.
        self.flush()?;
        let stream = self.stream();
        let (requests, gaps, scrapes) = (self.requests.take_part(), self.gaps.take_part(), self.scrapes.take_part());
        let gap_bytes = gaps.bytes.end - gaps.bytes.start;
        let entry = Entry {
            plan: plan.clone().into(),
            recording,
            requests: requests.items,
            scrapes: scrapes.items,
            gap_bytes,
            checksums: Some([requests, gaps, scrapes].map(|part| part.checksum.sum())),
        };
        self.index.append_sealed(&entry)?;
        self.flush()?;
        Ok(SavedCase { plan, recording: entry.recording, stream })
    }

    fn stream(&self) -> Stream {
        let [requests, gaps, scrapes] = [&self.requests, &self.gaps, &self.scrapes].map(|log| log.part.bytes.clone());
        Stream { folder: self.folder.clone(), requests, gaps, scrapes }
    }

    /// Writes a whole file or nothing, so that no reader takes half a report for a verdict.
    pub fn write_file(&self, name: &str, contents: &str) -> io::Result<()> {
        let (path, draft) = (self.folder.join(name), self.folder.join(format!("{name}.part")));
        let written = fs::write(&draft, contents).and_then(|()| fs::rename(&draft, &path));
        written.map_err(naming(&path)).inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

impl Sink for RunWriter {
    fn record(&mut self, record: &Record) -> io::Result<()> {
        self.requests.append_json(record)?;
        self.gaps.append(|bytes, checksum| {
            gaps::encode(&record.gaps, bytes);
            checksum.update(bytes);
            Ok(())
        })
    }

    fn scrape(&mut self, scrape: &Scrape) -> io::Result<()> {
        self.scrapes.append_json(scrape)
    }

    fn flush(&mut self) -> io::Result<()> {
        [&mut self.requests, &mut self.gaps, &mut self.scrapes, &mut self.index]
            .into_iter()
            .try_for_each(|log| log.file.flush().map_err(naming(&log.path)))
    }

    fn read_back(&mut self) -> io::Result<Box<dyn Evidence + Send>> {
        self.flush()?;
        Ok(Box::new(self.stream()))
    }
}

fn clear(folder: &Path, overwrite: bool) -> io::Result<()> {
    // `AlreadyExists` is kept for a folder that holds a run.
    fs::create_dir_all(folder).map_err(|error| io::Error::other(naming(folder)(error)))?;
    for path in RUN_FILES.map(|name| folder.join(name)).iter().filter(|path| path.symlink_metadata().is_ok()) {
        if !overwrite {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, format!("`{}` already exists", path.display())));
        }
        fs::remove_file(path).map_err(naming(path))?;
    }
    Ok(())
}

fn new_folder(header: &Header) -> io::Result<PathBuf> {
    let parent = Path::new(DEFAULT_PARENT);
    fs::create_dir_all(parent).map_err(|error| io::Error::other(naming(parent)(error)))?;
    let name = header.started_at.format("%Y-%m-%dT%H-%M-%SZ").to_string();
    let (mut folder, mut attempt) = (parent.join(&name), 1);
    loop {
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            Err(error) => return Err(naming(&folder)(error)),
        }
        folder = parent.join(format!("{name}-{attempt}"));
    }
}

/// A file that only grows, and knows how much of it the current case wrote.
struct Log {
    path: PathBuf,
    file: BufWriter<File>,
    item: Vec<u8>,
    part: Part,
}

#[derive(Default)]
struct Part {
    bytes: std::ops::Range<u64>,
    items: u64,
    checksum: Crc,
}

impl Log {
    fn create(path: PathBuf) -> io::Result<Self> {
        let file = BufWriter::with_capacity(1 << 15, File::create_new(&path).map_err(naming(&path))?);
        Ok(Self { path, file, item: Vec::new(), part: Part::default() })
    }

    fn append_json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.append(|bytes, checksum| {
            serde_json::to_writer(&mut *bytes, value)?;
            checksum::add_line(checksum, bytes);
            bytes.push(b'\n');
            Ok(())
        })
    }

    fn append_sealed(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.append(|bytes, _| writeln!(bytes, "{}", checksum::seal(&serde_json::to_string(value)?)))
    }

    fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>, &mut Crc) -> io::Result<()>) -> io::Result<()> {
        self.item.clear();
        encode(&mut self.item, &mut self.part.checksum)
            .and_then(|()| self.file.write_all(&self.item))
            .map_err(naming(&self.path))?;
        self.part.bytes.end += self.item.len() as u64;
        self.part.items += 1;
        Ok(())
    }

    fn take_part(&mut self) -> Part {
        let end = self.part.bytes.end;
        std::mem::replace(&mut self.part, Part { bytes: end..end, ..Part::default() })
    }
}
