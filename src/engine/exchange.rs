//! One request and its reply. This is the timing path: bytes are stamped as they arrive, and parsed after.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use reqwest::{Request, Response};
use tokio::time::{Sleep, sleep_until};

use super::client;
use super::clock::Clock;
use super::server::Server;
use crate::backend::{Output, Reader, Reply};
use crate::measure::{ErrorKind, Failure, Moment, Record};

/// How long a body may stay open after its last event. Reading it to the end lets the connection be used again.
const CLOSING_TIME: Duration = Duration::from_millis(250);
const RECENT_GAPS: usize = 12;

pub struct Exchange<'a, F> {
    pub server: &'a Server,
    pub clock: &'a Clock,
    /// Its times are filled in as they happen.
    pub record: &'a mut Record,
    pub on_first_token: F,
}

/// All that an ordinary token touches. With a thousand streams open, most of a token's cost is fetching its stream's
/// state into the processor's cache, so this is kept together and the record and the alarm are left alone.
struct Stream {
    response: Response,
    reader: Reader,
    last_byte: Moment,
    last_token: Option<Moment>,
    has_answer: bool,
    /// The alarm will wake this task, and not before this time.
    alarm_set_for: Moment,
    recent_gaps: [u32; RECENT_GAPS],
    recent_count: usize,
}

enum End {
    LastEvent,
    Body,
}

impl<F: Fn(Moment)> Exchange<'_, F> {
    pub async fn run(mut self, request: Request, mut reader: Reader) -> Result<Reply, Failure> {
        let (now, deadline) = (self.clock.now(), self.deadline());
        if now >= deadline {
            return Err(self.timeout());
        }
        let mut alarm = pin!(sleep_until(self.clock.instant(deadline).into()));
        self.record.sent = Some(now);
        let mut response = tokio::select! {
            biased;
            response = self.server.client.execute(request) => response.map_err(|error| client::failure(&error))?,
            () = &mut alarm => return Err(self.timeout()),
        };
        reader.begin(response.status().as_u16());
        // The headers point into the connection's read buffer, which could not be used again while they live.
        response.headers_mut().clear();

        let mut stream = Stream {
            response,
            reader,
            last_byte: now,
            last_token: None,
            has_answer: false,
            alarm_set_for: now,
            recent_gaps: [0; RECENT_GAPS],
            recent_count: 0,
        };
        let end = poll_fn(|context| self.poll_body(&mut stream, alarm.as_mut(), context)).await;
        self.catch_up(&mut stream);
        if let End::LastEvent = end? {
            let rest = async { while let Ok(Some(_)) = stream.response.chunk().await {} };
            let _ = Box::pin(tokio::time::timeout(CLOSING_TIME, rest)).await;
        }
        let reply = stream.reader.finish()?;
        self.record.last_token.get_or_insert(stream.last_byte);
        Ok(reply)
    }

    fn poll_body(
        &mut self,
        stream: &mut Stream,
        mut alarm: Pin<&mut Sleep>,
        context: &mut Context,
    ) -> Poll<Result<End, Failure>> {
        let mut woke_for_bytes = false;
        loop {
            let Poll::Ready(chunk) = pin!(stream.response.chunk()).poll(context) else { break };
            let bytes = match chunk {
                Ok(Some(bytes)) => bytes,
                // The status says more than a cut in the body of an error does.
                Err(error) if stream.response.status().is_success() => {
                    return Poll::Ready(Err(client::failure(&error)));
                }
                Ok(None) | Err(_) => return Poll::Ready(Ok(End::Body)),
            };
            (stream.last_byte, woke_for_bytes) = (self.clock.now(), true);
            if stream.last_byte >= stream.alarm_set_for
                && stream.last_byte >= self.record.due + self.server.target.timeout
            {
                return Poll::Ready(Err(self.timeout()));
            }
            let output = stream.reader.feed(&bytes)?;
            self.stamp(stream, output);
            if output.ended {
                return Poll::Ready(Ok(End::LastEvent));
            }
        }
        if woke_for_bytes && stream.last_byte < stream.alarm_set_for {
            return Poll::Pending;
        }
        // Moving the alarm at each token would cost more than letting it ring early now and then.
        self.catch_up(stream);
        stream.alarm_set_for = self.deadline();
        alarm.as_mut().reset(self.clock.instant(stream.alarm_set_for).into());
        if self.clock.now() >= stream.alarm_set_for || alarm.poll(context).is_ready() {
            return Poll::Ready(Err(self.timeout()));
        }
        Poll::Pending
    }

    /// Events that arrive together share one time.
    fn stamp(&mut self, stream: &mut Stream, output: Output) {
        let at = stream.last_byte;
        for _ in 0..output.events {
            let Some(previous) = stream.last_token.replace(at) else {
                self.record.first_token = Some(at);
                (self.on_first_token)(at);
                // From here on `stall_timeout` applies, so the alarm must be set again.
                stream.alarm_set_for = at;
                continue;
            };
            if stream.recent_count == RECENT_GAPS {
                self.catch_up(stream);
            }
            stream.recent_gaps[stream.recent_count] = (at - previous).as_micros().try_into().unwrap_or(u32::MAX);
            stream.recent_count += 1;
        }
        if output.events > 0 && output.answer && !stream.has_answer {
            (stream.has_answer, self.record.first_answer) = (true, Some(at));
        }
    }

    fn catch_up(&mut self, stream: &mut Stream) {
        self.record.last_token = stream.last_token;
        self.record.gaps.extend_from_slice(&stream.recent_gaps[..std::mem::take(&mut stream.recent_count)]);
    }

    fn deadline(&self) -> Moment {
        let whole = self.record.due + self.server.target.timeout;
        self.record.last_token.map_or(whole, |last| whole.min(last + self.server.target.stall_timeout))
    }

    fn timeout(&self) -> Failure {
        let (target, record) = (&self.server.target, &*self.record);
        let message = match record.sent {
            Some(_) if self.clock.now() < record.due + target.timeout => {
                format!("the reply stalled: no output for {:?} (`stall_timeout`)", target.stall_timeout)
            }
            Some(_) => format!("no whole reply within {:?} (`timeout`)", target.timeout),
            None => format!("not sent within {:?} of being due (`timeout`)", target.timeout),
        };
        let waited_for_slot = record.admitted.is_some_and(|admitted| admitted > record.due);
        Failure::new(
            if record.sent.is_some() || waited_for_slot { ErrorKind::Timeout } else { ErrorKind::Client },
            message,
        )
    }
}
