//! Opens the saved run that an argument names: a folder, its `results.json`, or a bucket's URL of either.

use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::exit::Error;
use crate::store::{Attempts, Location, OpenError, RESULTS, SavedRun};

/// A run's records are read from disk as they are needed, so a downloaded run must last as long as the command.
static COPIES: Mutex<Vec<TempDir>> = Mutex::new(Vec::new());

pub fn open(location: &Path) -> Result<SavedRun, Error> {
    try_open(location).map_err(|error| Error::bad_input(error.to_string()))
}

pub fn try_open(location: &Path) -> Result<SavedRun, OpenError> {
    if !Location::is_url(location) {
        return SavedRun::open(location);
    }
    let location = Location::parse(&location.to_string_lossy())?;
    match (location.local(), location.split()) {
        (Some(path), _) => SavedRun::open(&path),
        (None, (folder, name)) if name == RESULTS => fetch(&folder),
        (None, _) => fetch(&location),
    }
}

/// Removes the runs that were fetched. None of them may be read after this.
pub fn discard_copies() {
    COPIES.lock().unwrap_or_else(PoisonError::into_inner).clear();
}

fn fetch(location: &Location) -> Result<SavedRun, OpenError> {
    let bucket = location.open(Attempts::Several)?;
    let copy = TempDir::with_prefix("benchrun-")?;
    bucket.download_run(copy.path())?;
    let run = SavedRun::open(copy.path()).map_err(|error| {
        io::Error::other(error.to_string().replace(&*copy.path().to_string_lossy(), &location.to_string()))
    })?;
    COPIES.lock().unwrap_or_else(PoisonError::into_inner).push(copy);
    Ok(run)
}
