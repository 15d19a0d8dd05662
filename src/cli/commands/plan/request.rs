//! A scenario's first request, made by the code that makes it in a run.

use crate::backend::Codec;
use crate::plan::{Address, HIDDEN, Key, Target};
use crate::report::plan::RequestPreview;
use crate::workload::{Draw, Workload};

/// A simulated target has no address until it is started.
const SIMULATOR: &str = "http://simulator";
/// Only the server can name its model.
const SERVERS_MODEL: &str = "SERVER_MODEL";

pub fn codec(target: &Target) -> Result<Codec, String> {
    let url = target.url.clone().or_else(|| SIMULATOR.parse().ok().map(Address::new));
    Codec::new(&Target { url, ..target.clone() })
}

pub fn first(target: &Target, codec: &Codec, workload: &Workload, stage: usize) -> Result<RequestPreview, String> {
    let conversation = workload.conversation(Draw { stage, index: 0, earlier: 0, salt: Key::new(0) });
    let named = target.models.get_index(conversation.model.unwrap_or(0)).map(|(name, _)| name.as_str());
    let model = conversation
        .first
        .own_model()
        .or(named)
        .or((codec.needs_model() || codec.models_url().is_some()).then_some(SERVERS_MODEL));
    let (body, _) = codec.request(&conversation.first, model, false)?;
    let text = without_secrets(target, String::from_utf8_lossy(&body).into_owned());
    let is_set_by_user = |name: &String| target.headers.contains_key(name);
    let headers =
        codec.headers().into_iter().map(|(name, value)| match name == "content-type" && !is_set_by_user(&name) {
            true => (name, value.expose().to_owned()),
            false => (name, HIDDEN.to_owned()),
        });
    Ok(RequestPreview {
        url: Address::new(codec.endpoint(model)).to_string(),
        headers: headers.chain(target.session_header.clone().map(|name| (name, conversation.id()))).collect(),
        body: serde_json::from_str(&text).unwrap_or_else(|_| text.as_str().into()),
        text,
    })
}

/// Some servers take their key in the body. A short value is left alone, because it may be a word of the prompt.
fn without_secrets(target: &Target, body: String) -> String {
    let values = target.api_key.iter().chain(target.headers.values()).map(|secret| secret.expose().to_owned());
    let secrets = values.chain(target.url.iter().flat_map(Address::secrets)).filter(|secret| secret.len() >= 8);
    secrets.fold(body, |body, secret| body.replace(&secret, HIDDEN))
}
