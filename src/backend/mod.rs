//! Wire protocols, with no I/O: a backend builds a request and decodes bytes into output.

mod body;
mod custom_protocol;
mod error_body;
mod event_template;
mod extra_body;
mod framing;
mod hosted;
mod json;
mod limits;
mod pointer;
mod protocols;
mod reader;
mod redact;
mod reply;
mod reply_state;
mod route;
mod spec;
mod template;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Map, Value};
use url::Url;

use self::custom_protocol::CustomProtocol;
pub use self::hosted::refuses_unknown_fields;
use self::limits::{ReplyCap, SharedBuffer};
use self::protocols::BACKENDS;
pub use self::protocols::model_list::ModelList;
use self::reader::Safeguards;
pub use self::reader::{Output, Reader};
pub use self::redact::Redactor;
pub use self::reply::Reply;
use self::reply_state::ReplyState;
use self::route::Routes;
use self::spec::{Backend, Key, MODELS_PATH, RequestContext};
use self::tokens::echo::PromptDigest;
use crate::plan::{BackendTraits, Custom, Secret, Target};
use crate::workload::Prompt;

pub fn catalog() -> Vec<BackendTraits> {
    BACKENDS.iter().map(|backend| backend.traits).collect()
}

/// What a target's backend can do at the target's endpoint. The compiler has already refused an unknown backend.
pub fn traits(target: &Target) -> BackendTraits {
    let backend = protocols::named(&target.backend).unwrap_or(BACKENDS[0]);
    let path = target.path.as_deref().or(target.url.as_ref().map(|url| url.expose().path()));
    (backend.traits_at)(path.unwrap_or_default(), backend.traits)
}

/// A backend set up for one target, whose `url` must be known. It is shared between threads.
pub struct Codec {
    backend: Backend,
    target: Target,
    routes: Routes,
    ignore_eos: bool,
    forces_length: bool,
    /// The target's `body`, to merge into each request.
    extra_body: Map<String, Value>,
    custom: Option<Arc<CustomProtocol>>,
    cap: ReplyCap,
    buffer: SharedBuffer,
    redactor: Redactor,
    /// Hides the variables of a template in requests that are only shown.
    preview_redactor: Option<Redactor>,
}

impl Codec {
    /// A codec whose requests may be shown: the secrets in their bodies and paths are hidden.
    /// Fails on what only a backend can check, such as a `custom` template that does not compile.
    pub fn new(target: &Target) -> Result<Self, String> {
        let variables = &target.hidden.request_variables;
        let preview_redactor = Redactor::of_secrets(variables.iter().map(Secret::expose));
        let codec = Self::build(target, target.path.as_deref(), target.body.clone())?;
        Ok(Self { preview_redactor: (!variables.is_empty()).then_some(preview_redactor), ..codec })
    }

    /// A codec whose requests hold the target's secrets.
    pub fn for_sending(target: &Target) -> Result<Self, String> {
        let path = target.hidden.path.as_ref().map(Secret::expose).or(target.path.as_deref());
        Self::build(target, path, target.expose_body())
    }

    fn build(target: &Target, path: Option<&str>, extra_body: Map<String, Value>) -> Result<Self, String> {
        let mut backend = protocols::named(&target.backend)?;
        let url = target.url.as_ref().ok_or_else(|| format!("target `{}` has no `url`", target.name))?.expose();
        let redactor = Redactor::new(target);
        // An error may quote the template.
        let redacted = |message: String| redactor.redact(&message);
        let custom = target.custom.as_ref().map(|custom| {
            let request = target.hidden.request.as_ref().map_or(custom.request.as_str(), Secret::expose);
            CustomProtocol::new(&Custom { request: request.to_owned(), ..custom.clone() }).map(Arc::new)
        });
        let custom = custom.transpose().map_err(redacted)?;
        if let Some(custom) = &custom {
            protocols::custom::complete(&mut backend, custom);
        }
        if target.simulator.is_some() && backend.default_model.is_empty() {
            backend.default_model = "sim";
        }
        let target = Target { stream: target.stream && backend.traits.streams, ..target.clone() };
        let can_ignore_eos = !hosted::refuses_unknown_fields(url) && !extra_body::has_grammar(&extra_body);
        let codec = Self {
            routes: Routes::new(&backend, url, path, target.stream)?,
            ignore_eos: target.ignore_eos.unwrap_or(can_ignore_eos),
            forces_length: false,
            cap: ReplyCap::default(),
            buffer: SharedBuffer::default(),
            redactor: redactor.clone(),
            preview_redactor: None,
            backend,
            target,
            extra_body,
            custom,
        };
        let sample = |output_tokens| {
            let prompt = Prompt { output_tokens, ..spec::sample_prompt() };
            codec.body(&codec.context(&prompt, Some("model"))).map_err(redacted)
        };
        Ok(Self { cap: ReplyCap::of(&sample(16)?, &sample(17)?), forces_length: codec.sends_forced_length(), ..codec })
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// For every request to the target: content type, the key in the backend's form, then the user's headers.
    pub fn headers(&self) -> Vec<(String, Secret)> {
        let is_hosted = self.target.url.as_ref().is_some_and(|url| hosted::refuses_unknown_fields(url.expose()));
        let key = self.target.api_key.iter().flat_map(|key| {
            let bearer = ("authorization", Secret::new(format!("Bearer {}", key.expose())));
            match self.backend.key {
                Key::Bearer => vec![bearer],
                Key::Header(name) if is_hosted => vec![(name, key.clone())],
                // vLLM reads only this header, whichever API it serves.
                Key::Header(name) => vec![(name, key.clone()), bearer],
            }
        });
        let fixed = [("content-type", "application/json")].iter().chain(self.backend.headers);
        let defaults = fixed.map(|&(name, value)| (name, Secret::new(value))).chain(key);
        let users = &self.target.headers;
        defaults
            .filter(|(name, _)| !users.keys().any(|given| given.eq_ignore_ascii_case(name)))
            .map(|(name, value)| (name.to_owned(), value))
            .chain(users.clone())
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

    /// A GET that tells whether one model is ready, if the protocol has one.
    pub fn model_health_url(&self, model: Option<&str>) -> Option<Url> {
        let last_segment = self.backend.model_health?;
        let mut url = self.endpoint(model);
        url.path_segments_mut().ok()?.pop().push(last_segment);
        Some(url)
    }

    /// `/health`, where the usual check is the model list. SGLang generates a token for it.
    pub fn warm_up_url(&self) -> Option<Url> {
        (self.backend.health == MODELS_PATH).then(|| self.routes.beside("/health"))
    }

    /// Whether a health route says with this status that the server is not ready.
    pub fn means_not_ready(&self, status: u16) -> bool {
        (502..=504).contains(&status) || self.backend.not_ready_status == Some(status)
    }

    /// Where servers have their metrics, beside the API. The second is that of `trtllm-serve`.
    pub fn metrics_urls(&self) -> [Url; 2] {
        ["/metrics", "/prometheus/metrics"].map(|path| self.routes.beside(path))
    }

    /// One of the server's other routes, under the same prefix.
    pub fn beside_api(&self, path: &str) -> Url {
        self.routes.beside(path)
    }

    /// A GET that lists the server's models, if the protocol has one.
    pub fn models_url(&self) -> Option<Url> {
        self.backend.models.map(|path| self.routes.beside(path))
    }

    /// Whether a request must name a model.
    pub fn needs_model(&self) -> bool {
        self.backend.needs_model || (self.routes.names_model() && self.backend.default_model.is_empty())
    }

    /// Whether requests tell the server to generate their full length, whatever the protocol or template calls that.
    pub fn forces_length(&self) -> bool {
        self.forces_length
    }

    /// The output tokens that a prompt asks for, over all its choices. `None` if its row leaves the length open.
    pub fn asked_output_tokens(&self, prompt: &Prompt) -> Option<u32> {
        (!self.leaves_length_open(prompt)).then(|| prompt.output_tokens.saturating_mul(self.choices(prompt)))
    }

    /// A row's grammar, its stop text or an `expect` may end its reply, and a recorded body may have only a cap.
    fn leaves_length_open(&self, prompt: &Prompt) -> bool {
        let has_stop =
            |name| prompt.own_fields().get(name).is_some_and(|stop| stop.is_string() || stop.get(0).is_some());
        let has_only_cap = prompt.recorded.as_ref().is_some_and(|recorded| !recorded.has_length);
        has_only_cap || !self.can_ignore_eos(prompt) || ["stop", "stop_sequences"].into_iter().any(has_stop)
    }

    /// Only the target's own `ignore_eos = true` overrides a row. Even that needs a cap, or the reply would never end.
    fn can_ignore_eos(&self, prompt: &Prompt) -> bool {
        let is_demanded = self.target.ignore_eos == Some(true);
        match &prompt.recorded {
            Some(recorded) if !recorded.has_length => is_demanded && prompt.output_tokens > 0,
            _ => is_demanded || !(prompt.is_checked || extra_body::has_grammar(prompt.own_fields())),
        }
    }

    fn choices(&self, prompt: &Prompt) -> u32 {
        extra_body::choices(if self.extra_body.contains_key("n") { &self.extra_body } else { prompt.own_fields() })
    }

    fn sends_forced_length(&self) -> bool {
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
    pub fn request(&self, prompt: &Prompt, model: Option<&str>, keep_text: bool) -> Result<(Bytes, Reader), String> {
        let request = self.context(prompt, model);
        let body = match (self.body(&request)?, &self.preview_redactor) {
            (body, Some(redactor)) => Bytes::from(redactor.redact(&String::from_utf8_lossy(&body))),
            (body, None) => Bytes::from(body),
        };
        let echoes = self.backend.echoes || self.target.body.get("echo").is_some_and(|echo| *echo == true);
        let echo = echoes.then(|| PromptDigest::of(&request.text()));
        let mut state = ReplyState::new(
            keep_text,
            echo,
            self.cap.for_prompt(prompt, request.choices).allowance(prompt.output_tokens),
        );
        state.answers = prompt.is_checked.then(Box::default);
        let safeguards = Safeguards {
            reservation: self.buffer.reservation(),
            redactor: self.redactor.clone(),
            request_body: body.clone(),
        };
        let forces_length = self.forces_length && !self.leaves_length_open(prompt);
        Ok((body, Reader::new(&self.backend, &request, state, forces_length, safeguards)))
    }

    fn context<'a>(&'a self, prompt: &'a Prompt, model: Option<&'a str>) -> RequestContext<'a> {
        RequestContext {
            prompt,
            model,
            stream: self.target.stream,
            ignore_eos: self.ignore_eos && self.can_ignore_eos(prompt),
            target: &self.target,
            path: self.routes.path(),
            choices: self.choices(prompt),
            described: self.custom.as_ref(),
        }
    }

    fn body(&self, context: &RequestContext) -> Result<Vec<u8>, String> {
        let ours = (self.backend.encode)(context)?;
        let with_row = match &context.prompt.recorded {
            Some(recorded) => protocols::recorded::encode(recorded, &ours)?,
            None => body::merged(ours, &body::settings(&self.backend, &context.prompt.settings))?,
        };
        body::merged(with_row, &self.extra_body)
    }
}
