//! HTTP/2 connections: as many as the load needs, each with no more requests than the server allows on one.

use std::error::Error;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use h2::Reason;
use reqwest::{Client, Request, Response};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

use super::client::{self, ClientSettings};

const SETTINGS_TIMEOUT: Duration = Duration::from_secs(5);
/// Each connection that ends gracefully serves some of the requests that wait, so the rest may need several tries.
const MOST_SENDS_AFTER_GOAWAY: u32 = 100;
/// A server that keeps refusing is overloaded, and that must count as an error.
const MOST_SENDS_AFTER_REFUSAL: u32 = 3;

/// A reqwest client keeps one HTTP/2 connection, and queues the requests that do not fit on it. So the pool has a
/// client for each connection. A request holds a clone of its `Arc`, which therefore counts the streams in use.
pub struct Pool {
    streams_per_connection: usize,
    connections: Mutex<Vec<Arc<Client>>>,
}

/// One of a connection's streams, in use until this is dropped.
pub type Lease = Arc<Client>;

impl Pool {
    pub fn new() -> Self {
        Self { streams_per_connection: 1, connections: Mutex::default() }
    }

    /// Where the limit cannot be read, as behind a proxy, each request has a connection to itself.
    pub async fn read_stream_limit(&mut self, settings: &ClientSettings, url: &Url) {
        if settings.proxy.is_none()
            && let Ok(Ok(limit)) = tokio::time::timeout(SETTINGS_TIMEOUT, stream_limit(settings, url)).await
        {
            self.streams_per_connection = limit.max(1);
        }
    }

    /// Sends a request again only when the server says that it has not started on it (RFC 9113, section 8.7).
    pub async fn send(&self, settings: &ClientSettings, request: Request) -> reqwest::Result<(Response, Lease)> {
        let lease = self.lease(settings)?;
        let mut sends = 1;
        while let Some(copy) = request.try_clone() {
            match lease.execute(copy).await {
                Err(error) if sends < most_sends(&error) => sends += 1,
                outcome => return Ok((outcome?, lease)),
            }
        }
        Ok((lease.execute(request).await?, lease))
    }

    fn lease(&self, settings: &ClientSettings) -> reqwest::Result<Lease> {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = |client: &&Arc<Client>| Arc::strong_count(client) <= self.streams_per_connection;
        if let Some(client) = connections.iter().find(has_room) {
            return Ok(client.clone());
        }
        let client = Arc::new(settings.pooled()?);
        connections.push(client.clone());
        Ok(client)
    }
}

fn most_sends(error: &reqwest::Error) -> u32 {
    let allowed_by = |cause: &(dyn Error + 'static)| {
        // hyper cancels a request that it had not yet written when the connection ended.
        if cause.downcast_ref().is_some_and(hyper::Error::is_canceled) {
            return Some(MOST_SENDS_AFTER_GOAWAY);
        }
        let error = cause.downcast_ref::<h2::Error>().filter(|error| error.is_remote())?;
        match error.reason()? {
            Reason::NO_ERROR if error.is_go_away() => Some(MOST_SENDS_AFTER_GOAWAY),
            Reason::REFUSED_STREAM => Some(MOST_SENDS_AFTER_REFUSAL),
            _ => None,
        }
    };
    client::chain(error).find_map(allowed_by).unwrap_or(1)
}

/// reqwest does not show the server's settings, so this opens a connection of its own and sends no request.
async fn stream_limit(settings: &ClientSettings, url: &Url) -> Result<usize, Box<dyn Error + Send + Sync>> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let socket = TcpStream::connect((host, url.port_or_known_default().unwrap_or_default())).await?;
    if url.scheme() == "http" {
        return read_settings(socket).await;
    }
    let connector = TlsConnector::from(Arc::new(settings.tls.clone()));
    read_settings(connector.connect(ServerName::try_from(host.to_owned())?, socket).await?).await
}

async fn read_settings(socket: impl AsyncRead + AsyncWrite + Unpin) -> Result<usize, Box<dyn Error + Send + Sync>> {
    let (sender, mut connection) = h2::client::handshake(socket).await?;
    let mut pings = connection.ping_pong().ok_or("the connection cannot be pinged")?;
    // The settings are the server's first frame, so they come before its answer to a ping.
    tokio::select! {
        pong = pings.ping(h2::Ping::opaque()) => Ok(pong.map(|_| sender.current_max_send_streams())?),
        _ = &mut connection => Err("the connection ended".into()),
    }
}
