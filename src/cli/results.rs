//! What `judge`, `compare` and `--baseline` read: a saved run, or another tool's result file.

use std::path::Path;

use super::{Error, saved};
use crate::query::ExternalResult;
use crate::store::{OpenError, SavedRun, external};

pub enum Results {
    Run(SavedRun),
    Foreign(ExternalResult),
}

impl Results {
    pub fn open(location: &Path) -> Result<Self, Error> {
        Self::try_open(location).map_err(|error| Error::bad_input(error.to_string()))
    }

    pub fn try_open(location: &Path) -> Result<Self, OpenError> {
        match external::open(location)? {
            Some(external) => Ok(Self::Foreign(external)),
            None => saved::try_open(location).map(Self::Run),
        }
    }
}
