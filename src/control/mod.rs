//! What the engine asks while it runs: whether to abort, and which load to probe next.

pub mod abort;
pub mod probe;
pub mod search;

pub use abort::AbortWatch;
pub use probe::ProbeJudge;
pub use search::next_probe;
