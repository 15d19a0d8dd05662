//! Opens a saved run, and refuses one that is missing, cut short or of a later format.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Entry, GAPS, Header, INDEX, REQUESTS, RESULTS, SCRAPES, SavedCase, Stream, damaged, naming};
use crate::summary::{FORMAT, RunResult};

pub struct SavedRun {
    pub folder: PathBuf,
    pub header: Header,
    /// The cases that ended, in order. `header.selected` names those that should have.
    pub cases: Vec<SavedCase>,
}

impl SavedRun {
    /// `path` is a run's folder or its `results.json`. The error is `NotFound` only when there is no run at all.
    pub fn open(path: &Path) -> io::Result<Self> {
        let folder = folder_of(path)?;
        if let Ok(results) = fs::read_to_string(folder.join(RESULTS)) {
            check_format(&folder, &results)?;
        }
        let index_path = folder.join(INDEX);
        let index = fs::read_to_string(&index_path).map_err(missing(&index_path))?;
        let mut lines = index.lines();
        let first = lines.next().unwrap_or_default();
        check_format(&folder, first)?;
        let header = parse(&index_path, first)?;

        let (mut requests, mut scrapes) =
            (LineCounter::open(folder.join(REQUESTS))?, LineCounter::open(folder.join(SCRAPES))?);
        let gaps_path = folder.join(GAPS);
        let gaps_length = fs::metadata(&gaps_path).map_err(missing(&gaps_path))?.len();
        let (mut cases, mut gaps) = (Vec::new(), 0..0u64);
        for line in lines {
            let entry: Entry = parse(&index_path, line)?;
            gaps = gaps.end..gaps.end.saturating_add(entry.gap_bytes);
            let stream = Stream {
                folder: folder.clone(),
                requests: requests.skip(entry.requests)?,
                gaps: gaps.clone(),
                scrapes: scrapes.skip(entry.scrapes)?,
            };
            if gaps.end > gaps_length {
                return Err(damaged(&gaps_path, "is cut short"));
            }
            cases.push(SavedCase { plan: entry.plan, recording: entry.recording, stream });
        }
        Ok(Self { folder, header, cases })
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

fn folder_of(path: &Path) -> io::Result<PathBuf> {
    let no_run = |why: &str| io::Error::new(io::ErrorKind::NotFound, format!("no run at `{}`: {why}", path.display()));
    if !path.try_exists().map_err(naming(path))? {
        return Err(no_run("it does not exist"));
    }
    if !path.is_dir() {
        return match path.parent() {
            Some(folder) if path.ends_with(RESULTS) => Ok(folder.to_owned()),
            _ => Err(damaged(path, format!("is neither a run's folder nor its `{RESULTS}`"))),
        };
    }
    if [INDEX, RESULTS, REQUESTS].iter().any(|name| path.join(name).exists()) {
        return Ok(path.to_owned());
    }
    match fs::read_dir(path).map_err(naming(path))?.next() {
        None => Err(no_run("the folder is empty")),
        Some(_) => Err(damaged(path, format!("is not a run's folder: it has no `{RESULTS}`"))),
    }
}

/// Looks at nothing but the format, since a later one may have changed all the rest.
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

/// Finds where each case's lines lie in a file.
struct LineCounter {
    path: PathBuf,
    input: BufReader<File>,
    offset: u64,
}

impl LineCounter {
    fn open(path: PathBuf) -> io::Result<Self> {
        let input = BufReader::with_capacity(1 << 16, File::open(&path).map_err(missing(&path))?);
        Ok(Self { path, input, offset: 0 })
    }

    fn skip(&mut self, lines: u64) -> io::Result<Range<u64>> {
        let (start, mut left) = (self.offset, lines);
        while left > 0 {
            let bytes = self.input.fill_buf().map_err(naming(&self.path))?;
            if bytes.is_empty() {
                return Err(damaged(
                    &self.path,
                    format!("is cut short: {left} of a scenario's {lines} lines are missing"),
                ));
            }
            let line_end = memchr::memchr(b'\n', bytes);
            left -= u64::from(line_end.is_some());
            let length = line_end.map_or(bytes.len(), |end| end + 1);
            self.input.consume(length);
            self.offset += length as u64;
        }
        Ok(start..self.offset)
    }
}
