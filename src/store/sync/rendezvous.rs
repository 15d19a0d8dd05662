//! The shards' first meeting: no load is sent until all of them are ready, and no shard can join twice.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::thread::sleep;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::engine::Shard;
use crate::store::bucket::{Attempts, Bucket, Location};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    AllReadyAt(DateTime<Utc>),
    Cancelled(String),
}

pub struct Rendezvous {
    pub(super) bucket: Bucket,
    location: Location,
}

impl Rendezvous {
    pub fn open(location: Location) -> io::Result<Self> {
        Ok(Self { bucket: location.open(Attempts::Several)?, location })
    }

    /// Refuses a shard that has run before, so that it need not load its datasets first. `join` checks it atomically.
    pub fn check_unused(&self, shard: Shard) -> io::Result<()> {
        let has_run = self.bucket.list("ready")?.contains(&shard.number.to_string());
        if has_run { Err(self.already_ran(shard)) } else { Ok(()) }
    }

    /// Marks the shard as ready, and waits for the others for as long as they take, or until `is_stopped`. Every shard
    /// gets the same time: when the last became ready.
    pub fn join(&self, shard: Shard, is_stopped: impl Fn() -> bool) -> io::Result<DateTime<Utc>> {
        let token = RandomState::new().hash_one(std::process::id()).to_string();
        if self.bucket.put_if_absent(&format!("ready/{}", shard.number), token.as_bytes())? != token.as_bytes() {
            return Err(self.already_ran(shard));
        }
        if self.bucket.list("ready")?.len() >= shard.count as usize && !is_stopped() {
            self.decide(&Decision::AllReadyAt(Utc::now()))?;
        }
        while !is_stopped() {
            match self.all_ready_at()? {
                Some(time) => return Ok(time),
                None => sleep(POLL_INTERVAL),
            }
        }
        Err(io::Error::other(format!("shard {shard} was stopped before the start")))
    }

    /// Tells the others not to wait. It has no effect once all have joined.
    #[cfg(any(test, feature = "kube"))]
    pub fn cancel(&self, reason: &str) -> io::Result<()> {
        self.decide(&Decision::Cancelled(reason.to_owned()))
    }

    /// `None` until all have joined. A run that was cancelled is an error.
    pub fn all_ready_at(&self) -> io::Result<Option<DateTime<Utc>>> {
        let Some(decision) = self.bucket.read("start")? else { return Ok(None) };
        match serde_json::from_slice(&decision)? {
            Decision::AllReadyAt(time) => Ok(Some(time)),
            Decision::Cancelled(reason) => Err(io::Error::other(format!("no load was sent: {reason}"))),
        }
    }

    fn already_ran(&self, shard: Shard) -> io::Error {
        io::Error::other(format!(
            "shard {shard} has already run with `{}`, and load is never sent twice",
            self.location
        ))
    }

    fn decide(&self, decision: &Decision) -> io::Result<()> {
        self.bucket.put_if_absent("start", &serde_json::to_vec(decision)?).map(drop)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::thread;

    use tempfile::TempDir;

    use super::*;

    pub fn open(folder: &TempDir) -> Rendezvous {
        Rendezvous::open(Location::parse(&format!("file://{}", folder.path().display())).unwrap()).unwrap()
    }

    #[test]
    fn shards_agree_on_one_time_and_none_can_join_twice() {
        let folder = TempDir::new().unwrap();
        let join = |number| open(&folder).join(Shard { number, count: 3 }, || false);
        let times = thread::scope(|scope| {
            let shards = [1, 2, 3].map(|number| scope.spawn(move || join(number)));
            shards.map(|shard| shard.join().unwrap().unwrap())
        });
        assert_eq!(times, [times[0]; 3]);
        assert!(join(2).unwrap_err().to_string().contains("never sent twice"));
    }

    #[test]
    fn a_cancelled_run_gives_its_reason_to_every_shard() {
        let folder = TempDir::new().unwrap();
        open(&folder).cancel("no dataset").unwrap();
        let error = open(&folder).join(Shard { number: 1, count: 3 }, || false).unwrap_err();
        assert_eq!(error.to_string(), "no load was sent: no dataset");
    }
}
