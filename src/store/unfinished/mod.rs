//! What lets a run be read after SIGKILL or a power cut: a journal of the current case, and recovery from it.

mod journal;
mod recovery;

pub use journal::{CaseStart, Checkpoint};
pub use recovery::{Offsets, complete_lines, recover_case};
