//! The files of a library that fits a measured server. Each load and limit is a param, beside its measurement.

use super::fit::{Fit, two_digits};
use super::load::Load;
use super::prober::{Measured, MeasuredTarget};
use crate::measure::Summary;
use crate::plan::RequestMetric::{self, Latency, Tpot, Ttft};
use crate::report::figure::{counted, millis, rate};
use crate::syntax::writer::{self, Block};

pub const FILES: [&str; 4] = ["benchrun.toml", "lib/measured.bench", "load.bench", "nightly.bench"];
pub const URL_VARIABLE: &str = "LLM_URL";

/// A server that is three times slower fails at this room, and a busy neighbour does not.
const CLOSED_LOOP_ROOM: f64 = 2.0;
/// Queueing magnifies a small change of speed.
const OPEN_LOOP_ROOM: f64 = 3.0;
/// With fewer requests, the 95th percentile is one of the worst three.
const FEWEST_FOR_TAIL: u64 = 60;

/// One for each of `FILES`.
pub fn texts(target: &MeasuredTarget, fit: &Fit) -> [String; 4] {
    let gates = [
        Some(Gate::new("alone", &fit.one_user, &[Ttft, Tpot, Latency])),
        // Users that start together queue behind each other's prompts, so their TTFT has several modes.
        fit.busy.as_ref().map(|busy| Gate::new("busy", busy, &[Tpot, Latency])),
        fit.steady.as_ref().map(|steady| Gate::new("steady", steady, &[Ttft, Latency])),
    ];
    let gates: Vec<_> = gates.into_iter().flatten().collect();
    let preface = "# The loads and limits are in lib/measured.bench. Any failed request fails a scenario too.\n\
                   import \"lib/measured.bench\"\n\n";
    let scenarios: Vec<_> = gates.iter().map(Gate::scenario).collect();
    let busiest = &gates[usize::from(fit.busy.is_some())];
    [config(target), params(fit, &gates), writer::file(preface, &scenarios), nightly(busiest)]
}

fn config(target: &MeasuredTarget) -> String {
    let literal = |text: &String| text.replace("${", "$${");
    let variable = |name: &str| format!("${{{name}}}");
    let keys = [
        ("backend", Some(target.backend.clone())),
        ("url", Some(target.url.as_ref().map_or(variable(URL_VARIABLE), literal))),
        ("model", target.model.as_ref().map(literal)),
        ("api_key", target.key_variable.as_deref().map(variable)),
    ];
    let line = |(key, value): (&str, Option<String>)| Some(format!("{key} = {}\n", toml::Value::from(value?)));
    let keys: String = keys.into_iter().filter_map(line).collect();
    let ignore_eos = if target.honours_ignore_eos { "" } else { "ignore_eos = false   # it ended replies early\n" };
    format!(
        "default_target = \"staging\"\nskip_tags = [\"nightly\"]   # run only when named with --tag\n\n\
         # The server that `benchrun init --url` measured.\n[target.staging]\n{keys}{ignore_eos}"
    )
}

fn params(fit: &Fit, gates: &[Gate]) -> String {
    let lengths = fit.one_user.step.lengths;
    let dataset = Block::new("dataset chat = synthetic")
        .key("input_tokens", lengths.input_tokens)
        .key("output_tokens", lengths.output_tokens);
    let text = format!(
        "# What `benchrun init --url` measured, with room. Put your own SLOs here, or change one run's with --set.\n\n\
         # Lengths at which a reply comes within a few seconds. For real ones: sharegpt {{ path = \"sharegpt.json\" }}\n\
         {}\n{}",
        dataset.text(),
        gates.iter().map(|gate| gate.params(fit)).collect::<String>()
    );
    writer::file(&text, &[])
}

fn nightly(busiest: &Gate) -> String {
    let preface = "# The regression gate. Begin its history once, and then run it each night:\n\
                   #   benchrun DIR --tag nightly --history perf-history --allow-missing-baseline\n\
                   #   benchrun DIR --tag nightly --history perf-history\n\
                   import \"lib/measured.bench\"\n\n\
                   # To catch a smaller one, lengthen the stage and set `confidence = 95%`.\n\
                   param slowdown = 1.25\n\n";
    let name = busiest.name;
    let stage = busiest.measured.step.stage(format!("{name}_users"), format!("2 * {name}_duration"));
    let figures = busiest.limits.iter().filter(|limit| limit.metric != Ttft).map(Limit::figure);
    let scenario = Block::scenario("no regression").key("tags", "[\"nightly\"]").line("dataset chat").blocks([stage]);
    let scenario = figures.fold(scenario, |block, it| block.line(format!("assert {it} <= slowdown * baseline.{it}")));
    writer::file(preface, &[scenario])
}

/// A measured load, as a scenario with limits.
struct Gate<'a> {
    /// It begins the name of each of its params.
    name: &'static str,
    measured: &'a Measured,
    limits: Vec<Limit>,
}

struct Limit {
    metric: RequestMetric,
    statistic: &'static str,
    measured_ms: f64,
    limit_ms: f64,
}

impl<'a> Gate<'a> {
    fn new(name: &'static str, measured: &'a Measured, metrics: &[RequestMetric]) -> Self {
        let limit = |&metric| Some(Limit::new(metric, measured.metrics.summary(metric)?, measured.step.load));
        Self { name, measured, limits: metrics.iter().filter_map(limit).collect() }
    }

    fn level_param(&self) -> String {
        format!("{}_{}", self.name, if let Load::Rate(_) = self.measured.step.load { "rate" } else { "users" })
    }

    fn limit_param(&self, limit: &Limit) -> String {
        format!("{}_{}", self.name, limit.metric.name())
    }

    fn params(&self, fit: &Fit) -> String {
        let Measured { step, metrics, throughput } = self.measured;
        let why = match step.load {
            Load::Users(1) => format!("one user was served {}", rate(*throughput)),
            Load::Users(_) => format!("the most users that still raised the throughput, to {}", rate(*throughput)),
            Load::Rate(_) => format!("well under the measured peak of {}", rate(fit.busiest().throughput)),
        };
        let mut text = format!("\nparam {} = {} # {why}\n", self.level_param(), step.load.level());
        text += &format!("param {}_duration = {}\n", self.name, writer::seconds(step.seconds));
        for limit in &self.limits {
            let (param, measured) = (self.limit_param(limit), millis(limit.measured_ms));
            let (figure, requests) = (limit.figure(), counted(metrics.requests, "request"));
            text += &format!("param {param} = {}ms # measured: {figure} {measured} over {requests}\n", limit.limit_ms);
        }
        text
    }

    fn scenario(&self) -> Block {
        let step = self.measured.step;
        let stage = step.stage(self.level_param(), format!("{}_duration", self.name));
        let mut scenario = Block::scenario(step.load.scenario_name()).line("dataset chat").blocks([stage]);
        for limit in &self.limits {
            scenario = scenario.line(format!("assert {} < {}", limit.figure(), self.limit_param(limit)));
        }
        match step.load {
            Load::Users(_) => scenario,
            Load::Rate(_) => {
                scenario.line(format!("abort if latency.median > 2 * {}_latency # the server is swamped", self.name))
            }
        }
    }
}

impl Limit {
    fn new(metric: RequestMetric, summary: Summary, load: Load) -> Self {
        let is_open = matches!(load, Load::Rate(_));
        let has_tail = is_open && summary.count >= FEWEST_FOR_TAIL;
        let (statistic, measured_ms) = if has_tail { ("p95", summary.p95) } else { ("median", summary.median) };
        // A quick server's timings move by this much with the scheduler and the network.
        let least_room_ms = if metric == Tpot { 2.0 } else { 50.0 };
        let with_room = measured_ms * if is_open { OPEN_LOOP_ROOM } else { CLOSED_LOOP_ROOM };
        let limit_ms = two_digits(with_room.max(measured_ms + least_room_ms), f64::ceil);
        Self { metric, statistic, measured_ms, limit_ms }
    }

    fn figure(&self) -> String {
        format!("{}.{}", self.metric.name(), self.statistic)
    }
}
