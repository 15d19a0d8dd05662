//! Creates a run's folder and appends to its files, in an order that leaves a readable run if the process dies.

mod disk_sync;
mod lock;
mod log;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use lock::FolderLock;

use super::error::CreateError;
use super::files::{GAPS, INDEX, JOURNAL, REQUESTS, RESULTS, RUN_FILES, SCRAPES, naming};
use super::gaps;
use super::index::{Entry, Header};
use super::scrapes::LastScrapes;
use super::stream::{Ranges, SavedCase, Stream};
use super::unfinished::{CaseStart, Checkpoint};
use crate::engine::Sink;
use crate::measure::{Evidence, Record, Recording, Scrape};
use crate::plan::Scenario;
use disk_sync::DiskSync;
use log::Log;

const DEFAULT_PARENT: &str = "benchrun-results";
const BUFFER_BYTES: usize = 32 << 10;

pub struct RunWriter {
    folder: PathBuf,
    index: Log,
    journal: Log,
    requests: Log,
    gaps: Log,
    scrapes: Log,
    last_scrapes: LastScrapes,
    entries: usize,
    /// The current case's recording, as far as the journal has it.
    journaled: Recording,
    /// The data of the case that the current one continues.
    earlier: Option<Stream>,
    _disk_sync: DiskSync,
    _lock: FolderLock,
}

impl RunWriter {
    /// With no `folder`, it makes a new one under `benchrun-results/`.
    pub fn create(folder: Option<&Path>, overwrite: bool, header: &Header) -> Result<Self, CreateError> {
        let folder = match folder {
            Some(folder) => create_folders(folder).map(|()| folder.to_owned())?,
            None => new_folder(header)?,
        };
        let lock = FolderLock::acquire(&folder)?;
        remove_old_run(&folder, overwrite)?;
        // The journal marks the run as unfinished, so it comes first. The index makes it readable, so it comes last.
        let create = |name| Log::create(folder.join(name));
        let journal = create(JOURNAL)?;
        let (requests, gaps, scrapes) = (create(REQUESTS)?, create(GAPS)?, create(SCRAPES)?);
        let mut index = create(INDEX)?;
        index.write_sealed(header)?;
        sync_folder(&folder);
        let files = [&index, &journal, &gaps, &requests, &scrapes].into_iter().map(Log::clone_file);
        let disk_sync = DiskSync::start(files.collect::<io::Result<_>>()?)?;
        Ok(Self {
            folder,
            index,
            journal,
            requests,
            gaps,
            scrapes,
            last_scrapes: LastScrapes::default(),
            entries: 0,
            journaled: Recording::default(),
            earlier: None,
            _disk_sync: disk_sync,
            _lock: lock,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Saves the plan of the case that is about to run, so that its records can be read even if it never ends.
    pub fn begin_case(&mut self, plan: &Scenario) -> io::Result<()> {
        self.journaled = Recording::default();
        self.journal.clear()?;
        self.journal.write_sealed(&CaseStart { position: self.entries, plan: plan.clone().into() })
    }

    /// As `begin_case`, for the next targets of a case that was put aside while others ran.
    pub fn continue_case(&mut self, case: &SavedCase) -> io::Result<()> {
        self.earlier = Some(case.stream.clone());
        self.begin_case(&case.plan)
    }

    /// Ends a case: all that was written since the last one belongs to it.
    pub fn finish_case(&mut self, plan: Scenario, recording: Recording) -> io::Result<SavedCase> {
        // The index is written last, so that it never lists records that a crash has lost.
        self.flush()?;
        [&self.requests, &self.gaps, &self.scrapes].into_iter().try_for_each(Log::sync)?;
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
        self.index.write_sealed(&entry)?;
        self.index.sync()?;
        self.entries += 1;
        (self.earlier, self.last_scrapes) = Default::default();
        Ok(SavedCase { plan, recording: entry.recording, stream })
    }

    /// Writes a whole file or nothing, so that no reader sees half a report. Writing `results.json` finishes the run.
    pub fn write_file(&self, name: &str, contents: &str) -> io::Result<()> {
        let (path, draft) = (self.folder.join(name), self.folder.join(format!("{name}.part")));
        let written = File::create(&draft).and_then(|mut file| {
            file.write_all(contents.as_bytes())?;
            log::sync(&file)?;
            fs::rename(&draft, &path)
        });
        written.map_err(naming(&path)).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        if name == RESULTS {
            sync_folder(&self.folder);
            // A journal that is left beside `results.json` is ignored.
            let _ = fs::remove_file(self.folder.join(JOURNAL));
        }
        Ok(())
    }

    fn stream(&self) -> Stream {
        let [requests, gaps, scrapes] = [&self.requests, &self.gaps, &self.scrapes].map(Log::part_bytes);
        Stream::new(&self.folder, self.earlier.as_ref(), Ranges { requests, gaps, scrapes })
    }

    fn flush_if_full(&mut self) -> io::Result<()> {
        let is_full =
            [&self.requests, &self.gaps, &self.scrapes].iter().any(|log| log.buffered_bytes() >= BUFFER_BYTES);
        if is_full { self.flush() } else { Ok(()) }
    }
}

impl Sink for RunWriter {
    fn record(&mut self, record: &Record) -> io::Result<()> {
        self.requests.append_json(record)?;
        self.gaps.append_binary(|bytes| gaps::encode(&record.gaps, bytes));
        self.flush_if_full()
    }

    fn scrape(&mut self, scrape: &Scrape) -> io::Result<()> {
        self.scrapes.append_json(&self.last_scrapes.encode(scrape))?;
        self.flush_if_full()
    }

    fn checkpoint(&mut self, recording: Recording) -> io::Result<()> {
        if recording != self.journaled {
            self.journal.write_sealed(&Checkpoint::between(&self.journaled, &recording))?;
            self.journaled = recording;
        }
        Ok(())
    }

    /// The gaps go first, so that every line of `requests.jsonl` has its gaps whenever the process dies.
    fn flush(&mut self) -> io::Result<()> {
        [&mut self.gaps, &mut self.requests, &mut self.scrapes].into_iter().try_for_each(Log::flush)
    }

    fn read_back(&mut self) -> io::Result<Box<dyn Evidence + Send>> {
        self.flush()?;
        Ok(Box::new(self.stream()))
    }
}

fn create_folders(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).map_err(naming(path))
}

/// Makes the folder's list of files survive a power cut, on the file systems that allow it.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

fn remove_old_run(folder: &Path, overwrite: bool) -> Result<(), CreateError> {
    for path in RUN_FILES.map(|name| folder.join(name)).iter().filter(|path| path.symlink_metadata().is_ok()) {
        if !overwrite {
            return Err(CreateError::Exists(path.clone()));
        }
        fs::remove_file(path).map_err(naming(path))?;
    }
    Ok(())
}

fn new_folder(header: &Header) -> io::Result<PathBuf> {
    let parent = Path::new(DEFAULT_PARENT);
    create_folders(parent)?;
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
