//! Sends a plan's requests on time and records what comes back.

mod shard;

use std::io;

pub use shard::Shard;

use crate::measure::{Record, Scrape};

/// Where a run's evidence goes. It is called from a thread of its own, so it may block.
pub trait Sink: Send {
    fn record(&mut self, record: &Record) -> io::Result<()>;
    fn scrape(&mut self, scrape: &Scrape) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
}
