//! The connections that carry the load to one server, over either version of HTTP.

use reqwest::{Request, Response};
use url::Url;

use super::client::{self, ClientSettings};
use super::{http1, http2};
use crate::measure::Failure;

pub struct Connections {
    settings: ClientSettings,
    pool: Pool,
}

enum Pool {
    Http1(http1::Pool),
    Http2(http2::Pool),
}

/// What a request keeps until its reply has been read.
#[derive(Default)]
pub struct InUse {
    _stream: Option<http2::Lease>,
    trial: Option<Box<http1::Trial>>,
}

impl Connections {
    pub fn new(settings: ClientSettings) -> Result<Self, String> {
        let pool =
            if settings.http2 { Pool::Http2(http2::Pool::new()) } else { Pool::Http1(http1::Pool::new(&settings)?) };
        Ok(Self { settings, pool })
    }

    /// Call it once the server is ready, before any load.
    pub async fn read_limits(&mut self, url: &Url) {
        if let Pool::Http2(pool) = &mut self.pool {
            pool.read_stream_limit(&self.settings, url).await;
        }
    }

    pub async fn send(&self, request: Request) -> Result<(Response, InUse), Failure> {
        let sent = match &self.pool {
            Pool::Http1(pool) => {
                let sent = pool.send(&self.settings, request).await;
                sent.map(|(response, trial)| (response, InUse { trial, ..InUse::default() }))
            }
            // Boxed, so that it adds nothing to the size of each request's task over HTTP/1.1.
            Pool::Http2(pool) => {
                let sent = Box::pin(pool.send(&self.settings, request)).await;
                sent.map(|(response, lease)| (response, InUse { _stream: Some(lease), ..InUse::default() }))
            }
        };
        sent.map_err(|error| client::failure(&error))
    }

    /// Fails if the request was sent twice, and the first failure turns out to have been the server's.
    /// `check` makes a request that generates nothing.
    pub async fn release(&self, in_use: InUse, check: impl FnOnce() -> Option<Request>) -> Result<(), Failure> {
        match (&self.pool, in_use.trial) {
            (Pool::Http1(pool), Some(trial)) => Box::pin(pool.conclude(*trial, check())).await,
            _ => Ok(()),
        }
    }
}
