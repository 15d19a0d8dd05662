//! The server that a scenario runs against, and how to talk to it.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Address, Secret, Simulator};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Target {
    /// Its name in `benchrun.toml`, or `default` for one that stands alone.
    pub name: String,
    /// The wire protocol, by its main name. For `backend = "sim"` this is its `protocol` key.
    pub backend: String,
    /// `None` only for a simulated target, until its server has started.
    pub url: Option<Address>,
    /// Replaces the backend's endpoint.
    pub path: Option<String>,
    pub simulator: Option<Simulator>,
    /// Names with positive weights. Empty means the one model that the server lists.
    pub models: IndexMap<String, f64>,
    /// Never true for a backend that cannot stream.
    pub stream: bool,
    /// `None` leaves it to the backend.
    pub ignore_eos: Option<bool>,
    pub max_rate: Option<f64>,
    pub max_requests: Option<u64>,
    pub api_key: Option<Secret>,
    pub headers: IndexMap<String, Secret>,
    /// Merged into each request; a null removes a field.
    pub body: serde_json::Map<String, serde_json::Value>,
    /// A hub name, or a path that is already joined to the folder of the file that named it.
    pub tokenizer: Option<String>,
    pub timeout: Duration,
    pub stall_timeout: Duration,
    pub ready_timeout: Duration,
    /// One for each replica. Empty means `/metrics` beside the API.
    #[serde(rename = "metrics_url")]
    pub metrics_urls: Vec<Address>,
    pub transport: Transport,
    pub launch: Option<Launch>,
    /// Present exactly when the backend is `custom`.
    pub custom: Option<Custom>,
}

impl Target {
    /// A target with every default and no server yet.
    pub fn new(name: &str, backend: &str) -> Self {
        Self {
            name: name.to_owned(),
            backend: backend.to_owned(),
            url: None,
            path: None,
            simulator: None,
            models: IndexMap::new(),
            stream: true,
            ignore_eos: None,
            max_rate: None,
            max_requests: None,
            api_key: None,
            headers: IndexMap::new(),
            body: serde_json::Map::new(),
            tokenizer: None,
            timeout: Duration::from_secs(600),
            stall_timeout: Duration::from_secs(60),
            ready_timeout: Duration::ZERO,
            metrics_urls: Vec::new(),
            transport: Transport::default(),
            launch: None,
            custom: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Transport {
    pub ca_cert: Option<PathBuf>,
    /// A PEM file with the certificate and its key.
    pub client_cert: Option<PathBuf>,
    pub insecure: bool,
    pub proxy: Option<Address>,
    pub http2: bool,
}

/// A server to start, wait for and stop.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Launch {
    /// A shell command. It may hold a key.
    pub command: Secret,
    /// Where it runs: beside `benchrun.toml`, or the current folder for `--launch`.
    pub folder: PathBuf,
}

/// A protocol that the user describes. The pointers are JSON pointers into each event.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Custom {
    /// A minijinja template for the request's body.
    pub request: String,
    pub framing: Framing,
    pub text_pointer: String,
    pub input_tokens_pointer: Option<String>,
    pub output_tokens_pointer: Option<String>,
    pub error_pointer: Option<String>,
    /// A value that is neither null, false nor empty here marks the proper end of a stream.
    pub done_pointer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    Sse,
    Ndjson,
    Json,
}

/// What the compiler must know of a backend. `backend` owns the list and `cli` hands it over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackendTraits {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub streams: bool,
    pub task: Task,
    /// Whether a prompt may carry images.
    pub sees_images: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Text,
    Embedding,
    Rerank,
    Image,
}
