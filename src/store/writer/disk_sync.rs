//! Syncs a run's files to the disk each second, so that a power cut loses little. It has a thread of its own, because
//! a sync can take long enough to delay the recording.

use std::fs::File;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(1);

/// The thread ends when this is dropped.
pub struct DiskSync {
    _alive: Sender<()>,
}

impl DiskSync {
    pub fn start(files: Vec<File>) -> io::Result<Self> {
        let (alive, dropped) = mpsc::channel();
        thread::Builder::new().name("disk-sync".into()).spawn(move || {
            while dropped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The checksums show any data that a failed sync has lost.
                files.iter().for_each(|file| drop(file.sync_data()));
            }
        })?;
        Ok(Self { _alive: alive })
    }
}
