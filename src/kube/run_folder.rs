//! A benchmark's folder in the bucket: the merged run at the top, with `sync/` and `shards/I/` below it.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::store::{Attempts, Location, RESULTS, Rendezvous};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct RunFolder {
    location: Location,
    pub rendezvous: Rendezvous,
}

impl RunFolder {
    pub fn open(location: Location) -> io::Result<Self> {
        Ok(Self { rendezvous: Rendezvous::open(location.join("sync"))?, location })
    }

    pub fn results_url(&self) -> String {
        self.location.to_string()
    }

    pub fn sync_url(&self) -> String {
        self.location.join("sync").to_string()
    }

    /// Shards are numbered from 1.
    pub fn shard_url(&self, number: u32) -> String {
        self.location.join(&format!("shards/{number}")).to_string()
    }

    /// Waits until every shard has been uploaded, but no longer than `limit` after the first began to arrive.
    pub fn wait_for_shards(&self, count: u32, limit: Duration) -> io::Result<()> {
        let bucket = self.location.open(Attempts::Several)?;
        while bucket.list("shards")?.is_empty() {
            // This fails if a worker has cancelled the run.
            self.rendezvous.all_ready_at()?;
            sleep(POLL_INTERVAL);
        }
        let deadline = Instant::now() + limit;
        for number in 1..=count {
            let folder = format!("shards/{number}");
            while !bucket.list(&folder)?.iter().any(|name| name == RESULTS) && Instant::now() < deadline {
                sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    }
}
