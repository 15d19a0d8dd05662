//! A checked `s3://`, `gs://`, `az://` or `file://` URL.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

const SCHEMES: [&str; 4] = ["s3", "gs", "az", "file"];

/// It has no credentials and no trailing slash.
#[derive(Clone, Debug, PartialEq)]
pub struct Location(Url);

impl Location {
    pub fn is_url(path: &Path) -> bool {
        let scheme = path.to_str().and_then(|text| text.split_once("://")).map(|(scheme, _)| scheme);
        scheme.is_some_and(|scheme| !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric()))
    }

    /// The error never quotes a URL that may hold a credential.
    pub fn parse(text: &str) -> io::Result<Self> {
        let refuse = |reason: &str| Err(io::Error::other(reason));
        let parsed = Url::parse(text);
        let has_login = parsed.as_ref().map_or(text.contains('@'), |url| url.authority().contains(['@', ':']));
        if has_login || text.contains(['?', '#']) {
            return refuse("a bucket's URL takes no credentials, port, `?` or `#`; settings come from the environment");
        }
        let Some(mut url) = parsed.ok().filter(|url| SCHEMES.contains(&url.scheme())) else {
            return refuse(&format!("`{text}` is not an s3://, gs://, az:// or file:// URL"));
        };
        let is_bucket_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if url.scheme() == "file" && (url.has_host() || !text.contains("://")) {
            return refuse(&format!("`{text}` has no absolute path; write three slashes, as in `file:///var/runs`"));
        } else if url.scheme() != "file" && !url.host_str().is_some_and(is_bucket_name) {
            return refuse(&format!("`{text}` names no bucket; write it as in `{}://bucket/runs`", url.scheme()));
        }
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }

    #[cfg(feature = "buckets")]
    pub(super) fn url(&self) -> &Url {
        &self.0
    }

    #[cfg(feature = "kube")]
    pub fn join(&self, name: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{name}", self.0.path().trim_end_matches('/')));
        Self(url)
    }

    /// The parent folder and the file name.
    pub fn split(&self) -> (Self, String) {
        let (folder, name) = self.0.path().rsplit_once('/').unwrap_or_default();
        let mut url = self.0.clone();
        url.set_path(folder);
        // A local copy gets this name, so a decoded slash must not turn it into a path.
        (Self(url), percent_decode_str(name).decode_utf8_lossy().replace('/', "%2F"))
    }

    /// The path of a `file://` URL.
    pub fn local(&self) -> Option<PathBuf> {
        self.0.to_file_path().ok().filter(|_| self.0.scheme() == "file")
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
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
}
