//! The outcome of one request: a line of `requests.jsonl`. It keeps raw instants, and durations are derived.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Moment;
pub use crate::plan::ErrorKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub scenario: Arc<str>,
    pub stage: Arc<str>,
    pub target: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Arc<str>>,
    pub model: Option<Arc<str>>,
    /// In a mix, the part that was drawn.
    pub dataset: Arc<str>,
    /// The probe of a search that sent it, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<u32>,
    /// The number of its request or conversation in the stage, or among its tenant's there, from 0.
    pub index: u64,
    /// From 1.
    pub turn: u32,
    #[serde(rename = "due_ms")]
    pub due: Moment,
    /// When it got its `max_in_flight` slot, if there is such a cap. Lag counts from here.
    #[serde(rename = "admitted_ms", default, skip_serializing_if = "Option::is_none")]
    pub admitted: Option<Moment>,
    /// `None` if it ended before it could be sent.
    #[serde(rename = "sent_ms")]
    pub sent: Option<Moment>,
    /// `None` if the reply was not streamed.
    #[serde(rename = "first_token_ms")]
    pub first_token: Option<Moment>,
    /// The first streamed output that is not reasoning.
    #[serde(rename = "first_answer_ms")]
    pub first_answer: Option<Moment>,
    /// The end of generation; for a reply that was not streamed, its last byte.
    #[serde(rename = "last_token_ms")]
    pub last_token: Option<Moment>,
    #[serde(rename = "done_ms")]
    pub done: Moment,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_lag: Option<ReadLag>,
    pub input_tokens: Option<u32>,
    /// `None` for a failure, and for a backend that generates no text.
    pub output_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    /// The start of its prompt that an earlier request had been answered on before this one was sent, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cacheable_tokens: Option<u32>,
    pub input_counted_by: Option<CountedBy>,
    pub output_counted_by: Option<CountedBy>,
    /// The prompt's length as benchrun made or measured it.
    pub asked_input_tokens: Option<u32>,
    /// The reply's length that the request asked for, over all its choices. `None` if its row left that open.
    pub asked_output_tokens: Option<u32>,
    /// Only where the output events were not simply the tokens of one sequence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_timing: Option<TokenTiming>,
    /// The server's own name for it, from a header or the reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// The dataset's row that it was made from, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// The server's word for why the reply ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    /// Set if its user was one of those who hang up on a slow reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patience: Option<Patience>,
    /// Its user did hang up. It has then neither succeeded nor failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
    pub error: Option<Failure>,
    /// Each gap between output events, in microseconds, one choice after another. They are saved apart, in `gaps.bin`.
    #[serde(skip)]
    pub gaps: Vec<u32>,
}

/// Which of a reply's tokens were made between its first output and its last. Totals are over all its choices.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenTiming {
    pub choices: u32,
    /// From each choice's first output to its last.
    #[serde(rename = "span_us")]
    pub span: u64,
    /// Reasoning that the server counted and did not stream.
    pub hidden_tokens: u32,
    /// The other tokens that were made before the span: the likely count, and its range.
    pub early_tokens: u32,
    pub fewest_early: u32,
    pub most_early: u32,
    /// Tokens that a parser held back, so that the gaps between events are not the gaps between tokens.
    pub held_tokens: u32,
}

impl TokenTiming {
    /// For streams in which the first event of each choice holds one token.
    pub fn plain(choices: u32, span: u64) -> Self {
        let first = choices;
        Self {
            choices,
            span,
            hidden_tokens: 0,
            early_tokens: first,
            fewest_early: first,
            most_early: first,
            held_tokens: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patience {
    /// How long after the request was due its user hangs up.
    pub limit_ms: f64,
    /// The share of the users who are like this one.
    pub share: f64,
}

/// Output that may have lain unread for a millisecond or more, because benchrun was busy or paused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadLag {
    pub events: u32,
    pub max_ms: f64,
    /// The most that the first output may have waited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CountedBy {
    Server,
    Tokenizer,
    Estimate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: ErrorKind,
    /// The server's own words where it gave any.
    pub message: String,
}

impl Failure {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}
