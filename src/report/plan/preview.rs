//! What `benchrun plan` shows. These types are its JSON.

use indexmap::IndexMap;
use serde::Serialize;

use crate::plan::Rule;
use crate::workload::{RowCounts, SessionCounts};

#[derive(Serialize)]
pub struct Preview {
    pub scenarios: Vec<CasePreview>,
}

#[derive(Serialize)]
pub struct CasePreview {
    pub name: String,
    pub file: String,
    pub line: usize,
    pub tags: Vec<String>,
    pub seed: u64,
    pub pause_s: Option<f64>,
    /// The length of a block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interleave_s: Option<f64>,
    /// For each target, and without pauses.
    #[serde(flatten)]
    pub total: Volume,
    pub targets: Vec<TargetPreview>,
    pub stages: Vec<StagePreview>,
    pub datasets: Vec<DatasetPreview>,
    pub assertions: Vec<RulePreview>,
    pub aborts: Vec<RulePreview>,
    pub warnings: Vec<String>,
}

/// How much is sent. What only the run can tell is `None`.
#[derive(Clone, Default, Serialize)]
pub struct Volume {
    pub duration_s: Option<f64>,
    /// Conversations, where there are turns.
    pub requests: Option<u64>,
    /// An upper bound, if `requests` is not known.
    pub requests_at_most: Option<u64>,
    pub turns: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// The figures that come from a mean or a sample, because there are too many requests to compute each.
    pub estimated: Vec<Figure>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Duration,
    Requests,
    Tokens,
}

#[derive(Serialize)]
pub struct StagePreview {
    pub name: String,
    /// As a scenario would write it: `rate = 5, poisson`.
    pub load: String,
    pub warmup: bool,
    /// It may stop early, so its volume is its budget.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub until_decided: bool,
    /// With `interleave`, how many blocks each target gets, if the stage's duration is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks: Option<u64>,
    pub dataset: String,
    #[serde(flatten)]
    pub volume: Volume,
    pub shape: Option<Shape>,
    /// The `require` lines of a search.
    pub requirements: Vec<RulePreview>,
    /// Each tenant's load, under the tenant's name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<StagePreview>,
}

impl StagePreview {
    /// Its tenants' loads, or else itself.
    pub fn loads(&self) -> &[Self] {
        if self.tenants.is_empty() { std::slice::from_ref(self) } else { &self.tenants }
    }
}

/// The load in equal slices of a stage.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Rate(Vec<f64>),
    Concurrency(Vec<f64>),
}

#[derive(Serialize)]
pub struct TargetPreview {
    pub name: String,
    pub backend: String,
    pub url: Option<String>,
    pub simulated: bool,
    pub models: IndexMap<String, f64>,
    /// Without one, the lengths of text that people wrote are estimates.
    pub tokenizer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_request: Option<RequestPreview>,
}

#[derive(Serialize)]
pub struct RequestPreview {
    pub url: String,
    pub headers: IndexMap<String, String>,
    /// The JSON that `text` holds, or `text` again if it is not JSON.
    pub body: serde_json::Value,
    #[serde(skip)]
    pub text: String,
}

#[derive(Serialize)]
pub struct DatasetPreview {
    pub name: String,
    pub kind: &'static str,
    pub path: Option<String>,
    /// For a mix, the share of each part.
    pub parts: Option<IndexMap<String, f64>>,
    pub rows: Option<RowCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sessions: Option<SessionCounts>,
    /// Of first turns, or of all the requests of sessions.
    pub input_tokens: Option<Spread>,
    pub output_tokens: Option<Spread>,
}

/// A summary of lengths.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    /// The rows, or the draws from a distribution, that it describes.
    pub count: usize,
    pub mean: f64,
    pub min: u32,
    pub median: u32,
    pub p90: u32,
    pub p99: u32,
    pub max: u32,
}

#[derive(Serialize)]
pub struct RulePreview {
    pub text: String,
    pub line: usize,
    pub stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
}

impl From<&Rule> for RulePreview {
    fn from(rule: &Rule) -> Self {
        Self { text: rule.text.clone(), line: rule.quote.line, stage: rule.stage.clone(), tenant: rule.tenant.clone() }
    }
}

impl Spread {
    /// By nearest rank. `None` if no tokens are asked for at all.
    pub fn of(mut lengths: Vec<u32>) -> Option<Self> {
        lengths.sort_unstable();
        let (count, max) = (lengths.len(), *lengths.last().filter(|max| **max > 0)?);
        let percentile = |percent: usize| lengths[(count * percent).div_ceil(100) - 1];
        let mean = lengths.iter().map(|length| f64::from(*length)).sum::<f64>() / count as f64;
        let (median, p90, p99) = (percentile(50), percentile(90), percentile(99));
        Some(Self { count, mean, min: lengths[0], median, p90, p99, max })
    }
}

impl Volume {
    pub fn sum(stages: &[StagePreview]) -> Self {
        let volumes = || stages.iter().map(|stage| &stage.volume);
        let sum = |figure: fn(&Self) -> Option<u64>| {
            volumes().try_fold(0u64, |sum, volume| Some(sum.saturating_add(figure(volume)?)))
        };
        let mut estimated: Vec<_> = volumes().flat_map(|volume| volume.estimated.clone()).collect();
        estimated.sort();
        estimated.dedup();
        let requests = sum(|volume| volume.requests);
        Self {
            duration_s: volumes().map(|volume| volume.duration_s).sum(),
            requests,
            requests_at_most: sum(|volume| volume.requests.or(volume.requests_at_most)).filter(|_| requests.is_none()),
            turns: sum(|volume| volume.turns),
            input_tokens: sum(|volume| volume.input_tokens),
            output_tokens: sum(|volume| volume.output_tokens),
            estimated,
        }
    }
}
