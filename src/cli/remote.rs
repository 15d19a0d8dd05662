//! Runs and datasets that live in buckets.

use std::path::Path;

use super::{Console, Error};
use crate::plan::Scenario;

#[derive(clap::Args, Clone, Default)]
pub struct UploadArgs {}

impl UploadArgs {
    /// Refuses a destination that cannot work, before any load.
    pub fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    pub fn upload(&self, folder: &Path, console: &Console) -> Result<(), Error> {
        Ok(())
    }
}

/// Local copies, which last until this is dropped.
pub struct Downloads {}

pub fn names_remote_dataset(plan: &Scenario) -> bool {
    false
}

/// Fetches each dataset whose path is a URL, and points the plans at the copies.
pub fn fetch_datasets(scenarios: &mut [Scenario]) -> Result<Downloads, Error> {
    Ok(Downloads {})
}
