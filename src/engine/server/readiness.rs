//! Asks a server whether its model can answer, without sending it a prompt.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Response, StatusCode};
use url::Url;

use crate::backend::{Codec, ModelList};
use crate::engine::transport::client;
use crate::plan::Target;

const TIMEOUT: Duration = Duration::from_secs(5);

pub enum NotReady {
    Surely(String),
    /// Worth waiting for, but some gateways always answer like this. The load starts when the wait is over.
    Probably,
}

pub struct Checks<'a> {
    pub target: &'a Target,
    pub codec: &'a Codec,
    pub client: &'a Client,
    pub headers: &'a HeaderMap,
}

impl Checks<'_> {
    pub async fn model_can_answer(&self) -> Result<(), NotReady> {
        if self.each_model_says_ready().await.map_err(NotReady::Surely)? {
            return Ok(());
        }
        self.health(self.codec.health_url(), "it").await.map_err(NotReady::Surely)?;
        let is_waiting = !self.target.ready_timeout.is_zero();
        if is_waiting && self.seems_to_be_loading().await { Err(NotReady::Probably) } else { Ok(()) }
    }

    pub async fn listed_models(&self) -> Result<ModelList, String> {
        let response = self.get(self.codec.models_url().ok_or("its protocol has none")?).await?;
        if !response.status().is_success() {
            return Err(format!("it answers {}", response.status()));
        }
        Ok(ModelList::parse(&client::small_body(response).await?).ok_or("its reply is something else")?)
    }

    pub async fn get(&self, url: Url) -> Result<Response, String> {
        let request = self.client.get(url).headers(self.headers.clone()).timeout(TIMEOUT);
        request.send().await.map_err(|error| client::causes(&error))
    }

    /// False if the protocol has no such route, or a gateway hides it.
    async fn each_model_says_ready(&self) -> Result<bool, String> {
        let named = self.target.models.keys().map(|name| Some(name.as_str()));
        for model in named.chain(self.target.models.is_empty().then_some(None)) {
            let Some(url) = self.codec.model_health_url(model) else { return Ok(false) };
            if !self.health(url, "the model's readiness route").await?.is_success() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Most statuses count as ready, since gateways often hide or guard the health route.
    async fn health(&self, url: Url, subject: &str) -> Result<StatusCode, String> {
        let status = self.get(url).await?.status();
        if self.codec.means_not_ready(status.as_u16()) {
            Err(format!("{subject} answers {status}"))
        } else {
            Ok(status)
        }
    }

    /// Dynamo lists no model until a worker registers. SGLang lists its model while `/health` still says that it warms up.
    async fn seems_to_be_loading(&self) -> bool {
        let list = self.listed_models().await.ok();
        if list.as_ref().is_some_and(|list| list.names.is_empty()) {
            return true;
        }
        // LiteLLM's `/health` sends a paid request to every model.
        let Some(url) = self.codec.warm_up_url().filter(|_| !list.is_some_and(|list| list.is_of_a_gateway)) else {
            return false;
        };
        self.get(url).await.is_ok_and(|response| response.status() == StatusCode::SERVICE_UNAVAILABLE)
    }
}
