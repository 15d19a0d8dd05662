//! One request and its reply, within their time limits.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Request;
use tokio::time::{Sleep, sleep_until};

use super::client;
use super::read_scheduler::Collect;
use super::stream::{Body, End, Ending, Stream};
use crate::backend::{Reader, Reply};
use crate::engine::conversation::Context;
use crate::engine::monitor::request_progress::RequestProgress;
use crate::measure::{ErrorKind, Failure, Moment, Record};

/// How long a body may stay open after its last event. Reading it to the end lets the connection be used again.
const CLOSING_TIME: Duration = Duration::from_millis(250);
/// One `client` error makes a run inconclusive, so a short pause during a real timeout must not give one.
const LONG_PAUSE: Duration = Duration::from_secs(1);
/// Where servers and gateways name a request.
const ID_HEADERS: [&str; 4] = ["x-request-id", "request-id", "x-litellm-call-id", "x-amzn-requestid"];

pub struct Exchange<'a> {
    context: &'a Context,
    /// It gets the reply's times however the exchange ends, even by being dropped.
    record: &'a mut Record,
    stream: Option<Arc<Stream>>,
}

impl<'a> Exchange<'a> {
    pub fn new(context: &'a Context, record: &'a mut Record) -> Self {
        Self { context, record, stream: None }
    }

    pub async fn run(
        mut self,
        request: Request,
        mut reader: Reader,
        progress: RequestProgress,
    ) -> Result<Reply, Failure> {
        let Context { server, clock, read_scheduler, .. } = self.context;
        let (now, deadline) = (clock.now(), self.deadline());
        if now >= deadline {
            return Err(self.timeout());
        }
        let mut timer = pin!(sleep_until(clock.instant(deadline).into()));
        self.record.sent = Some(now);
        progress.sent_late(self.record.lag().unwrap_or_default());
        let (mut response, in_use) = tokio::select! {
            biased;
            sent = server.connections.send(request) => sent?,
            () = &mut timer => return Err(self.timeout()),
        };
        if response.status().is_success() {
            client::check_encoding(&response).map_err(|reason| Failure::new(ErrorKind::BadResponse, reason))?;
        }
        reader.begin(response.status().as_u16());
        if let Some(id) = ID_HEADERS.iter().find_map(|name| response.headers().get(*name)?.to_str().ok()) {
            reader.set_id(id);
        }
        // The headers point into the connection's read buffer, which could not be used again while they live.
        response.headers_mut().clear();

        let (stream, ending) = Stream::open(read_scheduler.clone(), response, reader, progress, deadline);
        self.stream = Some(stream.clone());
        let end = self.await_end(&stream, ending, timer).await?;
        if let End::Deadline = end {
            return Err(self.timeout());
        }
        let Some(Body { timings, mut reader, mut response, .. }) = stream.close() else { return Err(self.timeout()) };
        let (last_byte, outcome) = (timings.last_byte(), reader.finish());
        timings.save_to(self.record);
        reader.settle(outcome.as_ref().ok(), self.record);
        if let End::LastEvent = end {
            let rest = async { while let Ok(Some(_)) = response.chunk().await {} };
            let _ = Box::pin(tokio::time::timeout(CLOSING_TIME, rest)).await;
        }
        let reply = outcome?;
        server.connections.release(in_use, || server.health_request()).await?;
        self.record.last_token.get_or_insert(last_byte);
        Ok(reply)
    }

    /// Resetting the timer at each token would cost more than letting it fire early now and then.
    async fn await_end(
        &self,
        stream: &Arc<Stream>,
        mut ending: Ending,
        mut timer: Pin<&mut Sleep>,
    ) -> Result<End, Failure> {
        let (clock, stall_timeout) = (&self.context.clock, self.context.server.target.stall_timeout);
        loop {
            let now = clock.now();
            let limit = self.deadline().min(stream.last_token().unwrap_or(now) + stall_timeout);
            if now >= limit {
                return ending.try_recv().unwrap_or(Ok(End::Deadline));
            }
            timer.as_mut().reset(clock.instant(limit).into());
            tokio::select! {
                biased;
                Ok(end) = &mut ending => return end,
                // A token that has arrived but has not been read yet is no stall.
                () = &mut timer => stream.clone().collect(clock.now()),
            }
        }
    }

    fn deadline(&self) -> Moment {
        let timeout = self.record.due + self.context.server.target.timeout;
        self.record.hangs_up_at().map_or(timeout, |at| at.min(timeout))
    }

    fn timeout(&self) -> Failure {
        let (target, record, now) = (&self.context.server.target, &*self.record, self.context.clock.now());
        let has_stalled = now < self.deadline();
        let limit = if has_stalled { target.stall_timeout } else { target.timeout };
        if self.context.read_scheduler.stall_detector.unseen_for(now) >= LONG_PAUSE.max(limit / 2) {
            return Failure::new(
                ErrorKind::Client,
                "benchrun was paused or too busy to read for most of the time limit",
            );
        }
        let message = match record.sent {
            Some(_) if has_stalled => {
                format!("the reply stalled: no output for {:?} (`stall_timeout`)", target.stall_timeout)
            }
            Some(_) => format!("no whole reply within {:?} (`timeout`)", target.timeout),
            None if record.hangs_up_at() == Some(self.deadline()) => "not sent within its `abandon_after`".into(),
            None => format!("not sent within {:?} of being due (`timeout`)", target.timeout),
        };
        let waited_for_slot = record.admitted.is_some_and(|admitted| admitted > record.due);
        Failure::new(
            if record.sent.is_some() || waited_for_slot { ErrorKind::Timeout } else { ErrorKind::Client },
            message,
        )
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if let Some(Body { timings, reader, .. }) = self.stream.take().and_then(|stream| stream.close()) {
            timings.save_to(self.record);
            reader.settle(None, self.record);
        }
    }
}
