//! One of the scenarios that `bench` writes, without its target.

use crate::syntax::writer::Block;

/// The names of the scenarios.
pub const LATENCY: &str = "latency";
pub const THROUGHPUT: &str = "throughput";
pub const SERVE: &str = "serve";

pub struct Part {
    pub name: &'static str,
    pub dataset: Block,
    /// Whether vLLM forces full-length replies to these prompts even without `--ignore-eos`.
    pub ignores_eos_by_default: bool,
    pub requests: Option<u64>,
    pub pause_s: Option<f64>,
    pub stages: Vec<Block>,
}
