//! What the engine asks while it runs: whether to abort, when to look for an early stop, and which load to probe next.

mod abort;
mod backlog;
mod early_stop;
mod probe;
mod search;

pub use abort::AbortWatch;
pub use early_stop::{EndedPart, Looks};
pub use probe::ProbeJudge;
pub use search::{NextProbe, confirmation, next_probe};
