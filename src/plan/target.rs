//! The server that a scenario runs against, and how to talk to it.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::assertion::Deployment;
use super::secret::{Address, Secret, launch_secrets};
use super::simulator::Simulator;

/// The name of a target that is given only inline or by flags.
pub const UNNAMED_TARGET: &str = "default";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Target {
    /// Its name in `benchrun.toml`, or `default` for one that stands alone.
    pub name: String,
    /// The wire protocol, by its main name. For `backend = "sim"` this is its `protocol` key.
    pub backend: String,
    /// What the backend generates.
    #[serde(skip)]
    pub task: Task,
    /// `None` only for a simulated target, until its server has started.
    pub url: Option<Address>,
    /// Replaces the backend's endpoint. The values of its query are `***`.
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
    #[serde(flatten)]
    pub deployment: Deployment,
    pub api_key: Option<Secret>,
    pub headers: IndexMap<String, Secret>,
    /// The header that names each request's conversation or session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_header: Option<String>,
    /// Merged into each request; a null removes a field. Its secrets are `***`.
    pub body: Map<String, Value>,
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
    #[serde(skip)]
    pub hidden: HiddenParts,
}

/// A target's name and URL. Inline targets all have the same name, and a simulated one's URL changes.
pub type GuardKey = (String, Option<String>);

/// What `***` stands for in a target's `path`, `body` and `request`. It is never saved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HiddenParts {
    /// The whole `path`, if it has a query, and that query's values.
    pub path: Option<Secret>,
    pub path_values: Vec<Secret>,
    /// Each hidden string of `body`, with the JSON pointer to it.
    pub body: Vec<(String, Secret)>,
    /// The whole `request` template, if it holds variables, and their values.
    pub request: Option<Secret>,
    pub request_variables: Vec<Secret>,
    /// Those of the scenario's tenants, since a server may repeat one tenant's secret to another.
    pub of_tenants: Vec<Secret>,
}

impl Target {
    /// `max_rate` and `max_requests` count over all the scenarios of a run whose targets have the same key.
    pub fn guard_key(&self) -> GuardKey {
        let url = self.url.as_ref().filter(|_| self.simulator.is_none());
        (self.name.clone(), url.map(|url| url.expose().to_string()))
    }

    /// A target with every default and no server yet.
    pub fn new(name: &str, backend: &str) -> Self {
        Self {
            name: name.to_owned(),
            backend: backend.to_owned(),
            task: Task::Text,
            url: None,
            path: None,
            simulator: None,
            models: IndexMap::new(),
            stream: true,
            ignore_eos: None,
            max_rate: None,
            max_requests: None,
            deployment: Deployment::default(),
            api_key: None,
            headers: IndexMap::new(),
            session_header: None,
            body: Map::new(),
            tokenizer: None,
            timeout: Duration::from_secs(600),
            stall_timeout: Duration::from_secs(60),
            ready_timeout: Duration::ZERO,
            metrics_urls: Vec::new(),
            transport: Transport::default(),
            launch: None,
            custom: None,
            hidden: HiddenParts::default(),
        }
    }

    /// `body` as it is sent.
    pub fn expose_body(&self) -> Map<String, Value> {
        let mut body = Value::Object(self.body.clone());
        for (pointer, secret) in &self.hidden.body {
            if let Some(field) = body.pointer_mut(pointer) {
                *field = secret.expose().into();
            }
        }
        body.as_object_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Every secret that the server could repeat. A launched server inherits `environment`.
    ///
    /// The structs are taken apart with no `..`, so a new field does not compile until it is classed here.
    pub fn secrets(&self, environment: &[(String, String)]) -> Vec<Secret> {
        let Self {
            url,
            api_key,
            headers,
            metrics_urls,
            launch,
            hidden: HiddenParts { path_values, body, request_variables, of_tenants, path: _, request: _ },
            // The key in `client_cert` is read by the TLS library and never sent.
            transport: Transport { proxy, client_cert: _, ca_cert: _, insecure: _, http2: _ },
            // The secrets of these three are in `hidden`.
            path: _,
            body: _,
            custom: _,
            // The rest are not secret.
            name: _,
            backend: _,
            task: _,
            simulator: _,
            models: _,
            stream: _,
            ignore_eos: _,
            max_rate: _,
            max_requests: _,
            session_header: _,
            deployment: _,
            tokenizer: _,
            timeout: _,
            stall_timeout: _,
            ready_timeout: _,
        } = self;
        let in_body = body.iter().map(|(_, secret)| secret);
        let values = api_key.iter().chain(headers.values()).chain(path_values).chain(in_body).chain(request_variables);
        let in_urls = url.iter().chain(metrics_urls).chain(proxy).flat_map(Address::secrets).map(Secret::new);
        let in_launch = launch.iter().flat_map(|launch| launch_secrets(launch.command.expose(), environment));
        values.chain(of_tenants).cloned().chain(in_urls).chain(in_launch).collect()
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
    /// A minijinja template for the request's body. The variables in it are `***`.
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

/// What a backend can do. Other modules ask these, and never compare its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackendTraits {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub streams: bool,
    pub task: Task,
    /// Whether a prompt may carry images.
    pub takes_images: bool,
    /// Whether an image may be a URL for the server to fetch.
    pub takes_image_urls: bool,
    /// Whether a request may define tools.
    pub takes_tools: bool,
    /// The settings of a row that it can send: each one's name in OpenAI's chat, and the path to its own field.
    pub settings: &'static [(&'static str, &'static str)],
    /// `None` if a recorded body cannot be sent through it.
    pub recorded_form: Option<RecordedForm>,
    /// Whether it takes OpenAI's sampling fields, such as `temperature`, and an OpenAI key.
    pub takes_openai_fields: bool,
    /// Whether the target's keys describe the protocol. The simulator cannot speak such a one.
    pub is_user_defined: bool,
}

/// How a recorded request is known to be of a backend's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordedForm {
    pub endpoint: &'static str,
    /// The field that every body has.
    pub prompt_field: &'static str,
    /// Fields and roles that show a body to be of another protocol with the same `prompt_field`.
    pub foreign_fields: &'static [&'static str],
    pub foreign_roles: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Text,
    Embedding,
    Rerank,
    Image,
}
