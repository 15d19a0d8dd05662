//! OpenAI's image generation, as vLLM-Omni and SGLang serve it for diffusion models.

use serde::Deserialize;

use crate::backend::body::Object;
use crate::backend::json::{Raw, parse};
use crate::backend::spec::{Backend, Decoder, RequestContext};
use crate::plan::Task;

pub const BACKEND: Backend = Backend::native("openai-images", encode, decoder)
    .under_v1("/v1/images/generations")
    .replaying("prompt", &["max_tokens"])
    .with_openai_fields()
    .unstreamed(Task::Image);

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let wanted = request.prompt.wanted_images;
    Object::for_request(request)
        .optional("model", request.model)
        .field("prompt", request.text())
        .optional("n", wanted.map(|(count, _)| count))
        .optional("size", wanted.map(|(_, (width, height))| format!("{width}x{height}")))
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Reply<'a> {
    data: Option<Vec<Image<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Image<'a> {
    b64_json: Raw<'a>,
    url: Raw<'a>,
}

fn decoder(request: &RequestContext) -> Decoder {
    let wanted = request.prompt.wanted_images.filter(|_| !request.is_overridden("n"));
    let asked = wanted.map_or(1, |(count, _)| count as usize);
    Box::new(move |event, state| {
        let reply: Reply = parse(event)?;
        let images = reply.data.iter().flatten().filter(|image| image.b64_json.is_set() || image.url.is_set()).count();
        state.batch(images, asked, "images")
    })
}
