//! The list of backends. A new one is a file here and a line in `BACKENDS`.

mod anthropic;
mod completion;
pub mod custom;
mod deepspeed_mii;
mod jetstream;
pub mod model_list;
mod ollama;
mod openai;
mod openai_chat;
mod openai_embeddings;
mod openai_images;
mod openai_responses;
pub mod recorded;
mod rerank;
mod sglang;
mod tgi;
mod triton;
mod usage;
mod vllm_generate;

use itertools::Itertools;

use super::spec::Backend;

pub const BACKENDS: &[Backend] = &[
    openai::BACKEND,
    openai_chat::BACKEND,
    openai_responses::BACKEND,
    openai_embeddings::BACKEND,
    openai_images::BACKEND,
    rerank::BACKEND,
    anthropic::BACKEND,
    vllm_generate::BACKEND,
    sglang::BACKEND,
    tgi::BACKEND,
    triton::BACKEND,
    deepspeed_mii::BACKEND,
    jetstream::BACKEND,
    ollama::BACKEND,
    custom::BACKEND.user_defined(),
];

pub fn named(name: &str) -> Result<Backend, String> {
    let found = BACKENDS.iter().find(|backend| backend.traits.name == name || backend.traits.aliases.contains(&name));
    found.copied().ok_or_else(|| {
        format!("unknown backend `{name}`; expected {}", BACKENDS.iter().map(|backend| backend.traits.name).join(", "))
    })
}
