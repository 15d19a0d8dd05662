//! A reply's body on its way in. This is the timing path: bytes are stamped as they arrive, and parsed after.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use reqwest::Response;
use tokio::sync::oneshot;

use super::client;
use super::read_scheduler::{Collect, ReadScheduler, Urgency};
use super::timings::Timings;
use crate::backend::Reader;
use crate::engine::monitor::request_progress::RequestProgress;
use crate::measure::{Failure, Moment};

/// A piece that comes this soon after the last was collected may have been queued behind it, and should not wait again.
const FOLLOWS_AT_ONCE: Duration = Duration::from_millis(1);
const NO_ARRIVAL: u64 = u64::MAX;

/// It is its own body's waker, so an ordinary token does not wake the request's task.
///
/// With a thousand streams open, most of a token's cost is fetching its stream's state into the processor's cache.
/// So the fields that a token touches are kept together, in the order of their use.
#[repr(C)]
pub struct Stream {
    read_scheduler: Arc<ReadScheduler>,
    /// When the piece that waits to be collected came, in microseconds.
    arrival: AtomicU64,
    /// How long that piece may have been in the socket before it was stamped, in microseconds.
    unseen_for: AtomicU64,
    urgent_until: AtomicU64,
    body: Mutex<Option<Body>>,
}

#[repr(C)]
pub struct Body {
    /// Taken when the body has ended.
    ending: Option<oneshot::Sender<Result<End, Failure>>>,
    deadline: Moment,
    /// How long the last deferred piece waited. That bounds the delay of the pieces queued behind it.
    held_for: Duration,
    catches_up_until: Moment,
    pub timings: Timings,
    pub reader: Reader,
    pub response: Response,
    progress: RequestProgress,
}

#[derive(Clone, Copy)]
struct Arrival {
    at: Moment,
    unseen_for: Duration,
}

pub enum End {
    LastEvent,
    Body,
    Deadline,
}

pub type Ending = oneshot::Receiver<Result<End, Failure>>;

impl Stream {
    pub fn open(
        read_scheduler: Arc<ReadScheduler>,
        response: Response,
        reader: Reader,
        progress: RequestProgress,
        deadline: Moment,
    ) -> (Arc<Self>, Ending) {
        let ((sender, ending), now) = (oneshot::channel(), read_scheduler.clock.now());
        let timings = Timings::new(now);
        let body = Body {
            ending: Some(sender),
            deadline,
            held_for: Duration::ZERO,
            catches_up_until: now,
            timings,
            reader,
            response,
            progress,
        };
        let stream = Arc::new(Self {
            read_scheduler,
            arrival: NO_ARRIVAL.into(),
            unseen_for: 0.into(),
            urgent_until: u64::MAX.into(),
            body: Mutex::new(Some(body)),
        });
        stream.clone().collect(now);
        (stream, ending)
    }

    pub fn last_token(&self) -> Option<Moment> {
        self.body().as_ref()?.timings.last_token()
    }

    /// The body holds its waker, so a stream that is not closed is never freed.
    pub fn close(&self) -> Option<Body> {
        self.body().take()
    }

    fn body(&self) -> MutexGuard<'_, Option<Body>> {
        self.body.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn arrival_now(&self) -> Arrival {
        let at = self.read_scheduler.clock.now();
        Arrival { at, unseen_for: self.read_scheduler.stall_detector.unseen_for(at) }
    }

    fn take_arrival(&self) -> Option<Arrival> {
        let at = Some(self.arrival.swap(NO_ARRIVAL, Relaxed)).filter(|at| *at != NO_ARRIVAL)?;
        Some(Arrival { at: Moment::from_micros(at), unseen_for: Duration::from_micros(self.unseen_for.load(Relaxed)) })
    }

    fn read(&self, body: &mut Body, now: Moment, context: &mut Context) -> Poll<Result<End, Failure>> {
        let mut arrival = self.take_arrival();
        let mut was_behind = arrival.is_some_and(|it| it.at.micros() < self.urgent_until.load(Relaxed));
        if !was_behind {
            let (waited, unseen_for) = arrival.map(|it| (now - it.at, it.unseen_for)).unwrap_or_default();
            body.held_for = waited + unseen_for;
            // After a long wait many streams are collected together, and each takes longer to be read again.
            body.catches_up_until = now + waited / 4;
        }
        loop {
            let piece = ready!(pin!(body.response.chunk()).poll(context));
            let bytes = match piece {
                Ok(Some(bytes)) => bytes,
                // The status says more than a cut in the body of an error does.
                Err(error) if body.response.status().is_success() => return Poll::Ready(Err(client::failure(&error))),
                Ok(None) | Err(_) => return Poll::Ready(Ok(End::Body)),
            };
            let Arrival { at, unseen_for } = arrival.take().unwrap_or_else(|| self.arrival_now());
            if at >= body.deadline {
                return Poll::Ready(Ok(End::Deadline));
            }
            let output = body.reader.feed(&bytes)?;
            let late_by = if was_behind { body.held_for.max(unseen_for) } else { unseen_for };
            if body.timings.stamp(at, output, late_by) {
                body.progress.first_token_came(at.earlier_by(late_by));
            }
            if output.ended {
                return Poll::Ready(Ok(End::LastEvent));
            }
            if body.timings.last_token().is_some() {
                self.urgent_until.store(body.catches_up_until.max(now + FOLLOWS_AT_ONCE).micros(), Relaxed);
            }
            was_behind = true;
        }
    }
}

impl Wake for Stream {
    fn wake(self: Arc<Self>) {
        let Arrival { at, unseen_for } = self.arrival_now();
        self.unseen_for.store(unseen_for.as_micros() as u64, Relaxed);
        self.arrival.store(at.micros(), Relaxed);
        let urgency = if at.micros() < self.urgent_until.load(Relaxed) { Urgency::AtOnce } else { Urgency::CanWait };
        self.read_scheduler.post(self.clone(), at, urgency);
    }
}

impl Collect for Stream {
    fn collect(self: Arc<Self>, now: Moment) {
        let waker = Waker::from(self.clone());
        if let Some(body) = self.body().as_mut().filter(|body| body.ending.is_some())
            && let Poll::Ready(end) = self.read(body, now, &mut Context::from_waker(&waker))
            && let Some(ending) = body.ending.take()
        {
            // No one listens if the request has been cancelled.
            let _ = ending.send(end);
        }
    }
}
