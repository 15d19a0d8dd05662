//! One request and its reply. This is the timing path: bytes are stamped as they arrive, and parsed after.

use std::pin::{Pin, pin};
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Request, Response};
use tokio::time::{Sleep, sleep_until};

use super::client;
use super::clock::Clock;
use super::server::Server;
use crate::backend::{Output, Reader, Reply};
use crate::measure::{ErrorKind, Failure, Moment, Record};

/// How long a body may stay open after its last event. Reading it to the end lets the connection be used again.
const CLOSING_TIME: Duration = Duration::from_millis(250);

pub struct Exchange<'a, F> {
    pub server: &'a Server,
    pub clock: &'a Clock,
    /// Its times are filled in as they happen.
    pub record: &'a mut Record,
    pub on_first_token: F,
}

impl<F: Fn(Moment)> Exchange<'_, F> {
    pub async fn run(mut self, request: Request, mut reader: Reader) -> Result<Reply, Failure> {
        let now = self.clock.now();
        if now >= self.deadline() {
            return Err(self.timeout());
        }
        let mut alarm = pin!(sleep_until(self.clock.instant(self.deadline()).into()));
        self.record.sent = Some(now);
        let mut response = tokio::select! {
            biased;
            response = self.server.client.execute(request) => response.map_err(|error| client::failure(&error))?,
            () = &mut alarm => return Err(self.timeout()),
        };
        reader.begin(
            response.status().as_u16(),
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()),
        );
        // The headers point into the connection's read buffer, which could not be used again while they live.
        response.headers_mut().clear();

        let last_byte = self.read_body(&mut response, &mut reader, alarm).await?;
        let reply = reader.finish()?;
        self.record.last_token.get_or_insert(last_byte);
        Ok(reply)
    }

    async fn read_body(
        &mut self,
        response: &mut Response,
        reader: &mut Reader,
        mut alarm: Pin<&mut Sleep>,
    ) -> Result<Moment, Failure> {
        let mut last_byte = self.clock.now();
        loop {
            let chunk = tokio::select! {
                biased;
                chunk = response.chunk() => chunk,
                // Moving the alarm at each token would cost more than letting it ring early now and then.
                () = &mut alarm => {
                    if self.clock.now() >= self.deadline() {
                        return Err(self.timeout());
                    }
                    alarm.as_mut().reset(self.clock.instant(self.deadline()).into());
                    continue;
                }
            };
            let bytes = match chunk {
                Ok(Some(bytes)) => bytes,
                // The status says more than a cut in the body of an error does.
                Err(error) if response.status().is_success() => return Err(client::failure(&error)),
                Ok(None) | Err(_) => return Ok(last_byte),
            };
            last_byte = self.clock.now();
            // A server that never pauses would never let the alarm ring.
            if last_byte >= self.record.due + self.server.target.timeout {
                return Err(self.timeout());
            }
            let output = reader.feed(&bytes)?;
            drop(bytes);
            if self.stamp(output, last_byte) {
                alarm.as_mut().reset(self.clock.instant(self.deadline()).into());
            }
            if output.ended {
                let rest = async { while let Ok(Some(_)) = response.chunk().await {} };
                let _ = tokio::time::timeout(CLOSING_TIME, rest).await;
                return Ok(last_byte);
            }
        }
    }

    /// Events that arrive together share one time. Says whether these were the first.
    fn stamp(&mut self, output: Output, at: Moment) -> bool {
        if output.events == 0 {
            return false;
        }
        let record = &mut *self.record;
        let previous = record.last_token.replace(at);
        match previous {
            Some(previous) => record.gaps.push((at - previous).as_micros().try_into().unwrap_or(u32::MAX)),
            None => {
                record.first_token = Some(at);
                (self.on_first_token)(at);
            }
        }
        record.gaps.extend(std::iter::repeat_n(0, output.events as usize - 1));
        if output.answer {
            record.first_answer.get_or_insert(at);
        }
        previous.is_none()
    }

    fn deadline(&self) -> Moment {
        let whole = self.record.due + self.server.target.timeout;
        self.record.last_token.map_or(whole, |last| whole.min(last + self.server.target.stall_timeout))
    }

    fn timeout(&self) -> Failure {
        let (target, record) = (&self.server.target, &*self.record);
        let message = match record.sent {
            _ if self.deadline() < record.due + target.timeout => {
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
