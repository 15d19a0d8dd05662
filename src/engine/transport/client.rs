//! The HTTP client, with nothing switched on that the user did not ask for, and what its errors mean.

use std::error::Error;
use std::io;
use std::path::Path;
use std::time::Duration;

use reqwest::{Certificate, Client, Identity, Proxy, Response, redirect, retry};
use rustix::io::Errno;
use url::Url;

use super::resolver::Resolver;
use crate::measure::{ErrorKind, Failure};
use crate::plan::Transport;

/// Below the 5 s after which uvicorn and llama.cpp close an idle connection, or a request could race the close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub fn build(transport: &Transport, url: &Url) -> Result<Client, String> {
    let mut builder = Client::builder()
        .user_agent(concat!("benchrun/", env!("CARGO_PKG_VERSION")))
        .dns_resolver(Resolver::default())
        .retry(retry::never())
        .redirect(redirect::Policy::none())
        .no_proxy()
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tcp_keepalive(None)
        .tcp_keepalive_interval(None)
        .tcp_keepalive_retries(None)
        .tls_danger_accept_invalid_certs(transport.insecure);
    #[cfg(target_os = "linux")]
    {
        builder = builder.tcp_user_timeout(None);
    }
    builder = if transport.http2 { builder.http2_prior_knowledge() } else { builder.http1_only() };
    if let Some(proxy) = &transport.proxy {
        builder =
            builder.proxy(Proxy::all(proxy.expose().clone()).map_err(|error| format!("`proxy`: {}", causes(&error)))?);
    }
    if let Some(path) = &transport.client_cert {
        let parse = |pem: &[u8]| Identity::from_pem(pem).ok();
        builder = builder.identity(read_pem("client_cert", path, "a certificate and its private key", parse)?);
    }
    let secure_proxy = transport.proxy.as_ref().is_some_and(|proxy| proxy.expose().scheme() == "https");
    if let Some(path) = &transport.ca_cert {
        let parse = |pem: &[u8]| Certificate::from_pem_bundle(pem).ok().filter(|bundle| !bundle.is_empty());
        builder = builder.tls_certs_only(read_pem("ca_cert", path, "a certificate", parse)?);
    } else if url.scheme() == "http" && !secure_proxy {
        // Loading the system's roots takes time and memory, and fails on a machine that has none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| format!("cannot set up the HTTP client: {}", causes(&error)))
}

/// The errors leave the path out, since a private key may have been given in its place.
fn read_pem<T>(key: &str, path: &Path, contents: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Result<T, String> {
    let pem = std::fs::read(path).map_err(|error| format!("cannot read the file that `{key}` names: {error}"))?;
    parse(&pem).ok_or_else(|| format!("`{key}` is not a PEM file with {contents}"))
}

/// A body that is not measured, such as a list of models.
pub async fn small_body(mut response: Response) -> Result<Vec<u8>, String> {
    const LIMIT: usize = 16 << 20;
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
    } else if chain(error).any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse)) {
        ErrorKind::BadResponse
    } else {
        ErrorKind::Disconnected
    };
    Failure::new(kind, causes(error))
}

/// The innermost cause. The outer ones only name layers of the client, and the outermost holds the URL.
pub fn causes(error: &reqwest::Error) -> String {
    match chain(error).last() {
        Some(cause) => cause.to_string(),
        None if error.is_timeout() => "no reply in time".into(),
        None => "the request failed".into(),
    }
}

fn chain(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}
