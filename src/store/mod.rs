//! The folder of a run: written as the run goes, and read back for judging.

pub mod external;

mod bucket;
mod checksum;
mod error;
mod files;
mod gaps;
mod history;
mod index;
mod merge;
mod migration;
mod reader;
mod saved_plan;
mod scrapes;
mod stream;
mod sync;
#[cfg(test)]
mod tests;
mod unfinished;
mod writer;

pub use bucket::{Attempts, Location};
pub use error::{CreateError, OpenError};
pub use files::RESULTS;
pub use history::{HistoryError, HistoryStore};
pub use index::Header;
pub use merge::Shards;
pub use reader::SavedRun;
#[cfg(test)]
pub use saved_plan::SavedPlan;
pub use stream::SavedCase;
pub use sync::{Barrier, Rendezvous};
pub use writer::{FolderLock, RunWriter};

use files::{INDEX, damaged, naming};
