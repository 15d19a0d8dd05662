//! What a folder and a cloud bucket both provide.

use std::io;
use std::path::Path;

/// Whether to retry when a bucket does not answer.
#[derive(Clone, Copy)]
pub enum Attempts {
    One,
    Several,
}

/// The files under one location. Names are relative to it, and may contain folders.
pub trait Files: Send + Sync {
    /// The names directly in `folder`. Empty only if the store answered and has nothing there.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    /// `None` only if the store answered and has no such file.
    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>>;
    /// As `read` of each name, in order. A bucket is asked for all of them at once.
    fn read_each(&self, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        names.iter().map(|name| self.read(name)).collect()
    }
    fn download(&self, name: &str, to: &mut dyn io::Write) -> io::Result<()>;
    /// The file appears whole or not at all.
    fn upload(&self, name: &str, from: &Path) -> io::Result<()>;
    /// Writes a file unless it exists, and returns what it then holds. Of several writers, exactly one wins.
    fn put_if_absent(&self, name: &str, contents: &[u8]) -> io::Result<Vec<u8>>;
    fn delete(&self, name: &str) -> io::Result<()>;
}
