//! The figures that can explain a failure, and which of them moved by more than they vary.

use std::time::Duration;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::slice::{Part, Ratio, Slice};
use crate::measure::{Moment, Scrape, Stalls};
use crate::plan::{ServerStatistic, Statistic, Unit};
use crate::query::{Case, Listener, ServerTrack};

const MOST_SHOWN: usize = 5;
/// Of the larger value.
const LEAST_CHANGE: f64 = 0.2;
const LEAST_STANDARD_ERRORS: f64 = 4.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WhatChanged {
    pub against: Against,
    /// The largest change is first.
    pub figures: Vec<MovedFigure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Against {
    Baseline,
    Target {
        name: String,
    },
    /// The worst window, in seconds since the scenario began, is set against the rest of the time.
    OtherWindows {
        from_s: f64,
        to_s: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MovedFigure {
    pub name: String,
    pub unit: Unit,
    /// Its value in what the failure is set against.
    pub from: f64,
    pub to: f64,
}

struct Figure {
    name: &'static str,
    unit: Unit,
    /// A smaller difference means nothing, however large a share it is.
    least_difference: f64,
    read: fn(&Part, &Tracks) -> Option<f64>,
}

const MEAN: ServerStatistic = ServerStatistic::Gauge(Statistic::Mean);
const FIGURES: [Figure; 9] = [
    Figure {
        name: "mean queue",
        unit: Unit::Number,
        least_difference: 1.0,
        read: |part, server| server.read("queue", MEAN, part),
    },
    Figure {
        name: "mean batch size",
        unit: Unit::Number,
        least_difference: 2.0,
        read: |part, server| server.read("running", MEAN, part),
    },
    Figure {
        name: "mean KV cache use",
        unit: Unit::Share,
        least_difference: 0.05,
        read: |part, server| server.read("kv_cache", MEAN, part),
    },
    Figure {
        name: "preemptions",
        unit: Unit::PerSecond,
        least_difference: 0.01,
        read: |part, server| server.read("preemptions", ServerStatistic::Rate, part),
    },
    Figure {
        name: "mean queue time",
        unit: Unit::Ms,
        least_difference: 5.0,
        read: |part, server| server.read("queue_time", MEAN, part),
    },
    Figure {
        name: "mean prefill time",
        unit: Unit::Ms,
        least_difference: 2.0,
        read: |part, server| server.read("prefill_time", MEAN, part),
    },
    Figure { name: "prefix cache hit rate", unit: Unit::Share, least_difference: 0.05, read: cache_hit_rate },
    Figure {
        name: "mean input tokens",
        unit: Unit::Number,
        least_difference: 8.0,
        read: |part, _| part.input_tokens.value(),
    },
    Figure {
        name: "mean output tokens",
        unit: Unit::Number,
        least_difference: 2.0,
        read: |part, _| part.output_tokens.value(),
    },
];
const CACHE_HITS: &str = "vllm:prefix_cache_hits_total";
const PROMPT_TOKENS: &str = "vllm:prompt_tokens_total";
const SERVER_METRICS: [&str; 8] =
    ["queue", "running", "kv_cache", "preemptions", "queue_time", "prefill_time", CACHE_HITS, PROMPT_TOKENS];

/// vLLM leaves cached tokens out of its replies by default, and has them in its counters.
fn cache_hit_rate(part: &Part, server: &Tracks) -> Option<f64> {
    part.cached_share.value().or_else(|| {
        let [hits, prompts] =
            [CACHE_HITS, PROMPT_TOKENS].map(|name| server.read(name, ServerStatistic::Increase, part));
        let mut share = Ratio::default();
        share.add(hits, prompts?);
        share.value().map(|share| share.min(1.0))
    })
}

/// The server's metrics on each target of one run.
pub struct ServerFigures(Vec<(String, Tracks)>);

/// In the order of `SERVER_METRICS`.
#[derive(Default)]
struct Tracks(Vec<ServerTrack>);

impl ServerFigures {
    pub fn new(case: Case) -> Self {
        let tracks = |target: &str| {
            Tracks(SERVER_METRICS.iter().filter_map(|name| ServerTrack::new(name, target).ok()).collect())
        };
        Self(case.plan.targets.iter().map(|target| (target.name.clone(), tracks(&target.name))).collect())
    }
}

impl Listener for ServerFigures {
    fn scraped(&mut self, scrape: &Scrape) {
        self.0.iter_mut().flat_map(|(_, tracks)| &mut tracks.0).for_each(|track| track.observe(scrape));
    }
}

impl Tracks {
    fn read(&self, name: &str, statistic: ServerStatistic, part: &Part) -> Option<f64> {
        let track = self.0.get(SERVER_METRICS.iter().position(|known| *known == name)?)?;
        let (start, end) = part.extent()?;
        let around = [(Moment::default(), start), (end, end + Duration::from_secs(1))];
        track.read(statistic, &part.periods, &around, &Stalls::new(&[])).ok()?.value
    }
}

/// A figure over one slice.
struct Level {
    value: f64,
    seconds: f64,
    /// Its variance, were it measured over one second.
    variance: f64,
}

impl Figure {
    fn level(&self, (slice, server): (&Slice, &ServerFigures)) -> Option<Level> {
        let (_, tracks) = server.0.iter().find(|(target, _)| target == slice.selection.target())?;
        let of_parts: Vec<f64> = slice.parts.iter().filter_map(|part| (self.read)(part, tracks)).collect();
        // Steps between neighbouring parts are set against the median step, so that neither a trend nor one jump
        // counts as noise.
        let steps = of_parts.array_windows().map(|[a, b]| b - a).collect_vec();
        let trend = if steps.len() > 2 { median(steps.iter().copied()) } else { 0.0 };
        let seconds = slice.whole.length().as_secs_f64();
        let variance_of_part = median(steps.iter().map(|step| (step - trend).powi(2)));
        let variance = variance_of_part * seconds / slice.parts.len() as f64;
        Some(Level { value: (self.read)(&slice.whole, tracks)?, seconds, variance })
    }

    /// Between 0 and 1. `None` if the change is small, or may be noise.
    fn size_of_change(&self, from: &Level, to: &Level) -> Option<f64> {
        let (difference, larger) = ((to.value - from.value).abs(), to.value.max(from.value));
        let standard_error = (from.variance / from.seconds + to.variance.max(from.variance) / to.seconds).sqrt();
        let least = self.least_difference.max(LEAST_CHANGE * larger).max(LEAST_STANDARD_ERRORS * standard_error);
        (difference >= least).then(|| difference / (larger + self.least_difference))
    }
}

/// 0 for no values.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied().unwrap_or(0.0)
}

pub fn moved_figures(subject: (&Slice, &ServerFigures), reference: (&Slice, &ServerFigures)) -> Vec<MovedFigure> {
    let moved = |figure: &Figure| {
        let (from, to) = (figure.level(reference)?, figure.level(subject)?);
        let shown = MovedFigure { name: figure.name.into(), unit: figure.unit, from: from.value, to: to.value };
        Some((figure.size_of_change(&from, &to)?, shown))
    };
    let largest_first = FIGURES.iter().filter_map(moved).sorted_by(|a, b| b.0.total_cmp(&a.0));
    largest_first.take(MOST_SHOWN).map(|(_, figure)| figure).collect()
}
