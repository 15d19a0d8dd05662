//! A `file://` location: a folder, which may be on a shared disk.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::files::Files;
use crate::store::files::naming;

const DRAFT_PREFIX: &str = ".draft-";

pub struct Folder(pub PathBuf);

impl Files for Folder {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let path = self.0.join(folder);
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(naming(&path))?,
        };
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !name.as_ref().is_ok_and(|name| name.starts_with(DRAFT_PREFIX))).collect()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.0.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            contents => contents.map(Some).map_err(naming(&path)),
        }
    }

    fn download(&self, name: &str, to: &mut dyn io::Write) -> io::Result<()> {
        let path = self.0.join(name);
        File::open(&path).and_then(|mut file| io::copy(&mut file, to)).map(drop).map_err(naming(&path))
    }

    fn upload(&self, name: &str, from: &Path) -> io::Result<()> {
        let path = self.0.join(name);
        let draft = draft(&path, File::open(from).map_err(naming(from))?)?;
        draft.persist(&path).map(drop).map_err(|failure| naming(&path)(failure.error))
    }

    fn put_if_absent(&self, name: &str, contents: &[u8]) -> io::Result<Vec<u8>> {
        let path = self.0.join(name);
        let stored = match draft(&path, contents)?.persist_noclobber(&path) {
            Ok(_) => Ok(contents.to_vec()),
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => fs::read(&path),
            Err(failure) => Err(failure.error),
        };
        stored.map_err(naming(&path))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        fs::remove_file(&path).map_err(naming(&path))
    }
}

/// Writes a temporary file beside `path`, ready to be renamed to it.
fn draft(path: &Path, mut contents: impl Read) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let written = fs::create_dir_all(folder).and_then(|()| {
        // `tempfile_in` would make the file private, and results are meant to be shared.
        let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, |path| File::create_new(path))?;
        io::copy(&mut contents, &mut draft).map(|_| draft)
    });
    written.map_err(|error| io::Error::other(naming(path)(error)))
}
