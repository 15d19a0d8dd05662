//! Decides which reply is read next, so that a first token never waits behind a thousand open streams.
//!
//! A connection takes one piece off its socket and reads no more until that piece is collected. Its arrival is stamped
//! at once. While the sockets have a backlog, collecting is put off for the streams that can wait, which keeps the
//! backlog short for the sends and first tokens that cannot.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, PipeWriter, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::sync::Notify;

use crate::engine::monitor::stall_detector::StallDetector;
use crate::engine::platform::clock::{Clock, Timer};
use crate::measure::Moment;

/// Sending takes several turns of the scheduler. With tokio's 1,024 events a tick, each turn would queue behind every
/// stream that has a token ready.
pub const EVENTS_PER_TICK: usize = 8;
/// When this many pieces wait at once, the sockets may hold a backlog.
const BACKLOG_THRESHOLD: usize = 5;
/// How many waiting pieces are read each time that the sockets' backlog has been cleared. A first token waits for
/// about this many reads, and each round costs two system calls.
const READS_PER_ROUND: usize = 6;
/// Past this, streams are served whatever the backlog, so that an overloaded client shows as late sends.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

/// A reply with a piece to collect.
pub trait Collect: Send + Sync {
    fn collect(self: Arc<Self>, now: Moment);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    AtOnce,
    CanWait,
}

pub struct ReadScheduler {
    pub clock: Clock,
    pub stall_detector: StallDetector,
    /// One for each timing thread.
    workers: Vec<WorkerQueue>,
}

#[derive(Default)]
struct WorkerQueue {
    queues: Mutex<Queues>,
    wakeup: Notify,
}

#[derive(Default)]
struct Queues {
    urgent: VecDeque<Arc<dyn Collect>>,
    waiting: VecDeque<(Moment, Arc<dyn Collect>)>,
}

impl ReadScheduler {
    /// Its tasks last as long as the runtime.
    pub fn start(runtime: &tokio::runtime::Handle, clock: Clock) -> io::Result<Arc<Self>> {
        let workers = (0..runtime.metrics().num_workers()).map(|_| WorkerQueue::default()).collect();
        let read_scheduler = Arc::new(Self { stall_detector: StallDetector::new(clock.now()), clock, workers });
        for index in 0..read_scheduler.workers.len() {
            let read_scheduler = read_scheduler.clone();
            runtime.spawn(async move { read_scheduler.workers[index].serve(&read_scheduler.clock).await });
        }
        let _entered = runtime.enter();
        let (watched, timer) = (read_scheduler.clone(), Timer::new()?);
        runtime.spawn(async move { watched.stall_detector.watch(&watched.clock, timer).await });
        Ok(read_scheduler)
    }

    pub fn post(&self, reply: Arc<dyn Collect>, at: Moment, urgency: Urgency) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let worker = &self.workers[THREAD.with(|number| number % self.workers.len())];
        let mut queues = worker.queues();
        let is_first = match urgency {
            Urgency::AtOnce => queues.urgent.is_empty(),
            Urgency::CanWait => queues.waiting.is_empty(),
        };
        match urgency {
            Urgency::AtOnce => queues.urgent.push_back(reply),
            Urgency::CanWait => queues.waiting.push_back((at, reply)),
        }
        drop(queues);
        if is_first {
            worker.wakeup.notify_one();
        }
    }
}

impl WorkerQueue {
    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(&self, clock: &Clock) {
        let mut barrier = None;
        loop {
            if self.queues().waiting.is_empty() {
                self.wakeup.notified().await;
            }
            rest_of_tick().await;
            self.serve_urgent(clock);
            if self.should_wait(clock.now()) {
                // With no file descriptor left for the pipe, replies are read in order of arrival.
                barrier = barrier.or_else(|| PollBarrier::new().ok());
                if let Some(barrier) = &mut barrier {
                    tokio::select! {
                        biased;
                        _ = barrier.round_trip() => {}
                        () = self.keep_serving_urgent(clock) => {}
                    }
                }
            }
            self.serve_waiting(clock);
        }
    }

    fn should_wait(&self, now: Moment) -> bool {
        let waiting = &self.queues().waiting;
        waiting.len() >= BACKLOG_THRESHOLD && waiting.front().is_some_and(|(since, _)| now - *since < LONGEST_WAIT)
    }

    async fn keep_serving_urgent(&self, clock: &Clock) {
        loop {
            self.wakeup.notified().await;
            self.serve_urgent(clock);
        }
    }

    fn serve_urgent(&self, clock: &Clock) {
        loop {
            let Some(reply) = self.queues().urgent.pop_front() else { break };
            reply.collect(clock.now());
        }
    }

    fn serve_waiting(&self, clock: &Clock) {
        let now = clock.now();
        for served in 0.. {
            let is_next = |(since, _): &mut (Moment, _)| served < READS_PER_ROUND || now - *since >= LONGEST_WAIT;
            let Some((_, reply)) = self.queues().waiting.pop_front_if(is_next) else { break };
            reply.collect(if served < READS_PER_ROUND { now } else { clock.now() });
        }
    }
}

/// Lets the tasks that are already awake run first. Unlike `yield_now`, it asks the kernel for no new events.
async fn rest_of_tick() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Waits until all earlier socket events have been handled, by sending a byte through a pipe. The kernel reports
/// events in order, so the byte arrives after them.
struct PollBarrier(PipeWriter, Receiver);

impl PollBarrier {
    fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self(writer, Receiver::from_owned_fd(reader.into())?))
    }

    async fn round_trip(&mut self) -> io::Result<()> {
        self.0.write_all(&[0])?;
        self.1.readable().await?;
        // Its readiness must be cleared, or the next byte would be seen without passing through the kernel's queue.
        let _ = self.1.try_io(|| {
            rustix::io::read(&self.1, &mut [0; 8])?;
            Err::<(), _>(io::ErrorKind::WouldBlock.into())
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::runtime::Handle;
    use tokio::sync::mpsc;

    use super::*;

    struct Numbered(usize, mpsc::UnboundedSender<usize>);

    impl Collect for Numbered {
        fn collect(self: Arc<Self>, _: Moment) {
            self.1.send(self.0).unwrap();
        }
    }

    /// Posts replies 0 to 99, which can wait and arrived at moment zero. Once the first has been collected, a socket
    /// gets data, whose reader posts an urgent reply 100. Gives the order in which they were collected.
    async fn order_of_service(clock: Clock) -> Vec<usize> {
        let read_scheduler = ReadScheduler::start(&Handle::current(), clock).unwrap();
        let (sender, mut collected) = mpsc::unbounded_channel();
        let post = move |number, urgency| {
            read_scheduler.post(Arc::new(Numbered(number, sender.clone())), Moment::default(), urgency);
        };
        (0..100).for_each(|number| post(number, Urgency::CanWait));
        let mut order = vec![collected.recv().await.unwrap()];
        PollBarrier::new().unwrap().round_trip().await.unwrap();
        post(100, Urgency::AtOnce);
        while order.len() <= 100 {
            order.push(collected.recv().await.unwrap());
        }
        order
    }

    #[tokio::test]
    async fn an_urgent_reply_overtakes_the_backlog_which_keeps_its_order() {
        let mut order = tokio::spawn(order_of_service(Clock::new(None))).await.unwrap();
        let place = order.iter().position(|number| *number == 100).unwrap();
        assert!(place <= 4 * READS_PER_ROUND, "{order:?}");
        order.remove(place);
        assert!(order.into_iter().eq(0..100));
    }

    #[tokio::test]
    async fn nothing_overtakes_those_that_have_waited_too_long() {
        let clock = Clock::new(None);
        clock.start().await;
        tokio::time::sleep(2 * LONGEST_WAIT).await;
        assert!(tokio::spawn(order_of_service(clock)).await.unwrap().into_iter().eq(0..=100));
    }
}
