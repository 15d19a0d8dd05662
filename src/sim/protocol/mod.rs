//! One file for each wire protocol. Each parses a request into `Work` and encodes a `Reply`; none does any I/O.

mod anthropic;
mod chat;
mod completions;
mod deepspeed_mii;
mod embeddings;
mod images;
mod jetstream;
mod ollama;
mod reply;
mod request;
mod rerank;
mod responses;
mod sax;
mod sglang;
mod tgi;
mod triton;
mod vllm_generate;
mod wire;

pub use anthropic::Anthropic;
pub use chat::Chat;
pub use completions::Completions;
pub use deepspeed_mii::DeepspeedMii;
pub use embeddings::Embeddings;
pub use images::Images;
pub use jetstream::Jetstream;
pub use ollama::Ollama;
pub use reply::{Reply, Work};
pub use request::Request;
pub use rerank::Rerank;
pub use responses::Responses;
pub use sax::Sax;
pub use sglang::Sglang;
pub use tgi::Tgi;
pub use triton::Triton;
pub use vllm_generate::VllmGenerate;
pub use wire::{Endpoint, Protocol};
