//! Runs and datasets that live in buckets.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::console::Console;
use super::exit::Error;
use crate::plan::Scenario;
use crate::store::{Attempts, FolderLock, Location};
use crate::syntax::Diagnostic;

#[derive(clap::Args, Clone, Default)]
pub struct UploadArgs {
    /// Copy the results to this s3://, gs://, az:// or file:// URL
    // Not parsed by clap, whose error would print any credentials in the URL.
    #[arg(long, value_name = "URL", help_heading = "Output")]
    pub upload: Option<String>,
}

impl UploadArgs {
    /// Refuses an unusable destination before any load. A bucket that does not answer gets only a warning, since it
    /// may be back by the end of the run.
    pub fn check(&self, overwrite: bool, console: &Console) -> Result<(), Error> {
        let Some(location) = self.location()? else { return Ok(()) };
        drop(lock_if_local(&location).map_err(|locked| Error::bad_input(locked.to_string()))?);
        let bucket = location.open(Attempts::One).map_err(|error| Error::bad_input(error.to_string()))?;
        match bucket.holds_run() {
            Ok(true) if !overwrite => {
                let refusal = Diagnostic::error(format!("`{location}` already holds a run"));
                return Err(vec![refusal.help("choose another `--upload`, or add `--overwrite`")].into());
            }
            Ok(_) => {}
            Err(error) => console.diagnose(&[Diagnostic::warning(format!("the upload may fail: {error}"))]),
        }
        Ok(())
    }

    pub fn upload(&self, folder: &Path, overwrite: bool, console: &Console) -> Result<(), Error> {
        let Some(location) = self.location()? else { return Ok(()) };
        if location.local().is_some_and(|path| is_same_place(&path, folder)) {
            return Ok(());
        }
        let uploaded =
            lock_if_local(&location).and_then(|_lock| location.open(Attempts::Several)?.upload_run(folder, overwrite));
        uploaded.map_err(|error| {
            Error::broken(format!("the upload failed, and the results remain in `{}`: {error}", folder.display()))
        })?;
        console.note(&format!("uploaded to {location}"));
        Ok(())
    }

    fn location(&self) -> Result<Option<Location>, Error> {
        let parsed = self.upload.as_deref().map(Location::parse).transpose();
        parsed.map_err(|error| Error::bad_input(format!("`--upload`: {error}")))
    }
}

/// A `file://` URL may name a folder that a run is writing.
fn lock_if_local(location: &Location) -> io::Result<Option<FolderLock>> {
    location.local().map(|folder| FolderLock::acquire(&folder)).transpose().map_err(io::Error::other)
}

pub fn is_same_place(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// Local copies of datasets, which are deleted when this is dropped.
#[derive(Default)]
pub struct Downloads {
    copies: HashMap<PathBuf, PathBuf>,
    folders: Vec<TempDir>,
}

pub fn names_remote_dataset(plan: &Scenario) -> bool {
    let is_remote = |path: &mut PathBuf| Location::parse(&path.to_string_lossy()).is_ok();
    plan.datasets.iter().any(|dataset| dataset.source.clone().path_mut().is_some_and(is_remote))
}

/// Fetches each dataset whose path is a URL, and points the plans at the copies.
pub fn fetch_datasets(scenarios: &mut [Scenario]) -> Result<Downloads, Error> {
    let mut downloads = Downloads::default();
    for dataset in scenarios.iter_mut().flat_map(|plan| &mut plan.datasets) {
        let Some(path) = dataset.source.path_mut().filter(|path| Location::is_url(path)) else { continue };
        let fetched = downloads.fetch(path);
        *path = fetched.map_err(|error| vec![Diagnostic::error(error.to_string()).at(dataset.quote.clone())])?;
    }
    Ok(downloads)
}

impl Downloads {
    fn fetch(&mut self, url: &Path) -> io::Result<PathBuf> {
        let location = Location::parse(&url.to_string_lossy())?;
        if let Some(path) = location.local().or_else(|| self.copies.get(url).cloned()) {
            return Ok(path);
        }
        let (parent, name) = location.split();
        if name.is_empty() {
            return Err(io::Error::other(format!("`{location}` is a bucket, and a dataset is a file in one")));
        }
        // The copy keeps the file name, because the extension selects the format.
        let copy = self.folders.push_mut(TempDir::with_prefix("benchrun-")?).path().join(&name);
        parent.open(Attempts::Several)?.download(&name, &copy)?;
        self.copies.insert(url.to_owned(), copy.clone());
        Ok(copy)
    }
}
