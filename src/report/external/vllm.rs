//! What `vllm bench serve` saves and prints.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::sample::Sample;
use super::selection::Selection;
use super::values::{add, constant, per_second, pretty, since_sent, two_decimals};
use crate::measure::{Moment, Record};
use crate::plan::{Arrival, Load, RequestMetric, Source, Stage, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    Ttft,
    Tpot,
    Itl,
    E2el,
}

impl Metric {
    pub const ALL: [Self; 4] = [Self::Ttft, Self::Tpot, Self::Itl, Self::E2el];

    /// As in `--percentile-metrics` and `--goodput`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ttft => "ttft",
            Self::Tpot => "tpot",
            Self::Itl => "itl",
            Self::E2el => "e2el",
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Ttft => "Time to First Token",
            Self::Tpot => "Time per Output Token (excl. 1st token)",
            Self::Itl => "Inter-token Latency",
            Self::E2el => "End-to-end Latency",
        }
    }

    /// In milliseconds, for a request that succeeded. For `itl`, each gap.
    fn values(self, record: &Record) -> Vec<f64> {
        let (ttft, e2el) = (since_sent(record, record.first_token), since_sent(record, record.last_token));
        match self {
            Self::Ttft => ttft.into_iter().collect(),
            Self::Tpot => record.value(RequestMetric::Tpot).into_iter().collect(),
            Self::Itl => record.gaps.iter().map(|gap| f64::from(*gap) / 1e3).collect(),
            Self::E2el => e2el.into_iter().collect(),
        }
    }

    /// Limits are inclusive, and a reply of one token meets any limit on `tpot`.
    fn is_within(self, limit_ms: f64, record: &Record) -> bool {
        match self.values(record).into_iter().reduce(f64::max) {
            Some(value) => value <= limit_ms,
            None => matches!(self, Self::Tpot | Self::Itl) && record.output_tokens.is_some_and(|tokens| tokens <= 1),
        }
    }
}

pub struct Options {
    pub metrics: Vec<Metric>,
    pub percentiles: Vec<f64>,
    /// Limits in milliseconds. With none, there is no goodput.
    pub goodput: Vec<(Metric, f64)>,
}

/// Enough that a reader of the file finds the keys that it is likely to look for.
impl Default for Options {
    fn default() -> Self {
        Self { metrics: Metric::ALL.into(), percentiles: vec![50.0, 90.0, 95.0, 99.0], goodput: Vec::new() }
    }
}

pub struct Summary<'a> {
    selection: &'a Selection<'a>,
    options: &'a Options,
    duration_s: f64,
    counts: Counts,
    peak_tokens_per_s: Option<u64>,
    peak_concurrency: Option<u64>,
}

#[derive(Default)]
struct Counts {
    completed: u64,
    failed: u64,
    good: u64,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    models: BTreeSet<Arc<str>>,
    samples: BTreeMap<Metric, Sample>,
}

impl Counts {
    fn observe(&mut self, record: &Record, options: &Options) {
        self.models.extend(record.model.clone());
        if !record.succeeded() {
            self.failed += 1;
            return;
        }
        self.completed += 1;
        self.good += u64::from(options.goodput.iter().all(|(metric, limit)| metric.is_within(*limit, record)));
        add(&mut self.input_tokens, record.input_tokens);
        add(&mut self.output_tokens, record.output_tokens);
        self.samples.iter_mut().for_each(|(metric, sample)| sample.extend(metric.values(record)));
    }
}

impl<'a> Summary<'a> {
    pub fn compute(selection: &'a Selection<'a>, options: &'a Options) -> io::Result<Self> {
        let samples = options.metrics.iter().map(|metric| (*metric, Sample::default())).collect();
        let mut counts = Counts { samples, ..Counts::default() };
        let (mut starts, mut ends, mut last_done) = (Vec::new(), Vec::new(), Moment::default());
        selection.records(|record| {
            counts.observe(record, options);
            last_done = last_done.max(record.done);
            if let (true, Some(sent), Some(last_token)) = (record.succeeded(), record.sent, record.last_token) {
                starts.push(sent);
                ends.push(last_token);
            }
        })?;
        starts.sort_unstable();
        ends.sort_unstable();
        let in_flight =
            |(index, start): (usize, &Moment)| (index + 1).saturating_sub(ends.partition_point(|end| end <= start));
        Ok(Self {
            selection,
            options,
            duration_s: selection.duration_s(last_done)?,
            counts,
            peak_tokens_per_s: busiest_second(selection, starts.first().copied().unwrap_or_default())?,
            peak_concurrency: starts.iter().enumerate().map(in_flight).max().map(|peak| peak as u64),
        })
    }

    /// The file of `--save-result`, with `simulated` and `partial` added.
    pub fn json(&self) -> String {
        let (selection, counts) = (self.selection, &self.counts);
        let model = Some(counts.models.iter().join(",")).filter(|names| !names.is_empty());
        let burstiness = selection.stages.iter().map(|stage| burstiness(stage)).all_equal_value().ok();
        let fixed = json!({
            "date": selection.date(),
            "endpoint_type": selection.target.backend,
            "backend": selection.target.backend,
            "label": selection.case.plan.name,
            "model_id": model,
            "tokenizer_id": selection.target.tokenizer,
            "num_prompts": counts.completed + counts.failed,
            "request_rate": number_or_inf(selection.request_rate()),
            "burstiness": burstiness.map(number_or_inf),
            "max_concurrency": self.max_concurrency(),
            "duration": self.duration_s,
            "completed": counts.completed,
            "failed": counts.failed,
            "total_input_tokens": counts.input_tokens,
            "total_output_tokens": counts.output_tokens,
            "request_throughput": self.rate(Some(counts.completed)),
            "request_goodput": self.goodput(),
            "output_throughput": self.rate(counts.output_tokens),
            "total_token_throughput": self.rate(self.total_tokens()),
            "max_output_tokens_per_s": self.peak_tokens_per_s,
            "max_concurrent_requests": self.peak_concurrency,
            "simulated": selection.is_simulated(),
            "partial": selection.partial,
        });
        let mut keys: Map<String, Value> = fixed.as_object().cloned().unwrap_or_default();
        if let Some(batch) = self.batch_size() {
            keys.insert("num_prompts".into(), json!((counts.completed + counts.failed) * batch));
            keys.insert("total_input_sequences".into(), json!(counts.completed * batch));
            keys.insert("input_sequence_throughput".into(), json!(self.rate(Some(counts.completed * batch))));
        }
        for (metric, sample) in &counts.samples {
            let statistics = self.statistics(sample).into_iter().chain([("Std".to_owned(), sample.sd())]);
            keys.extend(
                statistics.map(|(name, value)| (format!("{}_{}_ms", name.to_lowercase(), metric.name()), json!(value))),
            );
        }
        for (key, value) in &selection.labels {
            let key = if keys.contains_key(key) { format!("label_{key}") } else { key.clone() };
            keys.insert(key, json!(value));
        }
        pretty(&keys.into())
    }

    /// The block that ends that tool's output.
    pub fn text(&self) -> String {
        let counts = &self.counts;
        let whole = |value: Option<u64>| value.map_or_else(|| two_decimals(None), |value| value.to_string());
        let real = |value: Option<u64>| two_decimals(value.map(|value| value as f64));
        let configured = Some(self.selection.request_rate()).filter(|rate| rate.is_finite());
        let lines = [
            ("Successful requests:", Some(counts.completed.to_string())),
            ("Failed requests:", Some(counts.failed.to_string())),
            ("Maximum request concurrency:", self.max_concurrency().map(|cap| cap.to_string())),
            ("Request rate configured (RPS):", configured.map(|rate| two_decimals(Some(rate)))),
            ("Benchmark duration (s):", Some(two_decimals(Some(self.duration_s)))),
            ("Total input tokens:", Some(whole(counts.input_tokens))),
            ("Total generated tokens:", Some(whole(counts.output_tokens))),
            ("Request throughput (req/s):", Some(two_decimals(self.rate(Some(counts.completed))))),
            ("Request goodput (req/s):", self.goodput().map(|goodput| two_decimals(Some(goodput)))),
            ("Output token throughput (tok/s):", Some(two_decimals(self.rate(counts.output_tokens)))),
            ("Peak output token throughput (tok/s):", Some(real(self.peak_tokens_per_s))),
            ("Peak concurrent requests:", Some(real(self.peak_concurrency))),
            ("Total token throughput (tok/s):", Some(two_decimals(self.rate(self.total_tokens())))),
        ];
        let line = |label: &str, value: String| format!("{label:<40} {value}\n");
        let mut text = format!("{:=^50}\n", " Serving Benchmark Result ");
        text.extend(lines.into_iter().filter_map(|(label, value)| Some(line(label, value?))));
        for (metric, sample) in &counts.samples {
            text += &format!("{:-^50}\n", metric.heading());
            let label = |name| format!("{name} {} (ms):", metric.name().to_uppercase());
            text.extend(
                self.statistics(sample).into_iter().map(|(name, value)| line(&label(name), two_decimals(value))),
            );
        }
        text + &"=".repeat(50) + "\n" + &self.selection.caveats()
    }

    fn statistics(&self, sample: &Sample) -> Vec<(String, Option<f64>)> {
        let centre = [("Mean".to_owned(), sample.mean()), ("Median".to_owned(), sample.percentile(50.0))];
        let percentiles =
            self.options.percentiles.iter().map(|percent| (format!("P{percent}"), sample.percentile(*percent)));
        centre.into_iter().chain(percentiles).collect()
    }

    fn rate(&self, amount: Option<u64>) -> Option<f64> {
        per_second(amount.map(|amount| amount as f64), self.duration_s)
    }

    fn goodput(&self) -> Option<f64> {
        self.rate((!self.options.goodput.is_empty()).then_some(self.counts.good))
    }

    fn total_tokens(&self) -> Option<u64> {
        self.counts.input_tokens.map(|input| input + self.counts.output_tokens.unwrap_or(0))
    }

    /// The texts in each request, where all have the same number. vLLM counts those of embeddings even one by one.
    fn batch_size(&self) -> Option<u64> {
        let embeds = self.selection.case.plan.targets.iter().all(|target| target.task == Task::Embedding);
        let batch = |stage: &&Stage| match &self.selection.case.plan.datasets.get(stage.dataset)?.source {
            Source::Synthetic(synthetic) if synthetic.batch > 1 || embeds => Some(u64::from(synthetic.batch)),
            _ => None,
        };
        self.selection.stages.iter().map(batch).all_equal_value().ok().flatten()
    }

    /// `None` unless one cap held throughout.
    fn max_concurrency(&self) -> Option<u32> {
        let cap = |stage: &&Stage| match &stage.load {
            Load::Concurrency { curve } => constant(curve).map(|users| users as u32),
            _ => stage.max_in_flight,
        };
        self.selection.stages.iter().map(cap).all_equal_value().ok().flatten()
    }
}

/// The most output tokens in one of the whole seconds that count from `origin`. A reply's events share its tokens.
fn busiest_second(selection: &Selection, origin: Moment) -> io::Result<Option<u64>> {
    let mut tokens: BTreeMap<u64, f64> = BTreeMap::new();
    selection.records(|record| {
        let Some(first_token) = record.first_token.filter(|_| record.succeeded()) else { return };
        let per_event = record.output_tokens.map_or(1.0, |all| f64::from(all) / (record.gaps.len() + 1) as f64);
        // The gaps of several choices follow one another, though the choices ran side by side.
        let choices = u64::from(record.token_timing().choices.max(1));
        let mut elapsed = 0u64;
        for gap in [0].iter().chain(&record.gaps) {
            elapsed = elapsed.saturating_add(u64::from(*gap));
            let micros = ((first_token - origin).as_micros() as u64).saturating_add(elapsed / choices);
            *tokens.entry(micros / 1_000_000).or_default() += per_event;
        }
    })?;
    Ok(tokens.into_values().map(|tokens| tokens.round() as u64).max())
}

fn burstiness(stage: &Stage) -> f64 {
    match stage.load {
        Load::Rate { arrival: Arrival::Even, .. } => f64::INFINITY,
        Load::Rate { arrival: Arrival::Gamma { shape }, .. } => shape,
        _ => 1.0,
    }
}

fn number_or_inf(value: f64) -> Value {
    if value == f64::INFINITY { json!("inf") } else { json!(value) }
}
