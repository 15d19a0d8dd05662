//! The judged run: `results.json`. Every report is a view of it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::causes::{ServerIdentity, WhatChanged, WorstRequest};
use crate::measure::{ErrorKind, Metrics, Probe};
use crate::plan::Unit;
use crate::syntax::Quote;
use crate::verdict::{Bounds, Interval, Problem, ReasonCode, Test, Verdict};

/// The version of the files in a run's folder.
pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    pub format: u32,
    pub verdict: Verdict,
    /// The run was interrupted, or is only a part of its plan.
    pub partial: bool,
    /// The version of benchrun that judged it.
    pub version: String,
    pub started_at: DateTime<Utc>,
    pub labels: BTreeMap<String, String>,
    /// Cases that filters and tags left out.
    pub skipped: usize,
    /// Cases that were selected and never began, after `--fail-fast` or a signal.
    pub not_run: Vec<String>,
    pub scenarios: Vec<ScenarioResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioResult {
    pub name: String,
    pub file: String,
    /// The line of its header.
    pub line: usize,
    /// Its matrix values.
    pub case: IndexMap<String, String>,
    pub verdict: Verdict,
    /// Every one of its assertions was skipped, so its `pass` rests on the built-in checks alone.
    #[serde(default)]
    pub skipped: bool,
    pub simulated: bool,
    pub partial: bool,
    /// With `interleave`, the length of a block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interleave_s: Option<f64>,
    /// From its start to its last reply.
    pub elapsed_s: f64,
    /// What decided the verdict besides assertions: failed requests, a late client, an abort, a dead server.
    pub problems: Vec<Problem>,
    /// If failed requests are among its problems, the figures that moved most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what_changed: Option<WhatChanged>,
    /// For each target whose server said what it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<ServerIdentity>,
    pub warnings: Vec<String>,
    /// All stages but warm-ups and searches, and all targets.
    pub metrics: Metrics,
    /// Each stage that began, on each target.
    pub stages: Vec<StageResult>,
    pub assertions: Vec<AssertionResult>,
    /// The scenario's metrics again for each target, model, dataset and turn. Each is empty unless there are several.
    pub targets: Vec<Group>,
    pub models: Vec<Group>,
    pub datasets: Vec<Group>,
    pub turns: Vec<Group>,
    /// In the order of the plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<TenantResult>,
    /// The commonest messages of each kind of error.
    pub error_messages: Vec<ErrorCount>,
    /// One for each target.
    pub timelines: Vec<Timeline>,
    /// TTFT, TPOT and latency for each target, and for the baseline.
    pub distributions: Vec<Quantiles>,
    pub baseline: Option<BaselineResult>,
}

/// One tenant's part of the scenario's `metrics`, `stages` and `timelines`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantResult {
    pub name: String,
    pub metrics: Metrics,
    pub stages: Vec<StageResult>,
    pub timelines: Vec<Timeline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageResult {
    pub name: String,
    pub target: String,
    pub warmup: bool,
    /// When its requests came due, in seconds since the scenario began.
    pub start_s: f64,
    pub end_s: f64,
    pub metrics: Metrics,
    /// `queue`, `running` and `kv_cache`, where the server gives them.
    pub server: BTreeMap<String, Gauge>,
    /// For a search: the highest good load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<SearchResult>,
    /// If its load was not one unbroken stretch: when the requests of each block came due.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<BlockResult>,
    /// The share of its budget that it had used, if `until = decided` ended it early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_at: Option<f64>,
}

/// In seconds since the scenario began.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockResult {
    pub start_s: f64,
    pub end_s: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gauge {
    pub mean: f64,
    pub max: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SearchResult {
    /// `rate` or `concurrency`.
    #[serde(rename = "knob")]
    pub variable: String,
    pub lowest_bad: Option<f64>,
    /// The top of the range was good, so the capacity is at least that.
    pub lower_bound: bool,
    /// In the order in which they ran.
    pub probes: Vec<ProbeResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeResult {
    #[serde(flatten)]
    pub probe: Probe,
    /// When its requests came due, in seconds since the scenario began.
    pub start_s: f64,
    pub end_s: f64,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub name: String,
    /// For a model, a dataset or a turn, if the scenario has several targets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AssertionResult {
    pub text: String,
    pub line: usize,
    pub stage: Option<String>,
    /// The tenant that it stands in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// Set when the scenario has several targets and this is the result for one.
    pub target: Option<String>,
    pub verdict: Verdict,
    /// It needs a baseline that was allowed to be missing, and counts for nothing.
    pub skipped: bool,
    /// The measured side and the other side of the comparison that decided; for `every`, in the worst window.
    pub measured: Option<f64>,
    pub limit: Option<f64>,
    pub unit: Unit,
    /// How many requests the measured value rests on.
    pub count: Option<u64>,
    /// The least and the most that the measured side could truly be, apart from sampling noise.
    #[serde(default)]
    pub range: Option<Bounds>,
    /// The share of the intended load, requests or time that it rests on, if that is known.
    #[serde(default)]
    pub coverage: Option<f64>,
    pub interval: Option<Interval>,
    /// For a comparison of runs or targets, how its noise was estimated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<Test>,
    /// If noise left such a comparison inconclusive, the distance from the limit that it needed, as a share of the limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub smallest_change: Option<f64>,
    /// For an inconclusive one, why it is so and what to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<ReasonCode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// For an inconclusive one, about how many more requests would decide it.
    pub requests_needed: Option<u64>,
    /// The finding in words: `measured 612ms over 4,810 requests`.
    pub detail: String,
    /// Such as a margin within noise.
    pub warnings: Vec<String>,
    /// For a failure, the figures that moved most, if any did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what_changed: Option<WhatChanged>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst_requests: Vec<WorstRequest>,
    pub source: Quote,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorCount {
    pub kind: ErrorKind,
    pub message: String,
    pub count: u64,
}

/// A target's part of a scenario in at most 300 equal bins, warm-ups and probes included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    pub target: String,
    /// Seconds since the scenario began.
    pub start_s: f64,
    pub bin_s: f64,
    pub bins: Vec<Bin>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bin {
    /// Requests that came due, and that ended well and badly, in this bin.
    pub due: u64,
    pub succeeded: u64,
    pub failed: u64,
    /// The mean over the bin.
    pub in_flight: f64,
    /// The median, p95 and p99 of the requests that came due in this bin.
    pub ttft_ms: Option<[f64; 3]>,
    pub tpot_ms: Option<[f64; 3]>,
    pub latency_ms: Option<[f64; 3]>,
    /// Any other statistics of those three that a rule uses, by names such as `ttft.max`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub asserted_ms: BTreeMap<String, f64>,
    /// The highest scraped values.
    pub queue: Option<f64>,
    pub running: Option<f64>,
    pub kv_cache: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quantiles {
    /// A target's name, or `baseline`.
    pub of: String,
    /// `ttft`, `tpot` or `latency`.
    pub metric: String,
    /// Pairs of a percentile and its value in milliseconds, rising.
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BaselineResult {
    pub started_at: Option<DateTime<Utc>>,
    pub metrics: Metrics,
    /// Its metrics again for each target, if it has several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Group>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timelines: Vec<Timeline>,
}

impl ScenarioResult {
    /// Each target's metrics, with its name if there are several. No view shows the sum of several.
    pub fn by_target(&self) -> Vec<(Option<&str>, &Metrics)> {
        by_target(&self.targets, &self.metrics)
    }
}

impl BaselineResult {
    pub fn by_target(&self) -> Vec<(Option<&str>, &Metrics)> {
        by_target(&self.targets, &self.metrics)
    }
}

fn by_target<'a>(targets: &'a [Group], whole: &'a Metrics) -> Vec<(Option<&'a str>, &'a Metrics)> {
    match targets {
        [] => vec![(None, whole)],
        _ => targets.iter().map(|target| (Some(target.name.as_str()), &target.metrics)).collect(),
    }
}

impl StageResult {
    /// How far into the stage its load was at this second of the scenario. `None` if it had none then.
    pub fn time_at(&self, at_s: f64) -> Option<f64> {
        let whole = [BlockResult { start_s: self.start_s, end_s: self.end_s }];
        let blocks = if self.blocks.is_empty() { &whole[..] } else { &self.blocks };
        let (earlier, later) = blocks.split_at(blocks.partition_point(|block| block.end_s <= at_s));
        let current = later.first().filter(|block| block.start_s <= at_s)?;
        Some(earlier.iter().map(|block| block.end_s - block.start_s).sum::<f64>() + at_s - current.start_s)
    }
}

impl AssertionResult {
    /// Whether it passed or failed on what was measured, and not for want of a figure or a baseline.
    pub fn is_decided(&self) -> bool {
        matches!(self.verdict, Verdict::Pass | Verdict::Fail) && !self.skipped && self.measured.is_some()
    }
}

impl RunResult {
    /// The worst of its scenarios' verdicts. A run that is not `whole` cannot pass.
    pub fn verdict_of(scenarios: &[ScenarioResult], whole: bool) -> Verdict {
        let best = if whole && !scenarios.is_empty() { Verdict::Pass } else { Verdict::Inconclusive };
        scenarios.iter().map(|scenario| scenario.verdict).fold(best, Verdict::max)
    }
}
