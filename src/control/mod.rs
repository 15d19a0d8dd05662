//! What the engine asks while it runs: whether to abort, and which load to probe next.

mod abort;
mod backlog;
mod probe;
mod search;

pub use abort::AbortWatch;
pub use probe::ProbeJudge;
pub use search::next_probe;
