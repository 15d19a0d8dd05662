//! Runs and files that are named by URL: `s3://`, `gs://`, `az://` or `file://`.

#[cfg(feature = "buckets")]
mod cloud;
mod folder;
#[cfg(feature = "buckets")]
mod scrub;

use std::fmt;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::{GAPS, INDEX, REQUESTS, RESULTS, RUN_FILES, SCRAPES, naming};

/// A checked URL, with no credentials in it and no slash at its end.
#[derive(Clone, Debug, PartialEq)]
pub struct Location(Url);

/// Whether to try again when a bucket does not answer.
#[derive(Clone, Copy)]
pub enum Effort {
    Once,
    Retry,
}

/// The files under one location. Names are relative to it, and may have folders.
trait Files {
    /// What lies directly in `folder`. It is empty only if the store answered and has nothing there.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    fn download(&self, name: &str, to: &mut dyn io::Write) -> io::Result<()>;
    /// The file appears whole or not at all.
    fn upload(&self, name: &str, from: &Path) -> io::Result<()>;
    /// As `upload`, but of several writers only one succeeds, and the others get `AlreadyExists`.
    fn create(&self, name: &str, contents: &[u8]) -> io::Result<()>;
    fn delete(&self, name: &str) -> io::Result<()>;
}

pub struct Bucket {
    location: Location,
    files: Box<dyn Files>,
}

impl Location {
    pub fn is_url(path: &Path) -> bool {
        let scheme = path.to_str().and_then(|text| text.split_once("://")).map(|(scheme, _)| scheme);
        scheme.is_some_and(|scheme| !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric()))
    }

    /// A URL that may hold a credential is never quoted back.
    pub fn parse(text: &str) -> io::Result<Self> {
        let refuse = |reason: &str| Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        let parsed = Url::parse(text);
        let has_login = parsed.as_ref().map_or(text.contains('@'), |url| url.authority().contains(['@', ':']));
        if has_login || text.contains(['?', '#']) {
            return refuse("a bucket's URL takes no credentials, port, `?` or `#`; settings come from the environment");
        }
        let Some(mut url) = parsed.ok().filter(|url| ["s3", "gs", "az", "file"].contains(&url.scheme())) else {
            return refuse(&format!("`{text}` is not an s3://, gs://, az:// or file:// URL"));
        };
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if url.scheme() == "file" && (url.has_host() || !text.contains("://")) {
            return refuse(&format!("`{text}` has no absolute path; write three slashes, as in `file:///var/runs`"));
        } else if url.scheme() != "file" && !url.host_str().is_some_and(is_name) {
            return refuse(&format!("`{text}` names no bucket; write it as in `{}://bucket/runs`", url.scheme()));
        }
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }

    #[cfg(feature = "kube")]
    pub fn join(&self, name: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{name}", self.0.path().trim_end_matches('/')));
        Self(url)
    }

    /// The folder that holds it, and its name there.
    pub fn split(&self) -> (Self, String) {
        let (folder, name) = self.0.path().rsplit_once('/').unwrap_or_default();
        let mut url = self.0.clone();
        url.set_path(folder);
        // The name is used for a local copy, so it must not lead anywhere else.
        (Self(url), percent_decode_str(name).decode_utf8_lossy().replace('/', "%2F"))
    }

    /// The path of a `file://` URL.
    pub fn local(&self) -> Option<PathBuf> {
        self.0.to_file_path().ok().filter(|_| self.0.scheme() == "file")
    }

    /// Checks the settings, and sends nothing.
    pub fn open(&self, effort: Effort) -> io::Result<Bucket> {
        let files = match self.local() {
            Some(path) => Box::new(folder::Folder(path)),
            None => self.open_cloud(effort)?,
        };
        Ok(Bucket { location: self.clone(), files })
    }

    #[cfg(feature = "buckets")]
    fn open_cloud(&self, effort: Effort) -> io::Result<Box<dyn Files>> {
        Ok(Box::new(cloud::Cloud::open(self, effort)?))
    }

    #[cfg(not(feature = "buckets"))]
    fn open_cloud(&self, _: Effort) -> io::Result<Box<dyn Files>> {
        let remedy = "build it with `cargo install --locked --path . --features buckets`";
        Err(io::Error::new(io::ErrorKind::Unsupported, format!("this benchrun cannot reach `{self}`; {remedy}")))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Bucket {
    pub fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.files.list(folder)
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.files.download(name, &mut contents).map(|()| contents)
    }

    pub fn download(&self, name: &str, to: &Path) -> io::Result<()> {
        self.files.download(name, &mut fs::File::create(to).map_err(naming(to))?)
    }

    /// Writes a file unless there is one, and gives what the file then holds. A request that was retried may have
    /// lost to its own first try, so only the contents can tell who won.
    pub fn put_if_absent(&self, name: &str, contents: &[u8]) -> io::Result<Vec<u8>> {
        match self.files.create(name, contents) {
            Ok(()) => Ok(contents.to_vec()),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.read(name),
            Err(error) => Err(error),
        }
    }

    /// `AlreadyExists` if any part of a run is here.
    pub fn check_vacant(&self) -> io::Result<()> {
        let is_taken = self.list("")?.iter().any(|name| RUN_FILES.contains(&name.as_str()));
        if is_taken { Err(self.taken()) } else { Ok(()) }
    }

    /// `results.json` is the first to go and the last to arrive, so a run that has it is whole.
    pub fn upload_run(&self, folder: &Path, overwrite: bool) -> io::Result<()> {
        let others = || RUN_FILES.into_iter().filter(|name| *name != RESULTS);
        if overwrite {
            let present = self.list("")?;
            let mut old = [RESULTS].into_iter().chain(others()).filter(|name| present.iter().any(|it| it == name));
            old.try_for_each(|name| self.files.delete(name))?;
        } else {
            self.check_vacant()?;
        }
        // Of two runs that found the place empty, only one goes on.
        let index = fs::read(folder.join(INDEX)).map_err(naming(&folder.join(INDEX)))?;
        if self.put_if_absent(INDEX, &index)? != index {
            return Err(self.taken());
        }
        let rest = others().filter(|name| *name != INDEX && folder.join(name).exists());
        rest.chain([RESULTS]).try_for_each(|name| self.files.upload(name, &folder.join(name)))
    }

    /// Fetches all but the reports. The error is `NotFound` only when the bucket answered and has nothing here.
    pub fn download_run(&self, folder: &Path) -> io::Result<()> {
        let (location, present) = (&self.location, self.list("").map_err(io::Error::other)?);
        if present.is_empty() {
            return Err(io::Error::new(io::ErrorKind::NotFound, format!("no run at `{location}`: nothing is there")));
        }
        if !present.iter().any(|name| name == RESULTS) {
            let reason = format!("`{location}` has no `{RESULTS}`: it is not a run, or its upload did not finish");
            return Err(io::Error::other(reason));
        }
        for name in [RESULTS, INDEX, REQUESTS, GAPS, SCRAPES] {
            self.download(name, &folder.join(name)).map_err(io::Error::other)?;
        }
        if self.read(RESULTS).ok() != Some(fs::read(folder.join(RESULTS)).map_err(io::Error::other)?) {
            return Err(io::Error::other(format!("`{location}` was replaced while it was being read")));
        }
        Ok(())
    }

    fn taken(&self) -> io::Error {
        io::Error::new(io::ErrorKind::AlreadyExists, format!("`{}` already holds a run", self.location))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_splits_into_a_folder_and_a_name() {
        let (folder, name) = Location::parse("s3://bucket/data/my%20chat.json/").unwrap().split();
        assert_eq!((folder.to_string().as_str(), name.as_str()), ("s3://bucket/data", "my chat.json"));
        assert_eq!(Location::parse("gs://bucket").unwrap().split().1, "");
        assert_eq!(Location::parse("file:///var/my runs").unwrap().local(), Some("/var/my runs".into()));
    }

    #[test]
    fn a_bad_url_is_refused_without_its_credentials() {
        for (text, reason) in [
            ("s3://id:hunter2@bucket/run", "no credentials"),
            ("s3://id:hunter2/x@bucket/run", "no credentials"),
            ("az://box/run?sig=hunter2", "no credentials"),
            ("https://example.test/run", "is not an s3://"),
            ("runs/today", "is not an s3://"),
            ("s3:///run", "names no bucket"),
            ("file://runs/today", "three slashes"),
        ] {
            let message = Location::parse(text).unwrap_err().to_string();
            assert!(message.contains(reason) && !message.contains("hunter2"), "{text}: {message}");
        }
    }

    #[test]
    fn the_first_writer_settles_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let bucket = Location(Url::from_file_path(folder.path()).unwrap()).open(Effort::Once).unwrap();
        assert_eq!(bucket.put_if_absent("start/time", b"first").unwrap(), b"first");
        assert_eq!(bucket.put_if_absent("start/time", b"second").unwrap(), b"first");
        assert_eq!(bucket.list("start").unwrap(), ["time"]);
    }
}
