//! HTTP/1.1 connections, which are used again unless the server turns out to close them after each reply.
//!
//! Some servers, such as llama.cpp, close without saying so. The next request can go out before the close arrives,
//! and is then lost through no fault of the server's. It must not be confused with a request that the server drops.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper_util::client::legacy::connect::HttpInfo;
use reqwest::header::{CONNECTION, HeaderValue};
use reqwest::{Client, Request, Response};

use super::client::{self, ClientSettings};
use crate::measure::{ErrorKind, Failure};

/// A request that fails later than this had reached a server that was working on it.
const CLOSE_ARRIVES_WITHIN: Duration = Duration::from_secs(1);
/// Far fewer than the ports that a system hands out, so that a new connection seldom has the port of a listed one.
const MOST_LISTED: usize = 1024;

pub struct Pool {
    pooled: Client,
    unpooled: Client,
    reuse: Mutex<Reuse>,
}

/// What the server does with a connection after a reply that does not announce a close.
enum Reuse {
    Unknown {
        /// The local address of each connection that has had such a reply.
        connections: HashSet<SocketAddr>,
        /// How many more replies have come on them.
        reuses: usize,
    },
    Keeps,
    Closes,
}

/// A request that failed as if its connection had been closed, and was sent again on a new one.
pub struct Trial {
    client: Client,
    connection: Option<SocketAddr>,
    first_failure: Failure,
}

impl Pool {
    pub fn new(settings: &ClientSettings) -> Result<Self, String> {
        let pooled = settings.pooled().map_err(|error| client::setup_failure(&error))?;
        let reuse = Reuse::Unknown { connections: HashSet::new(), reuses: 0 };
        Ok(Self { pooled, unpooled: settings.unpooled()?, reuse: Mutex::new(reuse) })
    }

    pub async fn send(
        &self,
        settings: &ClientSettings,
        request: Request,
    ) -> reqwest::Result<(Response, Option<Box<Trial>>)> {
        let (closes, copy) = match &*self.reuse() {
            Reuse::Unknown { connections, .. } if !connections.is_empty() => (false, request.try_clone()),
            reuse => (matches!(reuse, Reuse::Closes), None),
        };
        let began = Instant::now();
        let outcome = if closes { self.unpooled.execute(closing(request)) } else { self.pooled.execute(request) }.await;
        match (outcome, copy) {
            (Ok(response), _) => {
                self.observe(&response);
                Ok((response, None))
            }
            (Err(error), Some(copy)) if began.elapsed() < CLOSE_ARRIVES_WITHIN => {
                Box::pin(self.send_again(settings, copy, error)).await
            }
            (Err(error), _) => Err(error),
        }
    }

    /// After the trial's reply, `check` is sent on its connection. If the server has kept that, the failure stands.
    pub async fn conclude(&self, trial: Trial, check: Option<Request>) -> Result<(), Failure> {
        let Some(mut check) = check else { return Err(trial.first_failure) };
        *check.timeout_mut() = Some(CLOSE_ARRIVES_WITHIN);
        let was_closed = match trial.client.execute(check).await {
            Ok(response) => connection_of(&response) != trial.connection,
            Err(error) => client::failure(&error).kind == ErrorKind::Disconnected && !error.is_timeout(),
        };
        *self.reuse() = if was_closed { Reuse::Closes } else { Reuse::Keeps };
        if was_closed { Ok(()) } else { Err(trial.first_failure) }
    }

    async fn send_again(
        &self,
        settings: &ClientSettings,
        request: Request,
        error: reqwest::Error,
    ) -> reqwest::Result<(Response, Option<Box<Trial>>)> {
        let first_failure = client::failure(&error);
        let closes = match *self.reuse() {
            _ if first_failure.kind != ErrorKind::Disconnected => return Err(error),
            Reuse::Keeps => return Err(error),
            Reuse::Closes => true,
            Reuse::Unknown { .. } => false,
        };
        if closes {
            return Ok((self.unpooled.execute(closing(request)).await?, None));
        }
        let client = settings.pooled()?;
        // A server that also drops a request on a new connection is failing, so nothing more is sent twice.
        let response = client.execute(request).await.inspect_err(|_| *self.reuse() = Reuse::Keeps)?;
        if announces_close(&response) {
            return Err(error);
        }
        let trial = Trial { client, connection: connection_of(&response), first_failure };
        Ok((response, Some(Box::new(trial))))
    }

    fn observe(&self, response: &Response) {
        let mut reuse = self.reuse();
        if let Reuse::Unknown { connections, reuses } = &mut *reuse
            && response.status().is_success()
            && !announces_close(response)
            && let Some(connection) = connection_of(response)
        {
            if connections.len() == MOST_LISTED {
                (*connections, *reuses) = Default::default();
            }
            *reuses += usize::from(!connections.insert(connection));
            if *reuses > connections.len() / 2 {
                *reuse = Reuse::Keeps;
            }
        }
    }

    fn reuse(&self) -> MutexGuard<'_, Reuse> {
        self.reuse.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The side that closes first keeps the port for a minute. That should be the server, or the client runs out of ports.
fn closing(mut request: Request) -> Request {
    request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    request
}

fn announces_close(response: &Response) -> bool {
    response.headers().get(CONNECTION).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close"))
}

fn connection_of(response: &Response) -> Option<SocketAddr> {
    response.extensions().get::<HttpInfo>().map(HttpInfo::local_addr)
}
