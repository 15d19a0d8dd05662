//! Turns what a server says about a fault into a failure: its own words, on one short line, without secrets.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;

use super::json::Raw;
use super::tally::Tally;
use crate::measure::{ErrorKind, Failure};
use crate::plan::{HIDDEN, Target};

/// The most of a body that is kept for a message, in bytes.
pub const KEPT: usize = 16 << 10;
const SHOWN_CHARACTERS: usize = 300;
/// Hiding a header value such as `1` or `json` would garble messages and protect nothing.
const SHORTEST_SECRET: usize = 6;

/// Every shape in which servers report an error.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Complaint<'a> {
    error: Raw<'a>,
    message: Raw<'a>,
    detail: Raw<'a>,
    object: Raw<'a>,
    r#type: Raw<'a>,
}

impl<'a> Complaint<'a> {
    fn read(json: &'a str) -> Option<Self> {
        json.trim_start().starts_with('{').then(|| serde_json::from_str(json).ok())?
    }
}

/// The error that an event reports, if it does.
pub fn reported(event: &str) -> Option<Failure> {
    let complaint = Complaint::read(event)?;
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
pub fn check_batch(got: usize, asked: usize, what: &str, tally: &mut Tally) -> Result<(), Failure> {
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
        let Some(complaint) = Complaint::read(report.0) else { break };
        let parts = [complaint.message, complaint.error, complaint.detail];
        let Some(inner) = parts.into_iter().find(|part| part.is_set() && part.0 != "true") else { break };
        report = inner;
    }
    if report.text().is_empty() { start_of(report.0).to_owned() } else { report.text().take(KEPT).collect() }
}

pub fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(KEPT)]
}

/// Servers quote keys back. They are hidden before a message is cut, as half of one could not be found later.
#[derive(Clone)]
pub struct Redactor(Arc<Vec<String>>);

impl Redactor {
    pub fn new(target: &Target) -> Self {
        let values = target.api_key.iter().chain(target.headers.values()).map(|secret| secret.expose());
        // The last word of `Bearer KEY` is quoted by itself too.
        let values = values.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]).map(str::to_owned);
        let mut secrets: Vec<String> = values.chain(target.url.iter().flat_map(|url| url.secrets())).collect();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(Arc::new(secrets))
    }

    pub fn tidy(&self, failure: Failure) -> Failure {
        let hidden = self.0.iter().fold(failure.message, |message, secret| message.replace(secret, HIDDEN));
        let words = hidden.split(|character: char| character.is_whitespace() || character.is_control());
        let mut line = words.filter(|word| !word.is_empty()).take(SHOWN_CHARACTERS).join(" ");
        if let Some((end, _)) = line.char_indices().nth(SHOWN_CHARACTERS) {
            line = format!("{}...", &line[..end]);
        }
        Failure::new(failure.kind, line)
    }
}
