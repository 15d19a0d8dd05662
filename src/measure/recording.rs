//! What the engine saw of a scenario besides its requests. With the plan and the records, it decides the verdict.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Doubt, Moment, Record, Scrape, Stall};
use crate::plan::Unit;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// The wall-clock time of moment zero.
    pub started_at: DateTime<Utc>,
    /// What made this run's prompts differ from any other's.
    pub salt: u32,
    /// One for each stage that began, or each probe of a search, on each target, in order.
    pub spans: Vec<Span>,
    pub probes: Vec<Probe>,
    pub ending: Ending,
    pub doubts: Vec<Doubt>,
    #[serde(default)]
    pub stalls: Vec<Stall>,
    /// A hash of the rows of each dataset that reads a file, by its name.
    #[serde(default)]
    pub digests: BTreeMap<String, u64>,
    /// For each target, what its server said it is.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub servers: IndexMap<String, IndexMap<String, String>>,
    /// The time between its targets in which other cases ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_aside_s: Option<f64>,
    /// Things to tell the user that change no verdict, such as a launched server's exit.
    pub warnings: Vec<String>,
}

impl Recording {
    /// A tenant's own spans. With no tenant, those of the whole stages.
    pub fn spans_of(&self, tenant: Option<&str>) -> Vec<&Span> {
        match tenant {
            Some(_) => {
                self.spans.iter().flat_map(|it| &it.tenants).filter(|it| it.tenant.as_deref() == tenant).collect()
            }
            None => self.spans.iter().collect(),
        }
    }
}

/// The time in which a stage's requests came due. A burst's has no length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub target: String,
    pub stage: String,
    pub probe: Option<u32>,
    #[serde(rename = "start_ms")]
    pub start: Moment,
    #[serde(rename = "end_ms")]
    pub end: Moment,
    /// The requests or conversations that came due. Each has a record of its first turn.
    pub started: u64,
    /// Whether its requests told the server to generate their full length.
    #[serde(default)]
    pub forces_length: bool,
    /// The share of its load that was left to it, if the scenario's `requests` ran out.
    #[serde(default)]
    pub cut_to: Option<f64>,
    /// With `interleave`, one for each round; with `until`, one more each time that the load was resumed. Empty for
    /// any other stage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
    /// The share of its budget that it had used, if `until = decided` ended it early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_at: Option<f64>,
    /// In a stage with tenants, the span of each. This one then covers them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<Span>,
    /// Set for one of those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
}

/// A part of a span in which the load was unbroken. Its replies all ended before any other block began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    #[serde(rename = "start_ms")]
    pub start: Moment,
    #[serde(rename = "end_ms")]
    pub end: Moment,
    /// The index of its first request. The blocks of one round have the same.
    pub first: u64,
    pub started: u64,
}

impl Span {
    /// Its tenants' spans, or else itself.
    pub fn loads(&self) -> &[Span] {
        if self.tenants.is_empty() { std::slice::from_ref(self) } else { &self.tenants }
    }

    /// Appends it. A tenant's span joins the one of its stage.
    pub fn add_to(self, spans: &mut Vec<Span>) {
        if self.tenant.is_none() {
            return spans.push(self);
        }
        match spans.iter_mut().rfind(|whole| whole.target == self.target && whole.stage == self.stage) {
            Some(whole) => {
                whole.cover(&self);
                whole.tenants.push(self);
            }
            None => spans.push(Span { tenant: None, tenants: vec![self.clone()], ..self }),
        }
    }

    /// Takes in the time and the requests of a load that ran beside it.
    pub fn cover(&mut self, other: &Span) {
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        self.started = self.started.saturating_add(other.started);
    }

    /// Where a record lies among its `started`. Each tenant numbers its own requests, so those are spread over all.
    pub fn place_of(&self, record: &Record) -> u64 {
        let Some(own) = self.tenants.iter().find(|own| own.tenant.as_deref() == record.tenant.as_deref()) else {
            return record.index;
        };
        (u128::from(record.index) * u128::from(self.started) / u128::from(own.started.max(1))) as u64
    }

    /// Its blocks, or itself as one block.
    pub fn unbroken_parts(&self) -> impl Iterator<Item = Block> {
        let whole = Block { start: self.start, end: self.end, first: 0, started: self.started };
        self.blocks.iter().copied().chain(self.blocks.is_empty().then_some(whole))
    }

    /// The place in `unbroken_parts` of the request with this index.
    pub fn block_of(&self, index: u64) -> usize {
        self.blocks.partition_point(|block| block.first <= index).saturating_sub(1)
    }

    /// The end of the unbroken load that the request with this index was part of.
    pub fn block_end(&self, index: u64) -> Moment {
        self.blocks.get(self.block_of(index)).map_or(self.end, |block| block.end)
    }

    /// The time in which its requests came due, without the time between its blocks.
    pub fn length(&self) -> Duration {
        self.unbroken_parts().map(|block| block.end - block.start).fold(Duration::ZERO, Duration::saturating_add)
    }

    /// Moves its end and sets its count of requests, and those of its last block with them.
    pub fn end_with(&mut self, end: Moment, started: u64) {
        (self.end, self.started) = (end, started);
        if let Some((last, earlier)) = self.blocks.split_last_mut() {
            last.end = end.max(last.start);
            last.started = earlier.iter().fold(started, |left, block| left.saturating_sub(block.started));
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Complete,
    /// By a signal, or a process that died. Requests in flight were cancelled.
    Interrupted,
    /// An `abort if` held. Requests in flight were cancelled.
    Aborted(Abort),
    /// It could not start or go on, for this reason.
    Broken(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abort {
    /// An index into the scenario's aborts.
    pub rule: usize,
    pub target: String,
    #[serde(rename = "at_ms")]
    pub at: Moment,
    /// What was measured: `error_rate was 45% over the last 20 requests`.
    pub detail: String,
}

/// One try of a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    pub target: String,
    pub stage: String,
    /// The rate or concurrency.
    pub load: f64,
    /// The rate at which its requests really came due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offered: Option<f64>,
    /// It was of the usual length, so a longer one must confirm a good outcome.
    #[serde(default)]
    pub provisional: bool,
    pub outcome: ProbeOutcome,
    /// The figures that the search's `require` lines use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<RequiredFigure>,
    /// Why it is not good.
    pub reasons: Vec<String>,
    /// It is inconclusive because benchrun could not deliver its load.
    #[serde(default)]
    pub client_limited: bool,
    /// What would decide it, if it is inconclusive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequiredFigure {
    /// As written: `ttft.p95`.
    pub name: String,
    pub value: Option<f64>,
    pub unit: Unit,
}

impl Probe {
    /// What it shows the server to take if it is good. Random arrivals may have come to less than its load.
    pub fn least_load(&self) -> f64 {
        self.offered.map_or(self.load, |offered| offered.min(self.load))
    }

    /// What it shows to be too much if it is bad.
    pub fn most_load(&self) -> f64 {
        self.offered.map_or(self.load, |offered| offered.max(self.load))
    }

    pub fn is_confirmed_good(&self) -> bool {
        self.outcome == ProbeOutcome::Good && !self.provisional
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProbeOutcome {
    Good,
    Bad,
    /// The client was the limit, or the data do not decide at the scenario's confidence.
    Inconclusive,
}

/// A request that is due and has not ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Waiting {
    /// An index into the scenario's loads.
    pub load: usize,
    pub due: Moment,
    pub first_token: Option<Moment>,
}

/// The saved stream of one scenario. It can be read any number of times, and is never held in memory whole.
pub trait Evidence {
    /// In the order in which they ended, give or take a second.
    fn records(&self, visit: &mut dyn FnMut(&Record)) -> io::Result<()>;

    /// In the order in which they were taken.
    fn scrapes(&self, visit: &mut dyn FnMut(&Scrape)) -> io::Result<()>;
}
