//! The tables of metrics that the terminal, Markdown and HTML all show, before any of them lays one out.

use super::figure::{in_unit, or_absent, share};
use super::wording::{self, on_target};
use crate::measure::{Metrics, Probe, ProbeOutcome, RequiredFigure};
use crate::plan::Unit::{self, Ms, Number, PerSecond};
use crate::summary::{Group, ScenarioResult, SearchResult};

/// A group of requests under a name.
pub struct Row<'a> {
    pub label: String,
    /// A warm-up, which is not part of the scenario's metrics.
    pub muted: bool,
    pub metrics: &'a Metrics,
    /// Only a probe has any.
    pub required: &'a [RequiredFigure],
}

impl<'a> Row<'a> {
    pub fn new(label: String, metrics: &'a Metrics) -> Self {
        Self { label, muted: false, metrics, required: &[] }
    }
}

/// A column's two lines of heading.
pub struct Heading {
    /// The metric, where several columns share one.
    pub group: String,
    pub text: String,
}

impl Heading {
    /// `ttft p99`
    pub fn name(&self) -> String {
        format!("{} {}", self.group, self.text).trim_start().to_owned()
    }
}

pub struct Column {
    pub group: &'static str,
    pub heading: &'static str,
    unit: Unit,
    read: fn(&Metrics) -> Option<f64>,
}

const fn column(group: &'static str, heading: &'static str, unit: Unit, read: fn(&Metrics) -> Option<f64>) -> Column {
    Column { group, heading, unit, read }
}

const REQUESTS: Column = column("", "requests", Number, |metrics| Some(metrics.requests as f64));
const ERRORS: Column = column("", "errors", Number, |metrics| Some(metrics.errors as f64));
const ACHIEVED: Column = column("", "achieved", PerSecond, |metrics| metrics.throughput);
const TOKENS_OUT: Column = column("tokens/s", "out", Number, |metrics| metrics.output_throughput);
const TTFT_P99: Column = column("ttft", "p99", Ms, |metrics| Some(metrics.ttft_ms?.p99));
const TPOT_P99: Column = column("tpot", "p99", Ms, |metrics| Some(metrics.tpot_ms?.p99));
const LATENCY_P99: Column = column("latency", "p99", Ms, |metrics| Some(metrics.latency_ms?.p99));

pub const LOAD: &[Column] = &[
    REQUESTS,
    ERRORS,
    column("", "abandoned", Number, |metrics| (metrics.abandoned > 0).then_some(metrics.abandoned as f64)),
    column("", "offered", PerSecond, |metrics| metrics.offered_rate),
    ACHIEVED,
    column("tokens/s", "in", Number, |metrics| metrics.input_throughput),
    TOKENS_OUT,
    column("slot wait", "p99", Ms, |metrics| Some(metrics.slot_wait_ms.filter(|wait| wait.max > 0.0)?.p99)),
    column("own lag", "p99", Ms, |metrics| Some(metrics.lag_ms?.p99)),
];

pub const LATENCY: &[Column] = &[
    column("ttft", "p50", Ms, |metrics| Some(metrics.ttft_ms?.median)),
    column("ttft", "p95", Ms, |metrics| Some(metrics.ttft_ms?.p95)),
    TTFT_P99,
    column("tpot", "p50", Ms, |metrics| Some(metrics.tpot_ms?.median)),
    column("tpot", "p95", Ms, |metrics| Some(metrics.tpot_ms?.p95)),
    TPOT_P99,
    column("latency", "p50", Ms, |metrics| Some(metrics.latency_ms?.median)),
    column("latency", "p95", Ms, |metrics| Some(metrics.latency_ms?.p95)),
    LATENCY_P99,
];

/// Shown only for a target that has `gpus` or a price.
pub const COST: &[Column] = &[
    column("tokens/s", "a GPU", Number, |metrics| metrics.output_throughput_per_gpu),
    column("cost", "1M tokens", Number, |metrics| metrics.cost_per_million_tokens),
];

pub const USER_SPEED: &[Column] = &[
    column("user tokens/s", "p50", Number, |metrics| Some(metrics.output_speed?.median)),
    column("user tokens/s", "p5", Number, |metrics| metrics.output_speed?.p5),
];

/// For a list of scenarios.
pub const BRIEF: &[Column] = &[REQUESTS, ERRORS, ACHIEVED, TOKENS_OUT, TTFT_P99, TPOT_P99, LATENCY_P99];

impl Column {
    /// `ttft p99`
    pub fn name(&self) -> String {
        format!("{} {}", self.group, self.heading).trim_start().to_owned()
    }

    /// A group with no requests has no data in any column but their count.
    pub fn value(&self, metrics: &Metrics) -> Option<f64> {
        (self.read)(metrics).filter(|_| metrics.requests > 0 || self.heading == REQUESTS.heading)
    }

    pub fn cell(&self, metrics: &Metrics) -> String {
        let figure = or_absent(self.value(metrics), |value| in_unit(value, self.unit));
        match metrics.error_rate.filter(|_| self.heading == ERRORS.heading && metrics.errors > 0) {
            Some(error_rate) => format!("{figure} ({})", share(error_rate)),
            None => figure,
        }
    }
}

/// Rows, with those columns in which any of them has data.
pub struct Grid<'a> {
    columns: Vec<&'static Column>,
    pub rows: &'a [Row<'a>],
}

impl<'a> Grid<'a> {
    pub fn new(rows: &'a [Row<'a>], columns: impl IntoIterator<Item = &'static Column>) -> Self {
        let has_data = |column: &&Column| rows.iter().any(|row| column.value(row.metrics).is_some());
        Self { columns: columns.into_iter().filter(has_data).collect(), rows }
    }

    /// The figures that were required take the place of the usual timings.
    pub fn of_probes(rows: &'a [Row<'a>]) -> Self {
        let has_required = rows.iter().any(|row| !row.required.is_empty());
        Self::new(rows, BRIEF.iter().filter(|column| !has_required || column.unit != Ms))
    }

    /// Empty if no row has a figure for each GPU or a cost.
    pub fn of_cost(rows: &'a [Row<'a>]) -> Self {
        let mut grid = Self::new(rows, COST);
        if !grid.is_empty() {
            grid.columns.extend(Self::new(rows, USER_SPEED).columns);
        }
        grid
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn headings(&self) -> Vec<Heading> {
        let usual = self.columns.iter().map(|it| Heading { group: it.group.into(), text: it.heading.into() });
        let required = self.rows.first().into_iter().flat_map(|row| row.required);
        usual.chain(required.map(|it| Heading { group: "required".into(), text: it.name.clone() })).collect()
    }

    pub fn cells(&self, row: &Row) -> Vec<String> {
        let required = row.required.iter().map(|figure| or_absent(figure.value, |value| in_unit(value, figure.unit)));
        self.columns.iter().map(|column| column.cell(row.metrics)).chain(required).collect()
    }
}

/// The tables of load, of latency and of cost, as far as they have data.
pub fn stage_grids<'a>(rows: &'a [Row<'a>]) -> Vec<Grid<'a>> {
    let grids = [Grid::new(rows, LOAD), Grid::new(rows, LATENCY), Grid::of_cost(rows)];
    grids.into_iter().filter(|grid| !grid.is_empty()).collect()
}

/// The stages with their tenants, their total, and then the same requests by tenant, target, model, dataset and turn.
/// Searches are left out.
pub fn scenario_rows(scenario: &ScenarioResult) -> Vec<Row<'_>> {
    let stages = || scenario.stages.iter().filter(|stage| stage.search.is_none());
    let mut rows = Vec::new();
    for stage in stages() {
        let (name, muted) = (wording::stage_name(scenario, stage), stage.warmup);
        let suffix = if stage.warmup { " (warm-up)" } else { "" };
        rows.push(Row { muted, ..Row::new(name.clone() + suffix, &stage.metrics) });
        for tenant in &scenario.tenants {
            let own = tenant.stages.iter().filter(|own| own.name == stage.name && own.target == stage.target);
            rows.extend(own.map(|own| Row { muted, ..Row::new(format!("{name}: {}", tenant.name), &own.metrics) }));
        }
    }
    let stages_per_target = stages().filter(|stage| !stage.warmup).count().div_ceil(scenario.targets.len().max(1));
    if stages_per_target > 1 && scenario.targets.is_empty() {
        rows.push(Row::new("all stages".to_owned(), &scenario.metrics));
    }
    for tenant in scenario.tenants.iter().filter(|_| scenario.targets.is_empty()) {
        if tenant.stages.iter().filter(|stage| !stage.warmup).count() > 1 {
            rows.push(Row::new(format!("tenant {}", tenant.name), &tenant.metrics));
        }
    }
    for (kind, groups) in groups(scenario) {
        // With one stage, a target's row would repeat that stage's.
        if kind != "target" || stages_per_target > 1 {
            let new = groups.iter().filter(|group| kind == "target" || !repeats_a_tenant(group, scenario));
            let label = |group: &Group| on_target(&format!("{kind} {}", group.name), group.target.as_deref());
            rows.extend(new.map(|group| Row::new(label(group), &group.metrics)));
        }
    }
    let baseline = scenario.baseline.iter().flat_map(|it| it.by_target()).filter(|(_, metrics)| metrics.requests > 0);
    rows.extend(baseline.map(|(target, metrics)| Row::new(on_target("baseline", target), metrics)));
    rows
}

/// A dataset or a model that only one tenant uses has the same requests as that tenant.
fn repeats_a_tenant(group: &Group, scenario: &ScenarioResult) -> bool {
    let summary = |metrics: &Metrics| (metrics.requests, metrics.lag_ms, metrics.latency_ms);
    let mut own = scenario.tenants.iter().flat_map(|it| it.stages.iter().map(|it| &it.metrics).chain([&it.metrics]));
    own.any(|metrics| summary(metrics) == summary(&group.metrics))
}

pub fn groups(scenario: &ScenarioResult) -> [(&'static str, &[Group]); 4] {
    [
        ("target", &scenario.targets),
        ("model", &scenario.models),
        ("dataset", &scenario.datasets),
        ("turn", &scenario.turns),
    ]
}

/// One for each probe, in the order in which they ran.
pub fn probe_rows(search: &SearchResult) -> Vec<Row<'_>> {
    let label = |probe: &Probe| wording::load(&search.variable, probe.load);
    search
        .probes
        .iter()
        .map(|it| Row { required: &it.probe.required, ..Row::new(label(&it.probe), &it.metrics) })
        .collect()
}

/// One for each target of each scenario, and the place of each row's scenario in `scenarios`.
pub fn run_rows<'a>(scenarios: &[&'a ScenarioResult]) -> (Vec<usize>, Vec<Row<'a>>) {
    let rows = |(index, scenario): (usize, &&'a ScenarioResult)| {
        let name = scenario.name.as_str();
        headlines(scenario)
            .into_iter()
            .map(move |(target, metrics)| (index, Row::new(on_target(name, target), metrics)))
    };
    scenarios.iter().enumerate().flat_map(rows).unzip()
}

/// Each target's metrics, or, where it only searched, those of the probe at its capacity.
pub fn headlines(scenario: &ScenarioResult) -> Vec<(Option<&str>, &Metrics)> {
    let at_capacity = |target: Option<&str>| {
        let mut stages = scenario.stages.iter().filter(|stage| target.is_none_or(|target| target == stage.target));
        stages.find_map(|stage| {
            let mut probes = stage.search.as_ref()?.probes.iter();
            probes.rfind(|it| it.probe.is_confirmed_good() && Some(it.probe.least_load()) == stage.capacity)
        })
    };
    let headline = |(target, metrics): (_, &'_ Metrics)| at_capacity(target).filter(|_| metrics.requests == 0);
    scenario.by_target().into_iter().map(|own| (own.0, headline(own).map_or(own.1, |probe| &probe.metrics))).collect()
}

pub fn outcome_name(outcome: ProbeOutcome) -> &'static str {
    match outcome {
        ProbeOutcome::Good => "good",
        ProbeOutcome::Bad => "bad",
        ProbeOutcome::Inconclusive => "inconclusive",
    }
}
