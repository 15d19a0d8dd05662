//! Keeps two processes from writing to one run's folder.

use std::fmt;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

/// An advisory lock on the folder itself. The system releases it however the process ends.
pub struct FolderLock {
    _folder: Option<File>,
}

/// Another process holds the lock on this folder.
#[derive(Debug)]
pub struct Locked(PathBuf);

impl FolderLock {
    /// A folder that does not exist, or whose file system has no locks, is used without one.
    pub fn acquire(folder: &Path) -> Result<Self, Locked> {
        let opened = File::open(folder).ok();
        match opened.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => Err(Locked(folder.to_owned())),
            _ => Ok(Self { _folder: opened }),
        }
    }
}

impl fmt::Display for Locked {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let folder = self.0.display();
        write!(formatter, "`{folder}` is locked by a run that is still writing it, which `--overwrite` cannot replace")
    }
}

impl std::error::Error for Locked {}
