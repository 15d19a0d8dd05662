//! Opens a saved run, and refuses one that is missing, cut short, damaged or of a later format.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use flate2::Crc;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::OpenError;
use super::files::{GAPS, INDEX, JOURNAL, REQUESTS, RESULTS, SCRAPES, damaged, naming};
use super::index::{Entry, Header};
use super::stream::{Ranges, SavedCase, Stream};
use super::unfinished::{self, Offsets};
use super::{checksum, migration};
use crate::measure::Ending;
use crate::plan::Scenario;
use crate::summary::{FORMAT, RunResult};

pub struct SavedRun {
    pub folder: PathBuf,
    pub header: Header,
    /// The cases that ran, in order. `header.selected` names those that should have.
    pub cases: Vec<SavedCase>,
    /// The run was killed or is still going, so it has no `results.json`.
    pub is_unfinished: bool,
}

impl SavedRun {
    /// `path` is a run's folder or its `results.json`.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Ok(Self::read(folder_of(path)?)?)
    }

    fn read(folder: PathBuf) -> io::Result<Self> {
        if let Ok(results) = fs::read_to_string(folder.join(RESULTS)) {
            check_format(&folder, &results)?;
        }
        let index_path = folder.join(INDEX);
        let is_unfinished = folder.join(JOURNAL).exists() && !folder.join(RESULTS).exists();
        let index = match is_unfinished {
            true => unfinished::complete_lines(&index_path)?,
            false => fs::read_to_string(&index_path).map_err(missing(&index_path))?,
        };
        if is_unfinished && index.is_empty() {
            return Err(damaged(&folder, "holds a run that stopped before it had recorded anything"));
        }
        let mut lines = index.lines();
        let first = lines.next().unwrap_or_default();
        check_format(&folder, first)?;
        let header: Header = parse(&index_path, first)?;
        let check_line = |line| match checksum::is_intact(line).unwrap_or(header.format == 1) {
            true => Ok(()),
            false => Err(wrong_checksum(&index_path)),
        };
        check_line(first)?;

        let [requests, gaps, scrapes] = [REQUESTS, GAPS, SCRAPES].map(|name| PartFinder::open(folder.join(name)));
        let (mut requests, mut gaps, mut scrapes) = (requests?, gaps?, scrapes?);
        // A later entry of the same name continues a case.
        let (mut cases, entries) = (IndexMap::<String, SavedCase>::new(), lines.clone().count());
        for line in lines {
            let entry: Entry = parse(&index_path, line)?;
            check_line(line)?;
            let checksum = |file: usize| entry.checksums.map(|checksums| checksums[file]);
            let ranges = Ranges {
                requests: requests.next_lines(entry.requests, checksum(0))?,
                gaps: gaps.next_bytes(entry.gap_bytes, checksum(1))?,
                scrapes: scrapes.next_lines(entry.scrapes, checksum(2))?,
            };
            let (mut plan, mut recording) = (Scenario::from(entry.plan), entry.recording);
            if header.format == 1 {
                migration::from_format_1(&mut plan, &mut recording);
            }
            let stream = Stream::new(&folder, cases.get(&plan.name).map(|earlier| &earlier.stream), ranges);
            cases.insert(plan.name.clone(), SavedCase { plan, recording, stream });
        }
        if is_unfinished {
            let offsets = Offsets { requests: requests.offset, gaps: gaps.offset, scrapes: scrapes.offset };
            let recovered = unfinished::recover_case(&folder, entries, offsets, &cases)?;
            cases.extend(recovered.map(|case| (case.plan.name.clone(), case)));
            // Even a run that was killed just after its last case must not pass.
            if let Some((_, last)) = cases.get_index_mut(header.selected.len().saturating_sub(1))
                && last.recording.ending == Ending::Complete
            {
                last.recording.ending = Ending::Interrupted;
            }
        }
        let cases = cases.into_values().collect();
        Ok(Self { folder, header: Header { format: FORMAT, ..header }, cases, is_unfinished })
    }

    pub fn case(&self, name: &str) -> Option<&SavedCase> {
        self.cases.iter().find(|case| case.plan.name == name)
    }

    /// The result as it was judged when the run ended.
    pub fn result(&self) -> io::Result<RunResult> {
        let path = self.folder.join(RESULTS);
        parse(&path, &fs::read_to_string(&path).map_err(missing(&path))?)
    }
}

fn folder_of(path: &Path) -> Result<PathBuf, OpenError> {
    let no_run = |why| OpenError::NoRun { location: path.display().to_string(), why };
    if !path.try_exists().map_err(naming(path))? {
        return Err(no_run("it does not exist"));
    }
    if !path.is_dir() {
        return match path.parent() {
            Some(folder) if path.ends_with(RESULTS) => Ok(folder.to_owned()),
            _ => Err(damaged(path, format!("is neither a run's folder nor its `{RESULTS}`")).into()),
        };
    }
    if [INDEX, RESULTS, REQUESTS, JOURNAL].iter().any(|name| path.join(name).exists()) {
        return Ok(path.to_owned());
    }
    match fs::read_dir(path).map_err(naming(path))?.next() {
        None => Err(no_run("the folder is empty")),
        Some(_) => Err(damaged(path, format!("is not a run's folder: it has no `{RESULTS}`")).into()),
    }
}

/// Reads only the `format` field, since a later format may have changed all the others.
fn check_format(folder: &Path, json: &str) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_str(json) {
        Ok(Versioned { format }) if format > FORMAT => Err(damaged(
            folder,
            format!("was saved in the later format {format}, and this benchrun reads up to {FORMAT}; upgrade it"),
        )),
        _ => Ok(()),
    }
}

fn parse<T: DeserializeOwned>(path: &Path, json: &str) -> io::Result<T> {
    serde_json::from_str(json).map_err(|error| {
        if error.is_eof() { damaged(path, "is cut short") } else { damaged(path, format!("is damaged: {error}")) }
    })
}

fn missing(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => {
            damaged(path, "is missing: the run was cut short, or only part of its folder was kept")
        }
        _ => naming(path)(error),
    }
}

fn wrong_checksum(path: &Path) -> io::Error {
    damaged(path, "is damaged: it does not match the checksum that was saved with it")
}

/// Finds where each case's part lies in a file, and checks it.
struct PartFinder {
    path: PathBuf,
    input: BufReader<File>,
    offset: u64,
}

impl PartFinder {
    fn open(path: PathBuf) -> io::Result<Self> {
        let input = BufReader::with_capacity(1 << 16, File::open(&path).map_err(missing(&path))?);
        Ok(Self { path, input, offset: 0 })
    }

    fn next_lines(&mut self, lines: u64, expected: Option<u32>) -> io::Result<Range<u64>> {
        let (mut length, mut found, mut line) = (0, Crc::new(), Vec::new());
        for left in (1..=lines).rev() {
            line.clear();
            length += self.input.read_until(b'\n', &mut line).map_err(naming(&self.path))? as u64;
            if !line.ends_with(b"\n") {
                let problem = format!("is cut short: {left} of a scenario's {lines} lines are missing");
                return Err(damaged(&self.path, problem));
            }
            checksum::add_line(&mut found, &line);
        }
        self.advance(length, found.sum(), expected)
    }

    fn next_bytes(&mut self, length: u64, expected: Option<u32>) -> io::Result<Range<u64>> {
        let mut part = flate2::CrcReader::new((&mut self.input).take(length));
        if io::copy(&mut part, &mut io::sink()).map_err(naming(&self.path))? < length {
            return Err(damaged(&self.path, "is cut short"));
        }
        let found = part.crc().sum();
        self.advance(length, found, expected)
    }

    fn advance(&mut self, length: u64, found: u32, expected: Option<u32>) -> io::Result<Range<u64>> {
        if expected.is_some_and(|expected| expected != found) {
            return Err(wrong_checksum(&self.path));
        }
        self.offset += length;
        Ok(self.offset - length..self.offset)
    }
}
