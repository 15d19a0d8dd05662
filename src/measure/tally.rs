//! Adds records up into the metrics of a stage, a scenario or any other group of requests.

use std::collections::BTreeMap;

use super::{CacheShare, CountedBy, Distribution, ErrorKind, Metrics, Moment, Record};
use crate::plan::{MetricKind, RequestMetric, Total};

/// The seconds that rates are divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Elapsed {
    /// In which requests came due.
    pub due_s: f64,
    /// The same, and on to the last reply.
    pub busy_s: f64,
}

/// The counts behind the metrics of a whole.
#[derive(Clone, Debug, Default)]
struct Totals {
    requests: u64,
    successes: u64,
    abandoned: u64,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_hits: CacheShare,
    cache_efficiency: CacheShare,
    /// By the end of each stage: its first reply, and how many came before that end.
    steady: BTreeMap<Moment, (Moment, u64)>,
}

impl Totals {
    fn observe(&mut self, record: &Record, stage_end: Moment) {
        self.requests += 1;
        self.abandoned += u64::from(record.abandoned);
        if record.succeeded() {
            self.successes += 1;
            self.input_tokens = sum(self.input_tokens, record.input_tokens.map(u64::from));
            self.output_tokens = sum(self.output_tokens, record.output_tokens.map(u64::from));
            record.cache_use(Total::CacheHitRate).into_iter().for_each(|it| self.cache_hits.add(it));
            record.cache_use(Total::CacheEfficiency).into_iter().for_each(|it| self.cache_efficiency.add(it));
            if record.done <= stage_end {
                self.add_steady(stage_end, record.done, 1);
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        self.requests += other.requests;
        self.successes += other.successes;
        self.abandoned += other.abandoned;
        self.input_tokens = sum(self.input_tokens, other.input_tokens);
        self.output_tokens = sum(self.output_tokens, other.output_tokens);
        self.cache_hits.merge(other.cache_hits);
        self.cache_efficiency.merge(other.cache_efficiency);
        other.steady.iter().for_each(|(&end, &(first, replies))| self.add_steady(end, first, replies));
    }

    fn add_steady(&mut self, stage_end: Moment, first: Moment, replies: u64) {
        let entry = self.steady.entry(stage_end).or_insert((first, 0));
        *entry = (entry.0.min(first), entry.1 + replies);
    }

    fn get(&self, total: Total, elapsed: Elapsed) -> Option<f64> {
        let errors = self.requests - self.successes - self.abandoned;
        let per = |count: u64, seconds: f64| (seconds > 0.0).then(|| count as f64 / seconds);
        match total {
            Total::Requests => Some(self.requests as f64),
            Total::Errors => Some(errors as f64),
            Total::Abandoned => Some(self.abandoned as f64),
            _ if self.requests == 0 => None,
            Total::ErrorRate => Some(errors as f64 / self.requests as f64),
            Total::Throughput => per(self.successes, elapsed.busy_s),
            Total::InputThroughput => per(self.input_tokens?, elapsed.busy_s),
            Total::OutputThroughput => per(self.output_tokens?, elapsed.busy_s),
            Total::AllTokensThroughput => per(sum(self.input_tokens, self.output_tokens)?, elapsed.busy_s),
            Total::CacheHitRate => self.cache_hits.value(),
            Total::CacheEfficiency => self.cache_efficiency.value(),
            // These need the target: see `Metrics::on`.
            Total::OutputThroughputPerGpu | Total::CostPerMillionTokens => None,
            Total::OfferedRate => per(self.requests, elapsed.due_s),
            // The first reply starts the clock, so it is not counted.
            Total::SteadyThroughput => per(
                self.steady.values().map(|(_, replies)| replies - 1).sum(),
                self.steady.iter().map(|(&end, &(first, _))| (end - first).as_secs_f64()).sum(),
            ),
        }
    }
}

fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(u64::saturating_add)
}

#[derive(Clone, Debug)]
pub struct Tally {
    totals: Totals,
    streamed: u64,
    errors_by_kind: BTreeMap<ErrorKind, u64>,
    /// In the order of `RequestMetric::ALL`.
    distributions: Vec<Distribution>,
    input_counted_by: BTreeMap<CountedBy, u64>,
    output_counted_by: BTreeMap<CountedBy, u64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            totals: Totals::default(),
            streamed: 0,
            errors_by_kind: BTreeMap::new(),
            distributions: RequestMetric::ALL.iter().copied().map(Distribution::of).collect(),
            input_counted_by: BTreeMap::new(),
            output_counted_by: BTreeMap::new(),
        }
    }
}

impl Tally {
    pub fn observe(&mut self, record: &Record, stage_end: Moment) {
        self.totals.observe(record, stage_end);
        self.distributions.iter_mut().for_each(|distribution| distribution.observe(record));
        match record.steps(RequestMetric::Latency) {
            Some(_) if record.was_streamed() => self.streamed += 1,
            // Its user saw nothing until it had ended.
            Some(latency) => {
                let waits = self.distributions.iter_mut().filter(|it| it.metric().kind() == MetricKind::FirstOutput);
                waits.for_each(|wait| wait.add(latency));
            }
            None => self.streamed += u64::from(record.abandoned && record.was_streamed()),
        }
        match &record.error {
            Some(failure) => add(&mut self.errors_by_kind, [(&failure.kind, &1)]),
            None => {
                add(&mut self.input_counted_by, record.input_counted_by.iter().map(|way| (way, &1)));
                add(&mut self.output_counted_by, record.output_counted_by.iter().map(|way| (way, &1)));
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.totals.merge(&other.totals);
        self.streamed += other.streamed;
        self.distributions.iter_mut().zip(&other.distributions).for_each(|(ours, theirs)| ours.merge(theirs));
        add(&mut self.errors_by_kind, &other.errors_by_kind);
        add(&mut self.input_counted_by, &other.input_counted_by);
        add(&mut self.output_counted_by, &other.output_counted_by);
    }

    /// `None` for the time to a first output if no reply was streamed.
    pub fn distribution(&self, metric: RequestMetric) -> Option<&Distribution> {
        let has_first_outputs = self.streamed > 0 || self.totals.successes == 0;
        (has_first_outputs || metric.kind() != MetricKind::FirstOutput).then(|| &self.distributions[metric as usize])
    }

    pub fn metrics(&self, elapsed: Elapsed) -> Metrics {
        Metrics {
            errors_by_kind: self.errors_by_kind.clone(),
            duration_s: (elapsed.busy_s > 0.0).then_some(elapsed.busy_s),
            input_counted_by: self.input_counted_by.clone(),
            output_counted_by: self.output_counted_by.clone(),
            ..Metrics::new(|total| self.totals.get(total, elapsed), |metric| self.distribution(metric)?.summary())
        }
    }
}

fn add<'a, K: Copy + Ord + 'a>(counts: &mut BTreeMap<K, u64>, more: impl IntoIterator<Item = (&'a K, &'a u64)>) {
    for (key, count) in more {
        *counts.entry(*key).or_default() += count;
    }
}
