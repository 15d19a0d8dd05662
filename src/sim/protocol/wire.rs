//! What each protocol implements.

use std::fmt::Display;

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;

/// The length of a reply if the request sets none, unless its protocol has a default of its own.
pub const DEFAULT_OUTPUT_TOKENS: u32 = 128;
pub const DONE: &str = "data: [DONE]\n\n";

/// A value holds one request's options for the format of its reply. The defaults are those of vLLM's OpenAI routes.
pub trait Protocol: Send + 'static {
    fn stream_type() -> &'static str
    where
        Self: Sized,
    {
        "text/event-stream"
    }

    /// The status for a request that it refuses.
    fn invalid_status() -> u16
    where
        Self: Sized,
    {
        400
    }

    /// The status for a full queue.
    fn overloaded_status() -> u16
    where
        Self: Sized,
    {
        503
    }

    fn read(request: &Request) -> Result<(Self, Work), String>
    where
        Self: Sized;

    /// The body of a reply that is not streamed.
    fn whole(&self, reply: &Reply) -> Value;

    /// The headers that go with `whole`.
    fn headers(&self, _: &Reply) -> HeaderMap {
        HeaderMap::new()
    }

    /// What a stream sends at once, before it has any token.
    fn opening(&self, _: &Reply) -> String {
        String::new()
    }

    /// What a stream sends for the reply's latest token.
    fn token(&self, _: &Reply) -> String {
        String::new()
    }

    /// What a stream sends after its last token.
    fn closing(&self, _: &Reply) -> String {
        String::new()
    }

    fn error(status: u16, message: &str) -> Value
    where
        Self: Sized,
    {
        let kind = match status {
            400 => "BadRequestError",
            429 => "RateLimitError",
            503 => "ServiceUnavailableError",
            _ => "InternalServerError",
        };
        json!({ "error": { "message": message, "type": kind, "param": null, "code": status } })
    }

    /// The end of a stream that has failed; `None` if the protocol can only close the connection.
    fn error_event(status: u16, message: &str) -> Option<String>
    where
        Self: Sized,
    {
        Some(data(Self::error(status, message)) + DONE)
    }

    /// Whether a refusal of this request has status 200 and is an `error_event`.
    fn refuses_inside_stream(_: &Request) -> bool
    where
        Self: Sized,
    {
        false
    }
}

/// A protocol without its type, so that the request handler is compiled once and not for each protocol.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub stream_type: &'static str,
    pub invalid_status: u16,
    pub overloaded_status: u16,
    pub read: fn(&Request) -> Result<Accepted, String>,
    pub error: fn(u16, &str) -> Value,
    pub error_event: fn(u16, &str) -> Option<String>,
    pub refuses_inside_stream: fn(&Request) -> bool,
}

type Accepted = (Box<dyn Protocol>, Work);

impl Endpoint {
    pub fn of<P: Protocol>() -> Self {
        Self {
            stream_type: P::stream_type(),
            invalid_status: P::invalid_status(),
            overloaded_status: P::overloaded_status(),
            read: |request| {
                let (protocol, work) = P::read(request)?;
                Ok((Box::new(protocol), work))
            },
            error: P::error,
            error_event: P::error_event,
            refuses_inside_stream: P::refuses_inside_stream,
        }
    }
}

/// A server-sent event.
pub fn data(payload: impl Display) -> String {
    format!("data: {payload}\n\n")
}

/// A server-sent event that is named for its payload's `type`.
pub fn named_event(payload: &Value) -> String {
    format!("event: {}\ndata: {payload}\n\n", payload["type"].as_str().unwrap_or_default())
}
