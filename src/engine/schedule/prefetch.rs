//! Makes a stage's requests ahead of their due times, on a thread of its own and only a little ahead.

use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use crate::engine::conversation::Prepared;

/// Requests travel in batches, so that taking one seldom wakes the thread that makes them.
const BATCH_REQUESTS: usize = 16;
const BATCH_BYTES: usize = 128 << 10;
const BATCHES_AHEAD: usize = 16;
/// How long a slow dataset may hold up a stage once its opening requests are made.
const PRIMING_TIME: Duration = Duration::from_millis(100);

pub struct Prefetch {
    batch: std::vec::IntoIter<Prepared>,
    batches: mpsc::Receiver<Vec<Prepared>>,
}

/// Resolves when a feed is full enough to start its stage.
pub type Primed = oneshot::Receiver<()>;

impl Prefetch {
    /// `opening` is how many requests go out at the stage's very start.
    pub fn start(
        requests: impl Iterator<Item = Prepared> + Send + 'static,
        opening: u64,
    ) -> std::io::Result<(Self, Primed)> {
        let opening = usize::try_from(opening).unwrap_or(usize::MAX).min(1 << 20);
        let (sender, batches) = mpsc::channel(BATCHES_AHEAD + opening / BATCH_REQUESTS);
        let (priming, primed) = oneshot::channel();
        std::thread::Builder::new().name("feed".into()).spawn(move || fill(requests, &sender, opening, priming))?;
        Ok((Self { batch: Vec::new().into_iter(), batches }, primed))
    }

    pub fn try_next(&mut self) -> Option<Prepared> {
        if self.batch.len() == 0 {
            self.batch = self.batches.try_recv().ok()?.into_iter();
        }
        self.batch.next()
    }

    /// Waits until `try_next` has something. False if it never will.
    pub async fn refill(&mut self) -> bool {
        if self.batch.len() == 0 {
            self.batch = self.batches.recv().await.unwrap_or_default().into_iter();
        }
        self.batch.len() > 0
    }
}

fn fill(
    mut requests: impl Iterator<Item = Prepared>,
    sender: &mpsc::Sender<Vec<Prepared>>,
    opening: usize,
    priming: oneshot::Sender<()>,
) {
    let (began, mut made, mut priming) = (Instant::now(), 0, Some(priming));
    loop {
        let (mut batch, mut bytes) = (Vec::with_capacity(BATCH_REQUESTS), 0);
        // The opening requests will all be in memory at once anyway, so their size is no reason to stop early.
        while batch.len() < BATCH_REQUESTS && (bytes < BATCH_BYTES || made < opening) {
            let Some(request) = requests.next() else { break };
            (bytes, made) = (bytes + request.body_length(), made + 1);
            batch.push(request);
        }
        if batch.is_empty() || sender.blocking_send(batch).is_err() {
            return;
        }
        if sender.capacity() == 0 || (made >= opening && began.elapsed() > PRIMING_TIME) {
            drop(priming.take());
        }
    }
}
