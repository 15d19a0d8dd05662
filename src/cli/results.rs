//! What `judge`, `compare` and `--baseline` read: a saved run, or another tool's result file.

use std::io;
use std::path::Path;

use super::{Error, saved};
use crate::query::ExternalResult;
use crate::store::{SavedRun, external};

pub enum Results {
    Run(SavedRun),
    Foreign(ExternalResult),
}

impl Results {
    pub fn open(location: &Path) -> Result<Self, Error> {
        Self::try_open(location).map_err(|error| Error::bad_input(error.to_string()))
    }

    /// The error is `NotFound` only when there is nothing at all.
    pub fn try_open(location: &Path) -> io::Result<Self> {
        match external::open(location)? {
            Some(external) => Ok(Self::Foreign(external)),
            None => saved::try_open(location).map(Self::Run),
        }
    }
}
