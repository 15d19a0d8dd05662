//! benchrun: `cargo test` for the performance of LLM inference servers.
//!
//! Data flows one way, and no folder imports one that comes after it:
//! `syntax -> plan -> measure -> verdict -> workload -> backend -> engine -> store -> report -> cli`.
//! `sim` and `kube` sit beside that line and are started by `cli`.

mod backend;
mod cli;
mod compile;
mod control;
mod engine;
#[cfg(feature = "kube")]
mod kube;
mod measure;
mod plan;
mod query;
mod report;
mod sim;
mod stats;
mod store;
mod summary;
mod syntax;
mod verdict;
mod workload;

/// It keeps each stream's small objects on few pages, which saves cache and TLB misses at every token.
/// Its huge pages are off (`no_thp`): clearing a fresh one stops the timing thread for milliseconds.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
