//! A saved case. Its records and scrapes stay on disk, and are read one at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::files::{GAPS, REQUESTS, SCRAPES, damaged, naming};
use super::gaps;
use super::scrapes::LastScrapes;
use crate::measure::{Evidence, Record, Recording, Scrape};
use crate::plan::Scenario;
use crate::query::Case;

#[derive(Clone)]
pub struct SavedCase {
    /// Read back from disk, it has no secrets.
    pub plan: Scenario,
    pub recording: Recording,
    pub stream: Stream,
}

impl SavedCase {
    pub fn case(&self) -> Case<'_> {
        Case { plan: &self.plan, recording: &self.recording, evidence: &self.stream }
    }
}

/// Where a case's data lies in a run's folder.
#[derive(Clone)]
pub struct Stream {
    pub(super) folder: PathBuf,
    /// Several if other cases ran between its targets.
    pub(super) parts: Vec<Ranges>,
}

/// Byte ranges in the three files.
#[derive(Clone)]
pub(super) struct Ranges {
    pub requests: Range<u64>,
    pub gaps: Range<u64>,
    pub scrapes: Range<u64>,
}

impl Stream {
    /// `ranges`, after all of `earlier`.
    pub(super) fn new(folder: &Path, earlier: Option<&Self>, ranges: Ranges) -> Self {
        let earlier = earlier.iter().flat_map(|stream| stream.parts.iter().cloned());
        Self { folder: folder.to_owned(), parts: earlier.chain([ranges]).collect() }
    }

    /// The case's records in the order in which they were saved.
    pub fn iter_records(&self) -> io::Result<impl Iterator<Item = io::Result<Record>> + use<>> {
        let parts: Vec<_> = self.parts.iter().map(|part| records(&self.folder, part)).try_collect()?;
        Ok(parts.into_iter().flatten())
    }

    pub fn iter_scrapes(&self) -> io::Result<impl Iterator<Item = io::Result<Scrape>> + use<>> {
        let parts: Vec<_> = self.parts.iter().map(|part| scrapes(&self.folder, part)).try_collect()?;
        Ok(parts.into_iter().flatten())
    }
}

fn scrapes(folder: &Path, part: &Ranges) -> io::Result<impl Iterator<Item = io::Result<Scrape>> + use<>> {
    let (path, mut last) = (folder.join(SCRAPES), LastScrapes::default());
    Ok(lines(path.clone(), &part.scrapes)?.map(move |line| {
        last.decode(line?).ok_or_else(|| damaged(&path, "is damaged: a reading does not fit the one before it"))
    }))
}

fn records(folder: &Path, part: &Ranges) -> io::Result<impl Iterator<Item = io::Result<Record>> + use<>> {
    let gaps_path = folder.join(GAPS);
    let mut gap_bytes = open(&gaps_path, &part.gaps)?;
    Ok(lines::<Record>(folder.join(REQUESTS), &part.requests)?.map(move |record| {
        let mut record = record?;
        gaps::decode(&mut gap_bytes, &mut record.gaps)
            .map_err(|error| damaged(&gaps_path, format!("is damaged: {error}")))?;
        if !gaps_fit(&record) {
            return Err(damaged(&gaps_path, "is damaged: a reply's gaps do not add up to its length"));
        }
        Ok(record)
    }))
}

impl Evidence for Stream {
    fn records(&self, visit: &mut dyn FnMut(&Record)) -> io::Result<()> {
        self.iter_records()?.try_for_each(|record| record.map(|record| visit(&record)))
    }

    fn scrapes(&self, visit: &mut dyn FnMut(&Scrape)) -> io::Result<()> {
        self.iter_scrapes()?.try_for_each(|scrape| scrape.map(|scrape| visit(&scrape)))
    }
}

/// Format 1 has no checksums, so this is all that shows damage to its gaps.
pub(super) fn gaps_fit(record: &Record) -> bool {
    if record.first_token.is_none() || record.last_token.is_none() {
        return true;
    }
    let total: u128 = record.gaps.iter().copied().map(u128::from).sum();
    total == record.token_timing().span.into() || record.gaps.contains(&u32::MAX)
}

fn open(path: &Path, range: &Range<u64>) -> io::Result<BufReader<Take<File>>> {
    let mut file = File::open(path).map_err(naming(path))?;
    file.seek(SeekFrom::Start(range.start)).map_err(naming(path))?;
    Ok(BufReader::with_capacity(1 << 16, file.take(range.end - range.start)))
}

fn lines<T: DeserializeOwned>(
    path: PathBuf,
    range: &Range<u64>,
) -> io::Result<impl Iterator<Item = io::Result<T>> + use<T>> {
    let mut input = open(&path, range)?;
    let (mut line, mut offset) = (String::new(), range.start);
    Ok(std::iter::from_fn(move || {
        line.clear();
        let start = offset;
        offset += match input.read_line(&mut line) {
            Ok(0) => return None,
            Ok(length) => length as u64,
            Err(error) => return Some(Err(naming(&path)(error))),
        };
        Some(
            serde_json::from_str(&line).map_err(|error| damaged(&path, format!("is damaged at byte {start}: {error}"))),
        )
    }))
}
