//! `benchrun bench`: one-liners with the flags of `vllm bench`. They become scenario text, which runs like any other.

mod args;
mod batches;
mod body;
mod parsers;
mod part;
mod prompts;
mod proxy;
mod run;
mod server;
mod serving;
mod summary;
mod traffic;
mod unsupported;

pub use args::Args;
pub use run::run;
