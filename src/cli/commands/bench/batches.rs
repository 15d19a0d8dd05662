//! `bench latency` and `bench throughput`: requests sent in batches, each timed as a whole.

use serde_json::{Map, Value, json};

use super::parsers::positive_count;
use super::part::{LATENCY, Part, THROUGHPUT};
use super::prompts::Lengths;
use crate::measure::Metrics;
use crate::plan::job::AT_ONCE;
use crate::report::external::Sample;
use crate::report::figure::or_absent;
use crate::summary::ScenarioResult;
use crate::syntax::writer::Block;

const PERCENTILES: [u32; 6] = [10, 25, 50, 75, 90, 99];

/// Each batch is a stage of its own.
const MAX_BATCHES: i64 = 1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Batches")]
pub struct BatchFlags {
    /// Requests in a batch
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = positive_count())]
    batch_size: u32,
    /// Batches to send first, and leave out of the figures
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(..=MAX_BATCHES))]
    num_iters_warmup: u32,
    /// Batches to time
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=MAX_BATCHES))]
    num_iters: u32,
}

/// What vLLM would print, and the keys of its `--output-json`.
pub struct Figures {
    pub text: String,
    pub json: Value,
}

impl BatchFlags {
    pub fn part(&self, lengths: &Lengths) -> Part {
        let stage = |kind: &str, number: u32| batch(&format!("{kind}_{number}"), self.batch_size);
        let warm_up = (1..=self.num_iters_warmup).map(|number| stage("warm_up", number).key("warmup", true));
        let timed = (1..=self.num_iters).map(|number| stage("batch", number));
        let dataset = Block::new("dataset synthetic")
            .key("input_tokens", lengths.input_len.unwrap_or(32))
            .key("output_tokens", lengths.output_len.unwrap_or(128));
        let stages = warm_up.chain(timed).collect();
        Part { name: LATENCY, dataset, ignores_eos_by_default: true, requests: None, pause_s: Some(0.0), stages }
    }
}

pub fn throughput_part(dataset: Block, requests: u32) -> Part {
    let stages = vec![batch("all_at_once", requests)];
    Part { name: THROUGHPUT, dataset, ignores_eos_by_default: true, requests: None, pause_s: None, stages }
}

fn batch(name: &str, requests: u32) -> Block {
    Block::new(format!("stage {name}")).key("rate", AT_ONCE).key("requests", requests)
}

/// A batch in which a request failed did less work, so it is left out. `None` if that leaves none.
pub fn latency(result: &ScenarioResult) -> Option<Figures> {
    let complete = result.stages.iter().filter(|stage| !stage.warmup && stage.metrics.errors == 0);
    let times: Vec<f64> = complete.filter_map(|stage| stage.metrics.duration_s).collect();
    let mut sample = Sample::default();
    sample.extend(times.iter().copied());
    let (mean, sd) = (sample.mean()?, sample.sd()?);
    let mut text = format!("Avg latency: {mean:.6} seconds\nStd latency: {sd:.6} seconds\n");
    let mut percentiles = Map::new();
    for percent in PERCENTILES {
        let seconds = sample.percentile(percent.into())?;
        text += &format!("{percent}% percentile latency: {seconds:.6} seconds\n");
        percentiles.insert(percent.to_string(), seconds.into());
    }
    let json = json!({ "avg_latency": mean, "std_latency": sd, "latencies": times, "percentiles": percentiles });
    Some(Figures { text, json })
}

/// `None` if no request succeeded.
pub fn throughput(metrics: &Metrics) -> Option<Figures> {
    let requests_per_second = metrics.throughput.filter(|rate| *rate > 0.0)?;
    let [input, output] = [metrics.input_tokens, metrics.output_tokens].map(|tokens| Some(tokens?.sum.round() as u64));
    let rate = |value| or_absent(value, |value| format!("{value:.2}"));
    let total = |tokens: Option<u64>| or_absent(tokens.map(|count| count as f64), |count| count.to_string());
    let text = format!(
        "Throughput: {requests_per_second:.2} requests/s, {} total tokens/s, {} output tokens/s\n\
         Total num prompt tokens:  {}\nTotal num output tokens:  {}\n",
        rate(metrics.total_throughput),
        rate(metrics.output_throughput),
        total(input),
        total(output),
    );
    let json = json!({
        "elapsed_time": metrics.duration_s,
        "num_requests": metrics.requests - metrics.errors,
        "total_num_tokens": input.map(|input| input + output.unwrap_or(0)),
        "requests_per_second": requests_per_second,
        "tokens_per_second": metrics.total_throughput,
    });
    Some(Figures { text, json })
}
