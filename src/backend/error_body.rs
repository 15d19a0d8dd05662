//! Turns what a server says about a fault into a failure, in its own words.

use serde::Deserialize;

use super::json::Raw;
use super::reply_state::ReplyState;
use crate::measure::{ErrorKind, Failure};

/// The most of a body that is kept for a message, in bytes.
pub const KEPT: usize = 16 << 10;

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
    let complaint = ErrorBody::read(event)?;
    let is_error =
        complaint.error.is_set() || [complaint.object, complaint.r#type].iter().any(|tag| tag.0 == "\"error\"");
    is_error.then(|| in_stream(event))
}

pub fn in_stream(report: &str) -> Failure {
    Failure::new(ErrorKind::ServerError, words(report))
}

/// A generation that the server gave up on can end as tidily as one that it completed.
pub fn check_finish_reason(reason: &str) -> Result<(), Failure> {
    if ["abort", "aborted", "error", "cancelled"].iter().any(|bad| reason.eq_ignore_ascii_case(bad)) {
        return Err(Failure::new(ErrorKind::ServerError, format!("the server gave the finish reason `{reason}`")));
    }
    Ok(())
}

/// A server that does only part of a batch would look faster than it is.
pub fn check_batch(got: usize, asked: usize, what: &str, tally: &mut ReplyState) -> Result<(), Failure> {
    if (1..asked).contains(&got) {
        return Err(Failure::new(
            ErrorKind::BadResponse,
            format!("the reply holds {got} of the {asked} {what} asked for"),
        ));
    }
    if got > 0 {
        tally.uncounted_answer();
    }
    Ok(())
}

/// For a status that is not 2xx.
pub fn refusal(status: u16, body: &str) -> Failure {
    let kind = match status {
        429 => ErrorKind::Http429,
        400..500 => ErrorKind::Http4xx,
        500..600 => ErrorKind::Http5xx,
        _ => ErrorKind::BadResponse,
    };
    let said = match status {
        300..400 => "a redirect, which is never followed; set `url` to where it leads".to_owned(),
        _ => words(body),
    };
    Failure::new(kind, if said.is_empty() { format!("status {status}") } else { format!("status {status}: {said}") })
}

/// The innermost message of an error body, or else the body itself.
fn words(body: &str) -> String {
    let mut report = Raw(body.trim());
    // Gateways wrap one error in another, but never deeply.
    for _ in 0..4 {
        let Some(complaint) = ErrorBody::read(report.0) else { break };
        let parts = [complaint.message, complaint.error, complaint.detail];
        let Some(inner) = parts.into_iter().find(|part| part.is_set() && part.0 != "true") else { break };
        report = inner;
    }
    if report.text().is_empty() { start_of(report.0).to_owned() } else { report.text().take(KEPT).collect() }
}

pub fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(KEPT)]
}
