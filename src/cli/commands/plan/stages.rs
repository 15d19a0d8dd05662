//! How long each stage lasts and how much it sends, worked out from the schedule and the draws that a run uses.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use crate::plan::{
    Arrival, Arrivals, Curve, Key, Load, Scenario, SearchVariable, Source, Stage, concurrency_at, survey_rate,
};
use crate::report::figure::{counted, number, seconds, share};
use crate::report::plan::{Figure, RulePreview, Shape, StagePreview, Volume};
use crate::workload::{Draw, Workload};

const SLICES: usize = 20;
/// Each request that is measured through a tokenizer may cost milliseconds.
const MAX_TOKENIZED_ROWS: u64 = 2_000;

/// How many of a stage's arrivals and lengths are computed one by one. Beyond that, figures are estimates.
#[derive(Clone, Copy)]
pub struct SamplingLimits {
    arrivals: u64,
    lengths: u64,
}

impl SamplingLimits {
    pub fn shared_by(stages: usize) -> Self {
        let share = |total: u64| total / stages.max(1) as u64;
        Self { arrivals: share(40_000_000).clamp(20_000, 5_000_000), lengths: share(4_000_000).clamp(2_000, 200_000) }
    }
}

/// Plans the stages in order, because each continues with the rows, and the scenario's cap, that the last one left.
struct StagePlanner<'a> {
    plan: &'a Scenario,
    workload: &'a Workload,
    limits: SamplingLimits,
    /// `None` if the scenario has no cap.
    remaining: Option<RemainingRequests>,
    loads: Vec<&'a Stage>,
    /// By dataset and tenant.
    drawn: BTreeMap<(usize, Option<&'a str>), Drawn>,
}

/// What is left of the scenario's `requests`. The two differ after a stage whose count only the run can tell.
struct RemainingRequests {
    at_least: u64,
    at_most: u64,
}

/// The requests that the stages so far are known to draw from a dataset.
#[derive(Clone, Copy)]
struct Drawn {
    requests: u64,
    is_exact: bool,
}

/// The stages, and warnings about rows that they send again unchanged.
pub fn preview(plan: &Scenario, workload: &Workload, limits: SamplingLimits) -> (Vec<StagePreview>, Vec<String>) {
    let remaining = plan.requests.map(|cap| RemainingRequests { at_least: cap, at_most: cap });
    let drawn = plan.loads().map(|load| (draws_of(load), Drawn { requests: 0, is_exact: true })).collect();
    let mut planner = StagePlanner { plan, workload, limits, remaining, loads: plan.loads().collect(), drawn };
    let mut loads = (0..planner.loads.len()).map(|index| planner.stage(index));
    let stages =
        plan.stages.iter().map(|stage| whole(stage, loads.by_ref().take(stage.loads().len()).collect())).collect();
    // Finding out whether rows run out would tokenize all of them.
    if (0..plan.datasets.len()).filter_map(|dataset| workload.row_counts(dataset)).any(|rows| rows.unmeasured > 0) {
        return (stages, Vec::new());
    }
    let warnings =
        planner.drawn.iter().filter_map(|((dataset, _), drawn)| workload.reuse_warning(*dataset, drawn.requests));
    (stages, warnings.unique().collect())
}

fn draws_of(load: &Stage) -> (usize, Option<&str>) {
    (load.dataset, load.tenant_name())
}

/// A stage, from the previews of its loads.
fn whole(stage: &Stage, mut loads: Vec<StagePreview>) -> StagePreview {
    if !matches!(stage.load, Load::Tenants(_)) {
        return loads.remove(0);
    }
    let duration_s = loads.iter().try_fold(0.0, |longest: f64, load| Some(longest.max(load.volume.duration_s?)));
    StagePreview {
        name: stage.name.clone(),
        load: describe(stage),
        warmup: stage.warmup,
        until_decided: false,
        blocks: None,
        dataset: loads.iter().map(|load| &load.dataset).unique().join(", "),
        volume: Volume { duration_s, ..Volume::sum(&loads) },
        shape: None,
        requirements: Vec::new(),
        tenants: loads,
    }
}

impl StagePlanner<'_> {
    /// `index` is into the scenario's loads.
    fn stage(&mut self, index: usize) -> StagePreview {
        let stage = self.loads[index];
        let (mut volume, shape) = self.schedule(index, stage);
        if let Some(RemainingRequests { at_least, at_most }) = &mut self.remaining {
            if volume.requests.is_some_and(|requests| requests > *at_least) {
                volume = Volume { requests_at_most: volume.requests, ..Volume::default() };
            }
            *at_most = at_most.saturating_sub(volume.requests.unwrap_or(0));
            *at_least = at_least.saturating_sub(volume.requests.or(volume.requests_at_most).unwrap_or(u64::MAX));
        }
        self.add_tokens(index, &mut volume);
        let search = if let Load::Search(search) = &stage.load { Some(search) } else { None };
        if let Some(drawn) = self.drawn.get_mut(&draws_of(stage)).filter(|_| search.is_none()) {
            drawn.requests += volume.requests.unwrap_or(0);
            drawn.is_exact &= volume.requests.is_some() && !volume.estimated.contains(&Figure::Requests);
            drawn.is_exact &= !stage.until_decided;
        }
        StagePreview {
            name: stage.tenant_name().unwrap_or(&stage.name).to_owned(),
            load: describe(stage),
            warmup: stage.warmup,
            until_decided: stage.until_decided,
            blocks: self.plan.interleave.zip(volume.duration_s).map(|(block, seconds)| block_count(block, seconds)),
            dataset: self.plan.datasets[stage.dataset].name.clone(),
            volume,
            shape,
            requirements: search.iter().flat_map(|search| &search.requirements).map(RulePreview::from).collect(),
            tenants: Vec::new(),
        }
    }

    fn schedule(&self, index: usize, stage: &Stage) -> (Volume, Option<Shape>) {
        let left = self.remaining.as_ref().map(|remaining| remaining.at_most);
        let cap = stage.requests.into_iter().chain(left).min();
        match &stage.load {
            _ if cap == Some(0) => (known(0, Duration::ZERO), None),
            Load::Rate { curve, arrival } => {
                let volume = self.arrivals(stage, curve, *arrival, cap);
                let shape = volume.duration_s.map(|end| Shape::Rate(sliced(end, |at| curve.at(at))));
                (volume, shape)
            }
            // All are due at once, and the stage is over when the server has worked through them.
            Load::Burst => (Volume { requests: cap, ..Volume::default() }, None),
            Load::Concurrency { curve } => {
                let duration_s = stage.duration.map(|duration| duration.as_secs_f64());
                let (requests, requests_at_most) = if duration_s.is_none() { (cap, None) } else { (None, cap) };
                let users = |at| concurrency_at(curve, Duration::from_secs_f64(at)).into();
                let shown = duration_s.or(curve.formula.is_constant().then_some(1.0));
                let volume = Volume { duration_s, requests, requests_at_most, ..Volume::default() };
                (volume, shown.map(|end| Shape::Concurrency(sliced(end, users))))
            }
            Load::Replay { speed } => self.replay(index, stage, *speed, cap),
            Load::Search(_) | Load::Tenants(_) => (Volume { requests_at_most: left, ..Volume::default() }, None),
        }
    }

    fn arrivals(&self, stage: &Stage, curve: &Curve, arrival: Arrival, cap: Option<u64>) -> Volume {
        let Ok(survey) = survey_rate(curve, stage.duration, cap) else { return Volume::default() };
        if arrival == Arrival::Even && survey.exact {
            return known(survey.requests, survey.duration);
        }
        if survey.requests <= self.limits.arrivals {
            let key = stage.key(self.plan.seed);
            let mut arrivals = Arrivals::new(curve, arrival, stage.duration, cap, key);
            // Very bursty arrivals can be far more than their mean.
            let requests = arrivals.by_ref().take(2 * self.limits.arrivals as usize).count() as u64;
            if arrivals.next().is_none() {
                return known(requests, arrivals.end());
            }
        }
        let uncertain = [(Figure::Duration, cap.is_some()), (Figure::Requests, stage.duration.is_some())];
        let estimated =
            uncertain.into_iter().filter_map(|(figure, is_uncertain)| is_uncertain.then_some(figure)).collect();
        Volume { estimated, ..known(survey.requests, survey.duration) }
    }

    fn replay(&self, index: usize, stage: &Stage, speed: f64, cap: Option<u64>) -> (Volume, Option<Shape>) {
        let limit = stage.duration.unwrap_or(Duration::MAX);
        let scaled = |time: Duration| Duration::try_from_secs_f64(time.as_secs_f64() / speed).ok();
        let times = || self.workload.trace_times(index).map_while(scaled);
        let requests = times().take(cap.map_or(usize::MAX, |cap| cap as usize)).take_while(|due| *due < limit).count();
        // It ends when the next request would be due, or with the trace's last.
        let end = times().take(requests + 1).last().unwrap_or_default().min(limit);
        let slice = end.as_secs_f64() / SLICES as f64;
        let mut counts = [0.0; SLICES];
        times().take(requests).for_each(|due| counts[((due.as_secs_f64() / slice) as usize).min(SLICES - 1)] += 1.0);
        (known(requests as u64, end), (slice > 0.0).then(|| Shape::Rate(counts.map(|count| count / slice).into())))
    }

    fn add_tokens(&self, stage: usize, volume: &mut Volume) {
        let Some(requests) = volume.requests else { return };
        let Drawn { requests: earlier, is_exact } = self.drawn[&draws_of(self.loads[stage])];
        let is_replay = matches!(self.loads[stage].load, Load::Replay { .. });
        let budget = if is_replay { u64::MAX } else { self.lengths_budget() };
        let (mut measured, mut turns, mut input, mut output) = (0, 0, 0u64, 0u64);
        while measured < requests && turns < budget {
            for turn in self.workload.request_lengths(Draw { stage, index: measured, earlier, salt: Key::new(0) }) {
                input += u64::from(turn.input);
                output += u64::from(turn.output);
                turns += 1;
            }
            measured += 1;
        }
        let scaled =
            |sum: u64| u64::try_from(u128::from(sum) * u128::from(requests) / u128::from(measured.max(1))).ok();
        (volume.turns, volume.input_tokens, volume.output_tokens) = (scaled(turns), scaled(input), scaled(output));
        let is_synthetic = matches!(self.plan.datasets[self.loads[stage].dataset].source, Source::Synthetic(_));
        let rows_are_known = is_exact || is_replay || is_synthetic || requests == 0;
        let has_sessions = self.plan.datasets.iter().any(|dataset| dataset.source.may_have_sessions());
        // A session ends with its stage.
        let may_be_cut = has_sessions && turns > measured && self.loads[stage].duration.is_some();
        if measured < requests || !rows_are_known || may_be_cut || volume.estimated.contains(&Figure::Requests) {
            volume.estimated.push(Figure::Tokens);
        }
    }

    fn lengths_budget(&self) -> u64 {
        let budget = |source: &Source| match source {
            Source::Synthetic(keys) => self.limits.lengths / u64::from(keys.batch.max(1)),
            Source::Sharegpt { .. } | Source::File(_) if self.workload.tokenizer().is_some() => MAX_TOKENIZED_ROWS,
            _ => self.limits.lengths,
        };
        self.plan.datasets.iter().map(|dataset| budget(&dataset.source)).min().unwrap_or(0).max(1)
    }
}

fn block_count(block: Duration, stage_s: f64) -> u64 {
    // In whole microseconds, since 0.9 / 0.3 is a little over 3.
    ((stage_s * 1e6).round() as u64).div_ceil(block.as_micros().max(1) as u64).max(1)
}

fn known(requests: u64, duration: Duration) -> Volume {
    Volume { duration_s: Some(duration.as_secs_f64()), requests: Some(requests), ..Volume::default() }
}

/// The highest load seen in each slice, so that a short spike still shows.
fn sliced(end: f64, load: impl Fn(f64) -> f64) -> Vec<f64> {
    const SAMPLES_PER_SLICE: usize = 16;
    let at = |sample: usize| load(end * (sample as f64 + 0.5) / (SLICES * SAMPLES_PER_SLICE) as f64);
    (0..SLICES)
        .map(|slice| (slice * SAMPLES_PER_SLICE..(slice + 1) * SAMPLES_PER_SLICE).map(at).fold(0.0, f64::max))
        .collect()
}

fn describe(stage: &Stage) -> String {
    let curve = |curve: &Curve| if curve.formula.is_constant() { number(curve.at(0.0)) } else { curve.text.clone() };
    let arrival = |arrival: Arrival| match arrival {
        Arrival::Poisson => "poisson".to_owned(),
        Arrival::Even => "even".to_owned(),
        Arrival::Gamma { shape } => format!("gamma({shape})"),
    };
    let load = match &stage.load {
        Load::Rate { curve: rate, arrival: kind } => format!("rate = {}, {}", curve(rate), arrival(*kind)),
        Load::Burst => "rate = inf".to_owned(),
        Load::Concurrency { curve: users } => format!("concurrency = {}", curve(users)),
        Load::Replay { speed } => format!("replay = {speed}"),
        Load::Tenants(loads) => counted(loads.len() as u64, "tenant"),
        Load::Search(search) => {
            let variable = if search.variable == SearchVariable::Concurrency { "concurrency" } else { "rate" };
            format!("search of {variable} = {}..{}", search.low, search.high)
        }
    };
    let cap = stage.max_in_flight.map(|most| format!("at most {most} in flight"));
    let model = stage.tenant.iter().flat_map(|tenant| &tenant.model).map(|model| format!("model {model}"));
    let abandon =
        stage.abandon.map(|it| format!("{} hang up after {}", share(it.share), seconds(it.after.as_secs_f64())));
    [load].into_iter().chain(cap).chain(abandon).chain(model).join(", ")
}
