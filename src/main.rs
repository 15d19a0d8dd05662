//! benchrun: `cargo test` for the performance of LLM inference servers.
//!
//! Data flows one way, and no folder imports one that comes after it:
//! `syntax -> plan -> measure -> verdict -> workload -> backend -> engine -> store -> report -> cli`.
//! `sim` and `kube` sit beside that line and are started by `cli`.

mod backend;
mod cli;
mod engine;
#[cfg(feature = "kube")]
mod kube;
mod measure;
mod plan;
mod report;
mod sim;
mod store;
mod syntax;
mod verdict;
mod workload;

fn main() -> std::process::ExitCode {
    cli::main()
}
