//! Wire protocols, with no I/O: a backend builds a request and decodes bytes into output.

mod body;
mod error_body;
mod event_template;
mod framing;
mod hosted;
mod json;
mod pointer;
mod protocols;
mod reader;
mod redact;
mod reply_state;
mod route;
mod spec;
mod template;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Deserialize;
use url::Url;

use self::protocols::BACKENDS;
use self::protocols::custom::CustomProtocol;
pub use self::reader::Reader;
pub use self::redact::Redactor;
use self::route::Routes;
use self::spec::{Backend, Key, RequestContext};
use crate::plan::{BackendTraits, Secret, Target};
use crate::workload::Prompt;
use reply_state::{Echo, ReplyState};
pub use reply_state::{Output, Reply};

pub fn catalog() -> Vec<BackendTraits> {
    BACKENDS.iter().map(|backend| backend.traits).collect()
}

/// A backend set up for one target, whose `url` must be known. It is shared between threads.
pub struct Codec {
    backend: Backend,
    target: Target,
    routes: Routes,
    ignore_eos: bool,
    described: Option<Arc<CustomProtocol>>,
    redactor: Redactor,
}

impl Codec {
    /// Fails on what only a backend can check, such as a `custom` template that does not compile.
    pub fn new(target: &Target) -> Result<Self, String> {
        let mut backend = protocols::named(&target.backend)?;
        let url = target.url.as_ref().ok_or_else(|| format!("target `{}` has no `url`", target.name))?.expose();
        let described = target.custom.as_ref().map(CustomProtocol::new).transpose()?.map(Arc::new);
        if let Some(described) = &described {
            described.complete(&mut backend);
        }
        if target.simulator.is_some() && backend.default_model.is_empty() {
            backend.default_model = "sim";
        }
        let target = Target { stream: target.stream && backend.traits.streams, ..target.clone() };
        let codec = Self {
            routes: Routes::new(&backend, url, target.path.as_deref(), target.stream)?,
            ignore_eos: target.ignore_eos.unwrap_or_else(|| !hosted::refuses_unknown_fields(url)),
            redactor: Redactor::new(&target),
            backend,
            target,
            described,
        };
        codec.request(&spec::sample_prompt(), Some("model"), false)?;
        Ok(codec)
    }

    /// For every request to the target: content type, the key in the backend's form, then the user's headers.
    pub fn headers(&self) -> Vec<(String, Secret)> {
        let key = self.target.api_key.as_ref().map(|key| match self.backend.key {
            Key::Bearer => ("authorization", Secret::new(format!("Bearer {}", key.expose()))),
            Key::Header(name) => (name, key.clone()),
        });
        let fixed = [("content-type", "application/json")].iter().chain(self.backend.headers);
        let ours = fixed.map(|&(name, value)| (name, Secret::new(value))).chain(key);
        let theirs = &self.target.headers;
        ours.filter(|(name, _)| !theirs.keys().any(|given| given.eq_ignore_ascii_case(name)))
            .map(|(name, value)| (name.to_owned(), value))
            .chain(theirs.clone())
            .collect()
    }

    /// Where requests for `model` are posted. It keeps the credentials and query of the target's URL.
    pub fn endpoint(&self, model: Option<&str>) -> Url {
        self.routes.endpoint(model.unwrap_or(self.backend.default_model))
    }

    /// A GET that generates nothing and tells whether the server is ready.
    pub fn health_url(&self) -> Url {
        self.routes.beside(self.backend.health)
    }

    /// `/metrics` beside the API.
    pub fn metrics_url(&self) -> Url {
        self.routes.beside("/metrics")
    }

    /// A GET that lists the server's models, if the protocol has one.
    pub fn models_url(&self) -> Option<Url> {
        self.backend.models.map(|path| self.routes.beside(path))
    }

    pub fn parse_models(&self, body: &[u8]) -> Option<Vec<String>> {
        #[derive(Deserialize)]
        struct Listing {
            data: Option<Vec<Model>>,
            models: Option<Vec<Model>>,
        }
        #[derive(Deserialize)]
        struct Model {
            id: Option<String>,
            name: Option<String>,
        }
        let listing: Listing = serde_json::from_slice(body).ok()?;
        listing.data.or(listing.models)?.into_iter().map(|model| model.id.or(model.name)).collect()
    }

    /// Whether a request must name a model.
    pub fn needs_model(&self) -> bool {
        self.backend.needs_model || (self.routes.names_model() && self.backend.default_model.is_empty())
    }

    /// Whether requests tell the server to generate their full length, whatever the protocol or template calls that.
    pub fn forces_length(&self) -> bool {
        let body = |output_tokens, ignore_eos| {
            let prompt = Prompt { output_tokens, ..spec::sample_prompt() };
            let target = Target { ignore_eos: self.target.ignore_eos.map(|_| ignore_eos), ..self.target.clone() };
            self.body(&RequestContext { ignore_eos, target: &target, ..self.context(&prompt, Some("model")) })
        };
        let sent = body(16, self.ignore_eos);
        let is_in_body = self.target.body.get("ignore_eos").is_some_and(|value| *value == true);
        let ignores_eos = is_in_body || sent != body(16, false);
        // The target's `body` may have replaced the length too.
        ignores_eos && sent != body(17, self.ignore_eos)
    }

    /// The body to post, and the reader for its reply. With `keep_text`, the reply's text is collected.
    pub fn request(&self, prompt: &Prompt, model: Option<&str>, keep_text: bool) -> Result<(Vec<u8>, Reader), String> {
        let ask = self.context(prompt, model);
        let body = self.body(&ask)?;
        let echoes = self.backend.echoes || self.target.body.get("echo").is_some_and(|echo| *echo == true);
        let tally = ReplyState::new(keep_text, echoes.then(|| Echo::of(&ask.text())));
        Ok((body, Reader::new(&self.backend, &ask, tally, self.redactor.clone())))
    }

    fn context<'a>(&'a self, prompt: &'a Prompt, model: Option<&'a str>) -> RequestContext<'a> {
        RequestContext {
            prompt,
            model,
            stream: self.target.stream,
            ignore_eos: self.ignore_eos,
            target: &self.target,
            path: self.routes.path(),
            described: self.described.as_ref(),
        }
    }

    fn body(&self, context: &RequestContext) -> Result<Vec<u8>, String> {
        body::merged((self.backend.encode)(context)?, &self.target.body)
    }
}
