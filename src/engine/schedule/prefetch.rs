//! Builds a stage's requests shortly before they are due, on a thread of its own.

use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use crate::engine::conversation::Prepared;

/// Requests travel in batches, so that taking one seldom wakes the thread that builds them.
const BATCH_REQUESTS: usize = 16;
const BATCH_BYTES: usize = 128 << 10;
const BATCHES_AHEAD: usize = 16;
/// How long a slow dataset may delay a stage's start once its first requests are ready.
const MAX_START_DELAY: Duration = Duration::from_millis(100);

pub struct Prefetch {
    batch: std::vec::IntoIter<Prepared>,
    batches: mpsc::Receiver<Vec<Prepared>>,
}

/// Resolves, by its sender being dropped, when enough requests are ready to start the stage.
pub type Ready = oneshot::Receiver<()>;

impl Prefetch {
    /// `opening` is how many requests go out at the stage's very start.
    pub fn start(
        requests: impl Iterator<Item = Prepared> + Send + 'static,
        opening: u64,
    ) -> std::io::Result<(Self, Ready)> {
        let opening = usize::try_from(opening).unwrap_or(usize::MAX).min(1 << 20);
        let (sender, batches) = mpsc::channel(BATCHES_AHEAD + opening / BATCH_REQUESTS);
        let (signal_ready, ready) = oneshot::channel();
        std::thread::Builder::new()
            .name("prefetch".into())
            .spawn(move || fill(requests, &sender, opening, signal_ready))?;
        Ok((Self { batch: Vec::new().into_iter(), batches }, ready))
    }

    /// The next request, if it is ready.
    pub fn peek(&mut self) -> Option<&Prepared> {
        if self.batch.len() == 0 {
            self.batch = self.batches.try_recv().ok()?.into_iter();
        }
        self.batch.as_slice().first()
    }

    /// Takes the request that `peek` gave.
    pub fn pop(&mut self) -> Option<Prepared> {
        self.batch.next()
    }

    /// Ready once `peek` has something, or with false if it never will.
    pub fn poll_refill(&mut self, context: &mut Context) -> Poll<bool> {
        if self.batch.len() == 0 {
            self.batch = ready!(self.batches.poll_recv(context)).unwrap_or_default().into_iter();
        }
        Poll::Ready(self.batch.len() > 0)
    }
}

fn fill(
    mut requests: impl Iterator<Item = Prepared>,
    sender: &mpsc::Sender<Vec<Prepared>>,
    opening: usize,
    signal_ready: oneshot::Sender<()>,
) {
    let began = Instant::now();
    let mut made = 0;
    let mut signal_ready = Some(signal_ready);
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
        if sender.capacity() == 0 || (made >= opening && began.elapsed() > MAX_START_DELAY) {
            drop(signal_ready.take());
        }
    }
}
