//! The retry policy for cloud requests. object_store applies it to most of them, and `Backoff` to the rest.

use std::time::{Duration, Instant};

use super::files::Attempts;

/// How long a request is retried for, and how long one attempt may stay silent.
pub const RETRY_TIME: Duration = Duration::from_secs(30);
pub const FIRST_BACKOFF: Duration = Duration::from_millis(250);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
pub const BACKOFF_FACTOR: f64 = 3.0;

impl Attempts {
    pub(super) fn retries(self) -> usize {
        match self {
            Self::One => 0,
            Self::Several => 10,
        }
    }
}

pub struct Backoff {
    retries_left: usize,
    deadline: Instant,
    delay: Duration,
}

impl Backoff {
    pub fn new(attempts: Attempts) -> Self {
        Self { retries_left: attempts.retries(), deadline: Instant::now() + RETRY_TIME, delay: FIRST_BACKOFF }
    }

    /// Sleeps until the next attempt. False if there is to be none.
    pub async fn wait(&mut self) -> bool {
        if self.retries_left == 0 || Instant::now() >= self.deadline {
            return false;
        }
        tokio::time::sleep(self.delay).await;
        self.retries_left -= 1;
        self.delay = self.delay.mul_f64(BACKOFF_FACTOR).min(LONGEST_BACKOFF);
        true
    }
}
