//! The HTTP client, with nothing switched on that the user did not ask for, and what its errors mean.

use std::error::Error;
use std::io;
use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderValue};
use reqwest::{Client, ClientBuilder, Proxy, Response, redirect, retry};
use rustix::io::Errno;
use rustls::ClientConfig;
use url::Url;

use super::resolver::Resolver;
use super::tls;
use crate::measure::{ErrorKind, Failure};
use crate::plan::Transport;

/// Below the 5 s after which uvicorn and llama.cpp close an idle connection, or a request could race the close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Makes clients for one server. They share its resolved addresses and TLS sessions, and no connections.
pub struct ClientSettings {
    pub tls: ClientConfig,
    pub proxy: Option<Proxy>,
    pub http2: bool,
    resolver: Resolver,
}

impl ClientSettings {
    pub fn new(transport: &Transport, url: &Url) -> Result<Self, String> {
        let proxy = transport.proxy.as_ref().map(|proxy| Proxy::all(proxy.expose().clone())).transpose();
        Ok(Self {
            tls: tls::config(transport, url)?,
            proxy: proxy.map_err(|error| format!("`proxy`: {}", causes(&error)))?,
            http2: transport.http2,
            resolver: Resolver::default(),
        })
    }

    /// A client that uses a connection again after a reply.
    pub fn pooled(&self) -> reqwest::Result<Client> {
        self.builder().build()
    }

    /// A client that opens a connection for each request.
    pub fn unpooled(&self) -> Result<Client, String> {
        self.builder().pool_max_idle_per_host(0).build().map_err(|error| setup_failure(&error))
    }

    fn builder(&self) -> ClientBuilder {
        // A compressor holds tokens back. Replies that are compressed all the same are decoded.
        let uncompressed = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]);
        let mut builder = Client::builder()
            .user_agent(concat!("benchrun/", env!("CARGO_PKG_VERSION")))
            .default_headers(uncompressed)
            .dns_resolver(self.resolver.clone())
            .retry(retry::never())
            .redirect(redirect::Policy::none())
            .no_proxy()
            .pool_idle_timeout(IDLE_TIMEOUT)
            .tcp_keepalive(None)
            .tcp_keepalive_interval(None)
            .tcp_keepalive_retries(None)
            .tls_backend_preconfigured(self.tls.clone());
        #[cfg(target_os = "linux")]
        {
            builder = builder.tcp_user_timeout(None);
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(proxy.clone());
        }
        if self.http2 { builder.http2_prior_knowledge() } else { builder.http1_only() }
    }
}

pub fn setup_failure(error: &reqwest::Error) -> String {
    format!("cannot set up the HTTP client: {}", causes(error))
}

/// reqwest removes the header once it decodes a body, so an encoding that is still named cannot be read.
pub fn check_encoding(response: &Response) -> Result<(), String> {
    let encoding = response.headers().get(CONTENT_ENCODING).map(|name| String::from_utf8_lossy(name.as_bytes()));
    match encoding.filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("identity")) {
        Some(name) => Err(format!("the reply is compressed with `{name}`; only `gzip` and `deflate` can be read")),
        None => Ok(()),
    }
}

/// A body that is not measured, such as a list of models.
pub async fn small_body(mut response: Response) -> Result<Vec<u8>, String> {
    const LIMIT: usize = 16 << 20;
    check_encoding(&response)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| causes(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > LIMIT {
            return Err("the reply is over 16 MiB".into());
        }
    }
    Ok(body)
}

pub fn failure(error: &reqwest::Error) -> Failure {
    const OUR_LIMITS: [Errno; 5] = [Errno::MFILE, Errno::NFILE, Errno::ADDRNOTAVAIL, Errno::NOBUFS, Errno::NOMEM];
    let errno = chain(error).find_map(|cause| Errno::from_io_error(cause.downcast_ref::<io::Error>()?));
    let kind = if error.is_builder() || errno.is_some_and(|errno| OUR_LIMITS.contains(&errno)) {
        ErrorKind::Client
    } else if error.is_connect() {
        ErrorKind::Connect
    } else if chain(error).any(is_malformed_reply) {
        ErrorKind::BadResponse
    } else {
        ErrorKind::Disconnected
    };
    Failure::new(kind, causes(error))
}

/// hyper reports a broken head, and the decompressor a broken body.
fn is_malformed_reply(cause: &(dyn Error + 'static)) -> bool {
    let is_bad_data = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData;
    cause.downcast_ref().is_some_and(hyper::Error::is_parse) || cause.downcast_ref().is_some_and(is_bad_data)
}

/// The innermost cause. The outer ones only name layers of the client, and the outermost holds the URL.
pub fn causes(error: &reqwest::Error) -> String {
    match chain(error).last() {
        Some(cause) => cause.to_string(),
        None if error.is_timeout() => "no reply in time".into(),
        None => "the request failed".into(),
    }
}

pub fn chain(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}
