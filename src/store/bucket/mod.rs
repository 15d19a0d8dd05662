//! Runs and files that are named by URL: `s3://`, `gs://`, `az://` or `file://`.

#[cfg(feature = "buckets")]
mod cloud;
#[cfg(feature = "buckets")]
mod connect;
mod files;
mod folder;
#[cfg(feature = "buckets")]
mod google;
mod location;
#[cfg(feature = "buckets")]
mod retry;
#[cfg(feature = "buckets")]
mod scrub;

use std::fs;
use std::io;
use std::path::Path;

pub use files::{Attempts, Files};
pub use location::Location;

use super::error::OpenError;
use super::files::{GAPS, INDEX, REQUESTS, RESULTS, RUN_FILES, SCRAPES, naming};

pub struct Bucket {
    location: Location,
    files: Box<dyn Files>,
}

/// The files in a folder, or under a URL. It checks the settings, and sends nothing.
pub fn files_at(place: &Path, attempts: Attempts) -> io::Result<Box<dyn Files>> {
    match Location::is_url(place) {
        true => Ok(Location::parse(&place.to_string_lossy())?.open(attempts)?.files),
        false => Ok(Box::new(folder::Folder(place.to_owned()))),
    }
}

impl Location {
    /// Checks the settings, and sends nothing.
    pub fn open(&self, attempts: Attempts) -> io::Result<Bucket> {
        let files = match self.local() {
            Some(path) => Box::new(folder::Folder(path)),
            None => self.open_cloud(attempts)?,
        };
        Ok(Bucket { location: self.clone(), files })
    }

    #[cfg(feature = "buckets")]
    fn open_cloud(&self, attempts: Attempts) -> io::Result<Box<dyn Files>> {
        Ok(Box::new(cloud::Cloud::open(self, attempts)?))
    }

    #[cfg(not(feature = "buckets"))]
    fn open_cloud(&self, _: Attempts) -> io::Result<Box<dyn Files>> {
        let remedy = "build it with `cargo install --locked --path . --features buckets`";
        Err(io::Error::other(format!("this benchrun cannot reach `{self}`; {remedy}")))
    }
}

impl Bucket {
    /// The names directly in `folder`. Empty only if the store answered and has nothing there.
    pub fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.files.list(folder)
    }

    /// `None` only if the store answered and has no such file.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.files.read(name)
    }

    pub fn download(&self, name: &str, to: &Path) -> io::Result<()> {
        self.files.download(name, &mut fs::File::create(to).map_err(naming(to))?)
    }

    /// Writes a file unless it exists, and returns what it then holds. A retried request may find the file that its
    /// own first attempt wrote, so only the contents tell who won.
    pub fn put_if_absent(&self, name: &str, contents: &[u8]) -> io::Result<Vec<u8>> {
        self.files.put_if_absent(name, contents)
    }

    /// Whether any file of a run is here.
    pub fn holds_run(&self) -> io::Result<bool> {
        Ok(self.list("")?.iter().any(|name| RUN_FILES.contains(&name.as_str())))
    }

    /// `results.json` is deleted first and uploaded last, so a run that has it is complete.
    pub fn upload_run(&self, folder: &Path, overwrite: bool) -> io::Result<()> {
        if overwrite {
            let present = self.list("")?;
            let mut old = RUN_FILES.into_iter().filter(|name| present.iter().any(|it| it == name));
            old.try_for_each(|name| self.files.delete(name))?;
        } else if self.holds_run()? {
            return Err(self.taken());
        }
        // If two runs both found the location empty, only one wins this write.
        let index = fs::read(folder.join(INDEX)).map_err(naming(&folder.join(INDEX)))?;
        if self.put_if_absent(INDEX, &index)? != index {
            return Err(self.taken());
        }
        let rest = RUN_FILES.into_iter().filter(|name| ![INDEX, RESULTS].contains(name) && folder.join(name).exists());
        rest.chain([RESULTS]).try_for_each(|name| self.files.upload(name, &folder.join(name)))
    }

    /// Fetches all but the reports.
    pub fn download_run(&self, folder: &Path) -> Result<(), OpenError> {
        let (location, present) = (&self.location, self.list("")?);
        if present.is_empty() {
            return Err(OpenError::NoRun { location: location.to_string(), why: "nothing is there" });
        }
        if !present.iter().any(|name| name == RESULTS) {
            let reason = format!("`{location}` has no `{RESULTS}`: it is not a run, or its upload did not finish");
            return Err(io::Error::other(reason).into());
        }
        for name in [RESULTS, INDEX, REQUESTS, GAPS, SCRAPES] {
            self.download(name, &folder.join(name))?;
        }
        if self.read(RESULTS).ok().flatten() != Some(fs::read(folder.join(RESULTS))?) {
            return Err(io::Error::other(format!("`{location}` was replaced while it was being read")).into());
        }
        Ok(())
    }

    fn taken(&self) -> io::Error {
        io::Error::other(format!("`{}` already holds a run", self.location))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_conditional_write_wins() {
        let folder = tempfile::tempdir().unwrap();
        let location = Location::parse(&format!("file://{}", folder.path().display())).unwrap();
        let bucket = location.open(Attempts::One).unwrap();
        assert_eq!(bucket.read("start/time").unwrap(), None);
        assert_eq!(bucket.put_if_absent("start/time", b"first").unwrap(), b"first");
        assert_eq!(bucket.put_if_absent("start/time", b"second").unwrap(), b"first");
        assert_eq!(bucket.list("start").unwrap(), ["time"]);
    }
}
