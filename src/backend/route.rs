//! Finds a backend's endpoints from the URL that the user gave, whichever part of them it already holds.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::protocols::BACKENDS;
use super::spec::Backend;

const MODEL: &str = "{model}";
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Routes {
    url: Url,
    /// The path that the server is mounted under, such as a gateway's prefix.
    root: String,
    /// The path that stands for `/v1`.
    versioned: String,
    endpoint: String,
    /// From the `path` key, for the endpoint alone.
    query: Option<String>,
}

impl Routes {
    pub fn new(backend: &Backend, url: &Url, path: Option<&str>, stream: bool) -> Result<Self, String> {
        let given = url.path().trim_end_matches('/');
        let own = backend.stream_path.filter(|_| stream).unwrap_or(backend.path);
        let (base, endpoint) = match whole_endpoint(backend, given, own) {
            _ if own.is_empty() && path.is_none() => (parent(given), Some(url.path().to_owned())),
            Some((base, endpoint)) => (base, Some(endpoint)),
            None => (without_start_of(given, own), None),
        };
        if path.is_none() && !own.is_empty() {
            refuse_other_api(backend, given)?;
        }
        let (root, versioned) = split_version(base);
        let mut routes = Self { url: url.clone(), root, versioned, endpoint: String::new(), query: None };
        routes.endpoint = match path {
            Some(path) => {
                let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
                routes.query = query.map(str::to_owned);
                overlapped(base, &format!("/{}", path.trim_start_matches('/')))
            }
            None => endpoint.unwrap_or_else(|| routes.locate(own)),
        };
        Ok(routes)
    }

    pub fn path(&self) -> &str {
        &self.endpoint
    }

    pub fn names_model(&self) -> bool {
        self.endpoint.contains(MODEL)
    }

    pub fn endpoint(&self, model: &str) -> Url {
        let mut url = self.at(&self.endpoint.replace(MODEL, &utf8_percent_encode(model, SEGMENT).to_string()));
        if let Some(query) = &self.query {
            url.set_query(Some(&self.url.query().map_or_else(|| query.clone(), |given| format!("{given}&{query}"))));
        }
        url
    }

    pub fn beside(&self, path: &str) -> Url {
        self.at(&self.locate(path))
    }

    fn locate(&self, path: &str) -> String {
        match path.strip_prefix("/v1") {
            Some(rest) => format!("{}{rest}", self.versioned),
            None => format!("{}{path}", self.root),
        }
    }

    fn at(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url.set_fragment(None);
        url
    }
}

/// If `given` ends in one of the backend's endpoints: what comes before that, and the endpoint to use.
fn whole_endpoint<'a>(backend: &Backend, given: &'a str, own: &str) -> Option<(&'a str, String)> {
    if let Some(base) = backend.other_paths.iter().find_map(|other| given.strip_suffix(other)) {
        return Some((base, given.to_owned()));
    }
    if let Some((before, after)) = own.split_once(MODEL) {
        let (base, rest) = given.rsplit_once(before)?;
        let endings = [Some(backend.path), backend.stream_path].into_iter().flatten();
        let model = endings.filter_map(|path| rest.strip_suffix(path.split_once(MODEL)?.1)).next().unwrap_or(rest);
        return Some((base, format!("{base}{before}{model}{after}")));
    }
    let mut paths = [Some(backend.path), backend.stream_path].into_iter().flatten();
    let base = paths.find_map(|path| given.strip_suffix(unversioned(path)))?;
    Some((base, format!("{base}{}", unversioned(own))))
}

/// Posting one API's request to another's endpoint, or to a path below it, could only give a confusing error.
fn refuse_other_api(backend: &Backend, given: &str) -> Result<(), String> {
    let owner = BACKENDS.iter().find(|other| other.path.starts_with("/v1/") && given.ends_with(other.path));
    match owner {
        Some(owner) if owner.path != backend.path => Err(format!(
            "the `url` ends in `{}`, which is the endpoint of backend `{}` and not of `{}`; \
             change the backend, or give the server's base URL",
            owner.path, owner.traits.name, backend.traits.name
        )),
        _ => Ok(()),
    }
}

fn unversioned(path: &str) -> &str {
    path.strip_prefix("/v1").unwrap_or(path)
}

/// `/gateway/api` before `/api/chat` is `/gateway`.
fn without_start_of<'a>(given: &'a str, path: &str) -> &'a str {
    let starts = path.rmatch_indices('/').map(|(at, _)| &path[..at]).filter(|start| !["", "/v1"].contains(start));
    starts.filter_map(|start| given.strip_suffix(start)).next().unwrap_or(given)
}

/// Joins two paths, without repeating the segments that end one and start the other.
fn overlapped(base: &str, path: &str) -> String {
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    let shared = ends.filter(|&at| base.ends_with(&path[..at])).max().unwrap_or(0);
    format!("{base}{}", &path[shared..])
}

/// The server's root, and the base of its versioned API.
fn split_version(base: &str) -> (String, String) {
    let segments: Vec<&str> = base.rsplit('/').collect();
    match segments.as_slice() {
        [last, ..] if is_version(last) => (parent(base).to_owned(), base.to_owned()),
        // Google's `/v1beta/openai` and Azure's `/openai/deployments/NAME` take no further version.
        ["openai", earlier @ ..] if earlier.iter().any(|segment| is_version(segment)) => (base.into(), base.into()),
        [_, "deployments", "openai", ..] => (base.into(), base.into()),
        _ => (base.to_owned(), format!("{base}/v1")),
    }
}

/// `v1`, `v4` or `v1beta1`, but not a prefix such as `v100` or `v2-canary`.
fn is_version(segment: &str) -> bool {
    let [b'v', b'1'..=b'9', rest @ ..] = segment.as_bytes() else { return false };
    rest.is_empty() || rest.starts_with(b"alpha") || rest.starts_with(b"beta")
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}
