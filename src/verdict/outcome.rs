//! The outcomes of judging, as `results.json` holds them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::syntax::Quote;

/// Ordered from best to worst, as the exit codes rank them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Error,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub verdict: Verdict,
    pub message: String,
    pub help: Option<String>,
    pub source: Option<Quote>,
}

impl Problem {
    pub fn new(verdict: Verdict, message: impl Into<String>) -> Self {
        Self { verdict, message: message.into(), help: None, source: None }
    }
}

/// Each end is a one-sided bound on the measured value. An end that the data cannot bound is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub confidence: f64,
}
