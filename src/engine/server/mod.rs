//! A target made ready for load: its client, its codec and its models.

pub mod exposition;
pub mod launch;
pub mod scraper;

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{CONNECTION, HeaderMap, HeaderName, HeaderValue, SERVER};
use reqwest::{Client, Request, Response};
use url::Url;

use super::transport::client;
use crate::backend::{Codec, Reader, Redactor};
use crate::plan::{Address, Target};
use crate::workload::Prompt;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Server {
    pub target: Target,
    pub client: Client,
    pub codec: Codec,
    pub headers: HeaderMap,
    pub redactor: Redactor,
    pub url: Address,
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
        let client = client::build(&target.transport, url.expose())?;
        Ok(Self {
            target: target.clone(),
            client,
            redactor: codec.redactor().clone(),
            codec,
            headers,
            url,
            routes: Vec::new(),
        })
    }

    /// Waits up to `ready_timeout`, or until `has_died` gives a reason to stop waiting. It generates nothing.
    pub async fn ready(mut self, mut has_died: impl FnMut() -> Option<String>) -> Result<Self, String> {
        let began = Instant::now();
        let answer = loop {
            let reason = match self.check().await {
                Ok(answer) => break answer,
                Err(reason) => self.redactor.redact(&reason),
            };
            if let Some(exit_report) = has_died() {
                return Err(exit_report);
            }
            if began.elapsed() >= self.target.ready_timeout {
                let waited = match self.target.ready_timeout {
                    Duration::ZERO => "; set `ready_timeout` to wait for it".into(),
                    timeout => format!(", after waiting {timeout:?}"),
                };
                return Err(format!("the server at {} is not ready: {reason}{waited}", self.url));
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        };
        if self.closes_kept_connections(&answer) {
            self.headers.entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        drop(answer);
        let models = self.models().await.map_err(|reason| self.redactor.redact(&reason))?;
        let route = |model: Option<String>| Route {
            endpoint: self.codec.endpoint(model.as_deref()),
            recorded_model: model.as_deref().map(|name| match self.target.models.contains_key(name) {
                true => name.into(),
                false => self.redactor.redact(name).into(),
            }),
            model,
        };
        self.routes = models.into_iter().map(route).collect();
        Ok(self)
    }

    /// Fails if a server already holds the port, since the load would go to it and not to the launched one.
    pub async fn expect_absent(&self) -> Result<(), String> {
        match self.get(self.codec.health_url()).await {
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

    /// Any status but 502 to 504 counts as ready, since gateways often hide or guard the health route.
    async fn check(&self) -> Result<Response, String> {
        let response = self.get(self.codec.health_url()).await?;
        match response.status() {
            status if (502..=504).contains(&status.as_u16()) => Err(format!("it answers {status}")),
            _ => Ok(response),
        }
    }

    /// llama.cpp promises to keep a connection and closes it after each stream. The next request could go out before
    /// the close arrives, and would then fail.
    fn closes_kept_connections(&self, answer: &Response) -> bool {
        let is_llama = answer.headers().get(SERVER).is_some_and(|name| name.as_bytes().starts_with(b"llama.cpp"));
        is_llama && self.target.stream && !self.target.transport.http2
    }

    async fn models(&self) -> Result<Vec<Option<String>>, String> {
        if !self.target.models.is_empty() {
            return Ok(self.target.models.keys().cloned().map(Some).collect());
        }
        let reason = match self.listed_models().await {
            Ok(listed) if listed.len() == 1 => return Ok(listed.into_iter().map(Some).collect()),
            _ if !self.codec.needs_model() => return Ok(vec![None]),
            Ok(listed) if listed.is_empty() => "lists none".into(),
            Ok(listed) => format!("lists {}, such as `{}`", listed.len(), listed[..listed.len().min(5)].join("`, `")),
            Err(reason) => format!("gave no list ({reason})"),
        };
        Err(format!("no `model` is set, and the server at {} {reason}; set `model` or pass `--model`", self.url))
    }

    async fn listed_models(&self) -> Result<Vec<String>, String> {
        let response = self.get(self.codec.models_url().ok_or("its protocol has none")?).await?;
        if !response.status().is_success() {
            return Err(format!("it answers {}", response.status()));
        }
        Ok(self.codec.parse_models(&client::small_body(response).await?).ok_or("its reply is something else")?)
    }

    async fn get(&self, url: Url) -> Result<Response, String> {
        let request = self.client.get(url).headers(self.headers.clone()).timeout(CHECK_TIMEOUT);
        request.send().await.map_err(|error| client::causes(&error))
    }
}
