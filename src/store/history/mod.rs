//! A history in a folder or a bucket. Each run and each acceptance is a file of its own that is never changed, so
//! writers need no lock, and git merges have no conflicts.

mod error;
mod format;
mod lines;

use std::path::Path;

use chrono::{DateTime, Utc};

pub use error::HistoryError;

use super::bucket::{self, Attempts, Files};
use crate::plan::Key;
use crate::verdict::history::{Entry, History};

/// It marks a history and gives its format, and is written first.
const MARKER: &str = "history.json";
const RUNS: &str = "runs";
const ACCEPTED: &str = "accepted";
const EXTENSION: &str = ".jsonl";

pub struct HistoryStore {
    /// As the user wrote it.
    place: String,
    files: Box<dyn Files>,
}

impl HistoryStore {
    /// `place` is a folder or a bucket's URL. Nothing is read yet.
    pub fn at(place: &Path) -> Result<Self, HistoryError> {
        let files = bucket::files_at(place, Attempts::Several).map_err(HistoryError::BadPlace)?;
        Ok(Self { place: place.display().to_string(), files })
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    /// `None` only if the store answered and has no history there yet.
    pub fn read(&self) -> Result<Option<History>, HistoryError> {
        // In this order, a history that another run is just creating is not taken for some other folder.
        let names = self.files.list("")?;
        let Some(marker) = self.files.read(MARKER)? else {
            return match names.into_iter().find(|name| !is_beside_a_history(name)) {
                Some(found) => Err(HistoryError::NotAHistory { place: self.place.clone(), marker: MARKER, found }),
                None => Ok(None),
            };
        };
        lines::check_marker(&marker).map_err(|fault| fault.in_file(&self.place, MARKER))?;
        // Each file may name earlier ones, so one that is written meanwhile must not be read without them.
        let (mut runs, mut acceptances) = (self.list(RUNS)?, self.list(ACCEPTED)?);
        while let listed = (self.list(RUNS)?, self.list(ACCEPTED)?)
            && (&listed.0, &listed.1) != (&runs, &acceptances)
        {
            (runs, acceptances) = listed;
        }
        let entries = self.read_files(&runs, format::read_run)?;
        Ok(Some(History::new(entries, self.read_files(&acceptances, format::read_acceptances)?)))
    }

    /// `entries` are those of one run.
    pub fn add(&self, entries: &[Entry]) -> Result<(), HistoryError> {
        let Some(Entry { run, .. }) = entries.first() else { return Ok(()) };
        self.files.put_if_absent(MARKER, lines::marker().as_bytes())?;
        self.files
            .put_if_absent(&format!("{RUNS}/{}{EXTENSION}", run.id), format::run_text(run, entries).as_bytes())?;
        Ok(())
    }

    /// Makes each of `entries` the new normal of its scenario, all at once.
    pub fn accept(&self, entries: &[&Entry], now: DateTime<Utc>) -> Result<(), HistoryError> {
        let seed = Key::new(now.timestamp_micros() as u64);
        let hash = entries.iter().fold(seed, |key, entry| key.named(&entry.plan.name).named(&entry.run.id));
        let id = format!("{}-{:012x}", now.format("%Y%m%dT%H%M%SZ"), hash.bits() >> 16);
        let text = format::acceptance_text(&id, now, entries);
        self.files.put_if_absent(&format!("{ACCEPTED}/{id}{EXTENSION}"), text.as_bytes())?;
        Ok(())
    }

    /// Refuses a history whose reference of one of these scenarios has lost a file.
    pub fn check_whole<'a>(
        &self,
        history: &History,
        scenarios: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), HistoryError> {
        let lost = scenarios.into_iter().find_map(|name| Some((name, history.scenarios.get(name)?.lost()?)));
        lost.map_or(Ok(()), |(scenario, id)| {
            let (place, file) = (self.place.clone(), format!("{id}{EXTENSION}"));
            Err(HistoryError::Lost { place, file, scenario: scenario.clone() })
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, HistoryError> {
        let names = self.files.list(folder)?.into_iter().filter(|name| !is_beside_a_history(name));
        let mut paths: Vec<_> = names.map(|name| format!("{folder}/{name}")).collect();
        paths.sort();
        Ok(paths)
    }

    fn read_files<T>(
        &self,
        paths: &[String],
        parse: fn(&str, &[u8]) -> Result<Vec<T>, error::Fault>,
    ) -> Result<Vec<T>, HistoryError> {
        /// How many files are fetched at once, and held unparsed.
        const BATCH: usize = 32;
        let mut items = Vec::new();
        for batch in paths.chunks(BATCH) {
            for (path, contents) in batch.iter().zip(self.files.read_each(batch)?) {
                let name = path.split_once('/').map_or("", |(_, name)| name);
                let parsed = match (name.strip_suffix(EXTENSION), contents) {
                    (Some(id), Some(contents)) => parse(id, &contents),
                    _ => Err(error::Fault::Damaged("is not a file of a history".into())),
                };
                items.extend(parsed.map_err(|fault| fault.in_file(&self.place, path))?);
            }
        }
        Ok(items)
    }
}

/// What git, a file manager or a mounted volume puts in a folder, and a note that says what it is.
fn is_beside_a_history(name: &str) -> bool {
    let name = name.to_lowercase();
    [".", "readme", "license"].iter().any(|start| name.starts_with(start))
        || ["lost+found", "thumbs.db", "desktop.ini"].contains(&name.as_str())
}
