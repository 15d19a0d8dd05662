//! The outcomes of judging, as `results.json` holds them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::Range;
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
    /// Set if it is inconclusive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<ReasonCode>,
}

impl Problem {
    pub fn new(verdict: Verdict, message: impl Into<String>) -> Self {
        Self { verdict, message: message.into(), help: None, source: None, reason: None }
    }

    pub fn at(self, quote: &Quote) -> Self {
        Self { source: Some(quote.clone()), ..self }
    }
}

/// Why something is inconclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReasonCode {
    Stopped,
    LostRecords,
    Shards,
    OtherLoad,
    StageCut,
    NothingSent,
    Guard,
    ShortReplies,
    CutPrompts,
    ClientLimit,
    ClientDelay,
    Buffered,
    NotReported,
    EstimatedTokens,
    Abandoned,
    Rounding,
    ShortSpan,
    MissedScrapes,
    StageEdge,
    SeveralProcesses,
    WideBuckets,
    AbortUnchecked,
    WeakProbe,
    OpenSearch,
    ExternalFile,
    Noise,
    Drift,
    Reference,
}

/// How the noise of a comparison between runs or targets was estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// From the differences between batches that had the same arrivals and lengths.
    Paired,
    /// From each side alone.
    Unpaired,
    /// From the spread of a history's reference runs.
    History,
}

/// The least and the most that a value could truly be. An end that nothing bounds is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bounds {
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl From<Range> for Bounds {
    fn from(Range { low, high }: Range) -> Self {
        Self { low: low.is_finite().then_some(low), high: high.is_finite().then_some(high) }
    }
}

/// Each end is a one-sided bound on the measured value. An end that the data cannot bound is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub confidence: f64,
}

impl Interval {
    pub fn new(range: Range, confidence: f64) -> Self {
        let Bounds { low, high } = range.into();
        Self { low, high, confidence }
    }
}
