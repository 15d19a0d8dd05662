//! How the pods of a run meet, with nothing between them but its folder in the bucket.
//!
//! Each worker writes `sync/ready/I` when it could begin. Whoever then sees all of them writes a time to `sync/start`,
//! and whoever cannot go on writes a reason there instead. Both files can be written only once, so all read the same
//! decision, and a pod that replaces a worker finds its place taken.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::store::{Bucket, Effort, Location, RESULTS};

/// From the decision to the first request: time for every worker to read it and to reach the server.
const NOTICE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    StartAt(DateTime<Utc>),
    CalledOff(String),
}

pub struct Rendezvous {
    location: Location,
    bucket: Bucket,
    workers: u32,
}

impl Rendezvous {
    pub fn open(location: Location, workers: u32) -> io::Result<Self> {
        Ok(Self { bucket: location.open(Effort::Retry)?, location, workers })
    }

    /// The URL of the merged run.
    pub fn results(&self) -> String {
        self.location.to_string()
    }

    /// The URL of a worker's results. Workers are numbered from 1.
    pub fn shard(&self, number: u32) -> String {
        self.location.join(&format!("shards/{number}")).to_string()
    }

    /// An early word for a worker that has run before, so that it loads nothing. Only `join` is proof against a race.
    pub fn check_unused(&self, number: u32) -> io::Result<()> {
        if self.bucket.list("sync/ready")?.contains(&number.to_string()) { Err(self.taken(number)) } else { Ok(()) }
    }

    /// Says that worker `number` is ready, and waits for the rest for as long as they take, or until `is_stopped`.
    pub fn join(&self, number: u32, is_stopped: impl Fn() -> bool) -> io::Result<DateTime<Utc>> {
        let token = RandomState::new().hash_one(std::process::id()).to_string();
        if self.bucket.put_if_absent(&format!("sync/ready/{number}"), token.as_bytes())? != token.as_bytes() {
            return Err(self.taken(number));
        }
        if self.bucket.list("sync/ready")?.len() >= self.workers as usize && !is_stopped() {
            self.decide(&Decision::StartAt(Utc::now() + NOTICE))?;
        }
        loop {
            if is_stopped() {
                return Err(io::Error::other(format!("worker {number} was stopped before the start")));
            }
            match self.start()? {
                Some(time) => return Ok(time),
                None => sleep(POLL),
            }
        }
    }

    /// Tells the others not to wait. It changes nothing once a start has been decided.
    pub fn call_off(&self, reason: &str) -> io::Result<()> {
        self.decide(&Decision::CalledOff(reason.to_owned()))
    }

    /// `None` until it is decided. A run that was called off is an error.
    pub fn start(&self) -> io::Result<Option<DateTime<Utc>>> {
        let Some(decision) = self.bucket.read("sync/start")? else { return Ok(None) };
        match serde_json::from_slice(&decision)? {
            Decision::StartAt(time) => Ok(Some(time)),
            Decision::CalledOff(reason) => Err(io::Error::other(format!("no load was sent: {reason}"))),
        }
    }

    /// Waits until every shard is in the bucket, but no longer than `patience` after the first began to arrive.
    pub fn await_shards(&self, patience: Duration) -> io::Result<()> {
        while self.bucket.list("shards")?.is_empty() {
            self.start()?;
            sleep(POLL * 4);
        }
        let deadline = Instant::now() + patience;
        for number in 1..=self.workers {
            while !self.bucket.list(&format!("shards/{number}"))?.contains(&RESULTS.into()) && Instant::now() < deadline
            {
                sleep(POLL);
            }
        }
        Ok(())
    }

    fn taken(&self, number: u32) -> io::Error {
        io::Error::other(format!(
            "worker {number} of `{}` has already run, and load is never sent twice",
            self.location
        ))
    }

    fn decide(&self, decision: &Decision) -> io::Result<()> {
        self.bucket.put_if_absent("sync/start", &serde_json::to_vec(decision)?).map(drop)
    }
}
