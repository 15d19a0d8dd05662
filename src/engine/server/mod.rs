//! A target made ready for load: its client, its codec and its models.

pub mod exposition;
mod identity;
pub mod launch;
mod readiness;
pub mod scraper;

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Request};
use url::Url;

use self::readiness::{Checks, NotReady};
use super::transport::client::{self, ClientSettings};
use super::transport::connections::Connections;
use crate::backend::{Codec, Reader, Redactor};
use crate::plan::{Address, Target};
use crate::workload::Prompt;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Server {
    pub target: Target,
    pub connections: Connections,
    /// For the requests before the load. It keeps no connection, so none that it used can be closing under the load.
    client: Client,
    pub codec: Codec,
    pub headers: HeaderMap,
    pub redactor: Redactor,
    pub url: Address,
    /// Once ready, its name, version, model and main settings, as far as it tells them.
    pub identity: IndexMap<String, String>,
    /// In the order of the target's models; once ready, at least one.
    routes: Vec<Route>,
}

struct Route {
    model: Option<String>,
    /// The name for records. One that the server gave has passed the filter.
    recorded_model: Option<Arc<str>>,
    endpoint: Url,
}

/// Finds what is wrong with a target's own settings, without touching the network.
pub fn check_target(target: &Target) -> Result<(), String> {
    let placeholder = || Url::parse("http://localhost").ok().map(Address::new);
    Server::new(&Target { url: target.url.clone().or_else(placeholder), ..target.clone() }).map(drop)
}

impl Server {
    pub fn new(target: &Target) -> Result<Self, String> {
        let url = target.url.clone().ok_or_else(|| format!("target `{}` has no `url`", target.name))?;
        let codec = Codec::for_sending(target)?;
        let mut headers = HeaderMap::new();
        for (name, value) in codec.headers() {
            let header = HeaderName::try_from(&name).map_err(|_| format!("`{name}` cannot be a header's name"))?;
            let value = HeaderValue::try_from(value.expose())
                .map_err(|_| format!("the value for header `{name}` holds a line break or a control character"))?;
            headers.insert(header, value);
        }
        let settings = ClientSettings::new(&target.transport, url.expose())?;
        Ok(Self {
            target: target.clone(),
            client: settings.unpooled()?,
            connections: Connections::new(settings)?,
            redactor: codec.redactor().clone(),
            codec,
            headers,
            url,
            identity: IndexMap::new(),
            routes: Vec::new(),
        })
    }

    /// Waits up to `ready_timeout`, or until `has_died` gives a reason to stop waiting.
    pub async fn ready(mut self, mut has_died: impl FnMut() -> Option<String>) -> Result<Self, String> {
        let began = Instant::now();
        while let Err(not_ready) = self.checks().model_can_answer().await {
            if let Some(exit_report) = has_died() {
                return Err(exit_report);
            }
            if began.elapsed() >= self.target.ready_timeout {
                let NotReady::Surely(reason) = not_ready else { break };
                let waited = match self.target.ready_timeout {
                    Duration::ZERO => "; set `ready_timeout` to wait for it".into(),
                    timeout => format!(", after waiting {timeout:?}"),
                };
                return Err(format!(
                    "the server at {} is not ready: {}{waited}",
                    self.url,
                    self.redactor.redact(&reason)
                ));
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
        self.connections.read_limits(self.url.expose()).await;
        let models = self.models().await.map_err(|reason| self.redactor.redact(&reason))?;
        let route = |model: Option<String>| Route {
            endpoint: self.codec.endpoint(model.as_deref()),
            recorded_model: model.as_deref().map(|name| match self.target.models.contains_key(name) {
                true => name.into(),
                false => self.redactor.redact(name).into(),
            }),
            model,
        };
        if self.target.simulator.is_none() {
            self.identity = identity::read(&self.checks(), models[0].as_deref()).await;
        }
        self.routes = models.into_iter().map(route).collect();
        Ok(self)
    }

    /// Fails if a server already holds the port, since the load would go to it and not to the launched one.
    pub async fn expect_absent(&self) -> Result<(), String> {
        match self.checks().get(self.codec.health_url()).await {
            Ok(_) => Err(format!("a server already answers at {}; stop it, or leave out `launch`", self.url)),
            Err(_) => Ok(()),
        }
    }

    pub fn model(&self, index: Option<usize>) -> Option<Arc<str>> {
        self.route(index).recorded_model.clone()
    }

    pub fn prepare(&self, prompt: &Prompt, model: Option<usize>, keep_text: bool) -> Result<(Request, Reader), String> {
        let route = self.route(model);
        let (body, reader) = self.codec.request(prompt, route.model.as_deref(), keep_text)?;
        let request = self.client.post(route.endpoint.clone()).headers(self.headers.clone()).body(body).build();
        Ok((request.map_err(|error| client::causes(&error))?, reader))
    }

    fn route(&self, model: Option<usize>) -> &Route {
        &self.routes[model.unwrap_or(0)]
    }

    pub fn health_request(&self) -> Option<Request> {
        self.client.get(self.codec.health_url()).headers(self.headers.clone()).build().ok()
    }

    fn checks(&self) -> Checks<'_> {
        Checks { target: &self.target, codec: &self.codec, client: &self.client, headers: &self.headers }
    }

    async fn models(&self) -> Result<Vec<Option<String>>, String> {
        if !self.target.models.is_empty() {
            return Ok(self.target.models.keys().cloned().map(Some).collect());
        }
        let reason = match self.checks().listed_models().await.map(|list| list.names) {
            Ok(listed) if listed.len() == 1 => return Ok(listed.into_iter().map(Some).collect()),
            _ if !self.codec.needs_model() => return Ok(vec![None]),
            Ok(listed) if listed.is_empty() => "lists none".into(),
            Ok(listed) => format!("lists {}, such as `{}`", listed.len(), listed[..listed.len().min(5)].join("`, `")),
            Err(reason) => format!("gave no list ({reason})"),
        };
        Err(format!("no `model` is set, and the server at {} {reason}; set `model` or pass `--model`", self.url))
    }
}
