//! Opens the saved run that an argument names.

use std::io;
use std::path::Path;

use super::Error;
use crate::store::SavedRun;

pub fn open(location: &Path) -> Result<SavedRun, Error> {
    try_open(location).map_err(|error| Error::bad_input(error.to_string()))
}

/// The error is `NotFound` only when there is no run at all.
pub fn try_open(location: &Path) -> io::Result<SavedRun> {
    SavedRun::open(location)
}
