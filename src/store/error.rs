//! Why a run's folder could not be opened or created.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// There is nothing at all. Only this lets `--allow-missing-baseline` skip an assertion.
    #[error("no run at `{location}`: {why}")]
    NoRun { location: String, why: &'static str },
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    /// A file of an earlier run is there.
    #[error("`{}` already exists", .0.display())]
    Exists(PathBuf),
    #[error(transparent)]
    Locked(#[from] Locked),
    #[error(transparent)]
    Unwritable(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("`{}` is locked by a run that is still writing it", .0.display())]
pub struct Locked(pub(super) PathBuf);
