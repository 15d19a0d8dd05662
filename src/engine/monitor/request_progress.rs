//! What the driver can see of a flight's current turn. Its times leave out benchrun's own delay.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::measure::{Moment, Waiting};

/// The due time of a request that `max_rate` is holding back, or that has ended.
pub const NOT_DUE: Moment = Moment::from_micros(u64::MAX);

#[derive(Clone)]
pub struct RequestProgress(Arc<Mutex<Waiting>>);

impl RequestProgress {
    pub fn new(waiting: Waiting) -> Self {
        Self(Arc::new(Mutex::new(waiting)))
    }

    pub fn read(&self) -> Waiting {
        *self.lock()
    }

    pub fn next_turn(&self, due: Moment) {
        let mut waiting = self.lock();
        (waiting.due, waiting.first_token) = (due, None);
    }

    pub fn sent_late(&self, lag: Duration) {
        let mut waiting = self.lock();
        waiting.due = waiting.due + lag;
    }

    pub fn first_token_came(&self, at: Moment) {
        self.lock().first_token = Some(at);
    }

    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
