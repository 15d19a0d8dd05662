//! What Google's `benchmark_serving.py` saves and prints: a result for all models together, then one for each.
//! A request's latency runs to the end of its body, and the `tpot` that is saved is that latency per output token.

use std::io;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::sample::Sample;
use super::selection::Selection;
use super::values::{add, per_second, pretty, quoted, since_sent, two_decimals};
use crate::measure::{ErrorKind, Moment, Record, ServerMetric};
use crate::report::printable;

/// The script's name for all models together.
const ALL_MODELS: &str = "weighted";
const ERRORS: [(&str, Option<ErrorKind>); 6] = [
    ("ClientConnectorError", Some(ErrorKind::Connect)),
    ("TimeoutError", Some(ErrorKind::Timeout)),
    ("ContentTypeError", Some(ErrorKind::BadResponse)),
    ("ClientOSError", Some(ErrorKind::Client)),
    ("ServerDisconnectedError", Some(ErrorKind::Disconnected)),
    ("unknown_error", None),
];
const SERVER_GAUGES: [&str; 7] = [
    "vllm:cpu_cache_usage_perc",
    "vllm:gpu_cache_usage_perc",
    "vllm:num_requests_waiting",
    "vllm:num_requests_running",
    "vllm:num_requests_swapped",
    "jetstream_slots_used_percentage",
    "jetstream_prefill_backlog_size",
];

pub struct Profile<'a> {
    selection: &'a Selection<'a>,
    duration_s: f64,
    queries_per_second: Option<f64>,
    all: Traffic,
    models: IndexMap<String, Traffic>,
    server: Map<String, Value>,
}

#[derive(Default)]
struct Traffic {
    attempted: u64,
    succeeded: u64,
    errors: [u64; ERRORS.len()],
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    ttft: Sample,
    itl: Sample,
    tpot: Sample,
    per_token: Sample,
    latency: Sample,
    per_output_token: Sample,
    input_length: Sample,
    output_length: Sample,
}

impl Traffic {
    fn observe(&mut self, record: &Record) {
        self.attempted += 1;
        if !record.succeeded() {
            let known = record.error.as_ref().and_then(|it| ERRORS.iter().position(|(_, kind)| *kind == Some(it.kind)));
            self.errors[known.unwrap_or(ERRORS.len() - 1)] += 1;
            return;
        }
        self.succeeded += 1;
        add(&mut self.input_tokens, record.input_tokens);
        add(&mut self.output_tokens, record.output_tokens);
        let (input, output) = (record.input_tokens.map(f64::from), record.output_tokens.map(f64::from));
        let (ttft, latency) = (since_sent(record, record.first_token), since_sent(record, Some(record.done)));
        let tpot = || Some(if output? > 1.0 { (latency? - ttft?) / (output? - 1.0) } else { ttft.and(Some(0.0))? });
        let per = |tokens: Option<f64>| Some(latency? / tokens?);
        self.ttft.extend(ttft);
        self.itl.extend(record.gaps.iter().map(|gap| f64::from(*gap) / 1e3));
        self.tpot.extend(tpot());
        self.per_token.extend(per(input.map(|input| input + output.unwrap_or(0.0))));
        self.latency.extend(latency);
        self.per_output_token.extend(per(output));
        self.input_length.extend(input);
        self.output_length.extend(output);
    }

    /// Each with its words in the text, and its name in the file if it is saved.
    fn samples(&self, streamed: bool) -> Vec<(String, Option<&'static str>, &Sample)> {
        let waiting = |per| format!("milliseconds/{per} (includes waiting time on server)");
        let of_streams = [
            ("Time to First Token (ms)".to_owned(), Some("TTFT_ms"), &self.ttft),
            ("Inter-Token Latency (ms)".to_owned(), Some("ITL_ms"), &self.itl),
            ("Time Per Output Token (ms)".to_owned(), None, &self.tpot),
        ];
        let of_any = [
            (waiting("token"), Some("per_token_latency_ms"), &self.per_token),
            (waiting("request"), Some("latency_ms"), &self.latency),
            (waiting("output_token"), Some("normalized_time_per_output_token_ms"), &self.per_output_token),
            ("input length".to_owned(), Some("input_len"), &self.input_length),
            ("output length".to_owned(), Some("output_len"), &self.output_length),
        ];
        of_streams.into_iter().filter(|_| streamed).chain(of_any).collect()
    }

    fn total_tokens(&self) -> Option<u64> {
        self.input_tokens.map(|input| input + self.output_tokens.unwrap_or(0))
    }

    fn errors(&self) -> impl Iterator<Item = (&'static str, u64)> {
        ERRORS.iter().map(|(name, _)| *name).zip(self.errors)
    }
}

impl<'a> Profile<'a> {
    pub fn compute(selection: &'a Selection<'a>) -> io::Result<Self> {
        let mut all = Traffic::default();
        let mut models: IndexMap<_, _> =
            selection.target.models.keys().map(|name| (name.clone(), Traffic::default())).collect();
        let (start, mut last_sent, mut last_done) = (selection.start(), Moment::default(), Moment::default());
        selection.records(|record| {
            all.observe(record);
            if let Some(model) = &record.model {
                models.entry(model.to_string()).or_default().observe(record);
            }
            last_sent = last_sent.max(record.sent.unwrap_or_default());
            last_done = last_done.max(record.done);
        })?;
        Ok(Self {
            selection,
            duration_s: selection.duration_s(last_done)?,
            queries_per_second: per_second(Some(all.attempted as f64), (last_sent - start).as_secs_f64()),
            all,
            models,
            server: server_metrics(selection, start, last_done)?,
        })
    }

    /// The file for one model, or for all together. The error is a message for the user.
    pub fn json(&self, model: Option<&str>) -> Result<String, String> {
        let (model, traffic) = self.traffic(model)?;
        let (selection, started_at) = (self.selection, self.selection.case.recording.started_at);
        let mut dimensions = json!({
            "date": selection.date(),
            "backend": selection.target.backend,
            "model_id": model,
            "tokenizer_id": selection.target.tokenizer.as_deref().unwrap_or_default(),
            "simulated": selection.is_simulated().to_string(),
            "partial": selection.partial.to_string(),
        });
        for (key, value) in &selection.labels {
            let key = if dimensions.get(key).is_some() { format!("label_{key}") } else { key.clone() };
            dimensions[key] = json!(value);
        }
        let summary = |sample| Value::from_iter(statistics("mean", sample));
        let named = |(name, figures): (&String, &Value)| {
            let mut figures = figures.clone();
            figures["Name"] = json!(name);
            figures
        };
        Ok(pretty(&json!({
            "metrics": self.metrics(traffic),
            "dimensions": dimensions,
            "config": {
                "model": model,
                "num_models": self.models.len().max(1),
                "model_server": selection.target.backend,
                "start_time": { "seconds": started_at.timestamp(), "nanos": started_at.timestamp_subsec_nanos() },
            },
            "summary_stats": { "stats": [{
                "request_rate": selection.request_rate(),
                "request_latency": summary(&traffic.latency),
                "throughput": { "mean": self.rate(traffic.output_tokens) },
                "input_length": summary(&traffic.input_length),
                "output_length": summary(&traffic.output_length),
                "tpot": summary(&traffic.per_output_token),
                "model_server_metrics": self.server.iter().map(named).collect_vec(),
            }] },
        })))
    }

    /// The block of one model, or all of the blocks.
    pub fn text(&self, model: Option<&str>) -> Result<String, String> {
        let each = self.models.iter().filter(|_| model.is_none()).map(|(name, traffic)| (name.as_str(), traffic));
        let blocks = [self.traffic(model)?].into_iter().chain(each).map(|(name, traffic)| self.block(name, traffic));
        Ok(blocks.chain([self.selection.caveats()]).collect())
    }

    fn traffic<'b>(&'b self, model: Option<&'b str>) -> Result<(&'b str, &'b Traffic), String> {
        let Some(model) = model else { return Ok((ALL_MODELS, &self.all)) };
        let traffic = self.models.get(model).or((model == ALL_MODELS).then_some(&self.all));
        let unknown = || format!("no request went to the model `{model}`; they went to {}", quoted(self.models.keys()));
        Ok((model, traffic.ok_or_else(unknown)?))
    }

    fn metrics(&self, traffic: &Traffic) -> Value {
        let mut metrics = json!({
            "num_prompts_attempted": traffic.attempted,
            "num_prompts_succeeded": traffic.succeeded,
            "request_rate": self.selection.request_rate(),
            "queries_per_second": self.queries_per_second,
            "server_metrics": self.server,
            "benchmark_time": self.duration_s,
            // The script gives the whole run's figure in each model's file.
            "throughput_rps": self.rate(Some(self.all.attempted)),
            "throughput": self.rate(traffic.output_tokens),
            "total_output_token": traffic.output_tokens,
            "total_input_tokens": traffic.input_tokens,
            "input_tokens_per_sec": self.rate(traffic.input_tokens),
            "total_tokens": traffic.total_tokens(),
            "tokens_per_sec": self.rate(traffic.total_tokens()),
        });
        for (_, name, sample) in traffic.samples(self.selection.target.stream) {
            let Some(name) = name else { continue };
            statistics("avg", sample).for_each(|(statistic, value)| metrics[format!("{statistic}_{name}")] = value);
        }
        traffic.errors().for_each(|(name, count)| metrics[name] = json!(count));
        metrics
    }

    fn block(&self, model: &str, traffic: &Traffic) -> String {
        let rate = |amount| two_decimals(self.rate(amount));
        let totals = [
            format!("====Result for Model: {}====", printable(model)),
            format!("Errors: {{{}}}", traffic.errors().map(|(name, count)| format!("'{name}': {count}")).join(", ")),
            format!("Total time (seconds): {:.2} s", self.duration_s),
            format!("Successful/total requests: {}/{}", traffic.succeeded, traffic.attempted),
            format!("Requests/sec: {}", rate(Some(traffic.attempted))),
            format!("Queries/sec: {}", two_decimals(self.queries_per_second)),
            format!("Output_tokens/sec: {}", rate(traffic.output_tokens)),
            format!("Input_tokens/sec: {}", rate(traffic.input_tokens)),
            format!("Tokens/sec: {}", rate(traffic.total_tokens())),
        ];
        let samples = traffic.samples(self.selection.target.stream).into_iter();
        let averages = samples.map(|(words, _, sample)| format!("Average {words}: {}", two_decimals(sample.mean())));
        totals.into_iter().chain(averages).map(|line| line + "\n").collect()
    }

    fn rate(&self, amount: Option<u64>) -> Option<f64> {
        per_second(amount.map(|amount| amount as f64), self.duration_s)
    }
}

fn statistics(mean_name: &'static str, sample: &Sample) -> impl Iterator<Item = (&'static str, Value)> + use<> {
    let centre = [(mean_name, sample.mean()), ("median", sample.percentile(50.0)), ("sd", sample.sd())];
    let ranks = [("min", 0.0), ("max", 100.0), ("p90", 90.0), ("p99", 99.0)];
    let ranks = ranks.map(|(name, percent)| (name, sample.percentile(percent)));
    centre.into_iter().chain(ranks).map(|(name, value)| (name, json!(value)))
}

/// The gauges that the script asks Cloud Monitoring for, from the run's own scrapes.
fn server_metrics(selection: &Selection, start: Moment, end: Moment) -> io::Result<Map<String, Value>> {
    let gauges = SERVER_GAUGES.iter().filter_map(|name| Some((*name, ServerMetric::named(name)?, Sample::default())));
    let mut gauges = gauges.collect_vec();
    selection.case.evidence.scrapes(&mut |scrape| {
        if scrape.target == selection.target.name && (start..=end).contains(&scrape.at) {
            gauges.iter_mut().for_each(|(_, metric, sample)| sample.extend(metric.value(scrape)));
        }
    })?;
    let figures = |(name, _, sample): &(&str, _, Sample)| {
        let mut figures = json!({ "Mean": sample.mean()?, "Sd": sample.sd() });
        for (key, percent) in
            [("Median", 50.0), ("Min", 0.0), ("Max", 100.0), ("P90", 90.0), ("P95", 95.0), ("P99", 99.0)]
        {
            figures[key] = json!(sample.percentile(percent));
        }
        Some((name.to_string(), figures))
    };
    Ok(gauges.iter().filter_map(figures).collect())
}
