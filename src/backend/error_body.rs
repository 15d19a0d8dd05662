//! Turns a server's error into a failure that keeps the server's message.

use serde::Deserialize;

use super::json::{Raw, ends_of};
use crate::measure::{ErrorKind, Failure};

/// Every shape in which servers report an error.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ErrorBody<'a> {
    error: Raw<'a>,
    message: Raw<'a>,
    detail: Raw<'a>,
    object: Raw<'a>,
    r#type: Raw<'a>,
}

impl<'a> ErrorBody<'a> {
    fn read(json: &'a str) -> Option<Self> {
        json.trim_start().starts_with('{').then(|| serde_json::from_str(json).ok())?
    }
}

/// The error that an event reports, if it does.
pub fn reported(event: &str) -> Option<Failure> {
    let error_body = ErrorBody::read(event)?;
    let is_error =
        error_body.error.is_set() || [error_body.object, error_body.r#type].iter().any(|tag| tag.0 == "\"error\"");
    is_error.then(|| in_stream(event))
}

pub fn in_stream(error: &str) -> Failure {
    Failure::new(ErrorKind::ServerError, innermost_message(error))
}

/// For a status that is not 2xx.
pub fn from_status(status: u16, body: &str) -> Failure {
    let kind = match status {
        429 => ErrorKind::Http429,
        400..500 => ErrorKind::Http4xx,
        500..600 => ErrorKind::Http5xx,
        _ => ErrorKind::BadResponse,
    };
    let message = match status {
        300..400 => "a redirect, which is never followed; set `url` to where it leads".to_owned(),
        _ => innermost_message(body),
    };
    Failure::new(
        kind,
        if message.is_empty() { format!("status {status}") } else { format!("status {status}: {message}") },
    )
}

/// The innermost message of an error body, or else the body itself.
fn innermost_message(body: &str) -> String {
    let mut body_part = Raw(body.trim());
    // Gateways wrap one error in another, but never deeply.
    for _ in 0..4 {
        let Some(error_body) = ErrorBody::read(body_part.0) else { break };
        let parts = [error_body.message, error_body.error, error_body.detail];
        let Some(inner) = parts.into_iter().find(|part| part.is_set() && part.0 != "true") else { break };
        body_part = inner;
    }
    if body_part.text().is_empty() { ends_of(body_part.0) } else { ends_of(&body_part.text().collect::<String>()) }
}
