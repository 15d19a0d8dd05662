//! Keeps two processes from writing to one run's folder.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::store::error::Locked;

/// An advisory lock on the folder itself. The system releases it however the process ends.
pub struct FolderLock {
    _folder: Option<File>,
}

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
