//! The tables of metrics that the terminal, Markdown and HTML all show, before any of them lays one out.

use super::figure::{in_unit, or_absent, share};
use super::wording;
use crate::measure::{Metrics, ProbeOutcome};
use crate::plan::Unit::{self, Ms, Number, PerSecond};
use crate::summary::{Group, ScenarioResult, SearchResult};

/// A group of requests under a name.
pub struct Row<'a> {
    pub label: String,
    /// A warm-up, which is not part of the scenario's metrics.
    pub muted: bool,
    pub metrics: &'a Metrics,
}

pub struct Column {
    /// The metric, where several columns share one.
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

/// For a list of scenarios or probes.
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
    pub columns: Vec<&'static Column>,
    pub rows: &'a [Row<'a>],
}

impl<'a> Grid<'a> {
    pub fn new(rows: &'a [Row<'a>], columns: impl IntoIterator<Item = &'static Column>) -> Self {
        let has_data = |column: &&Column| rows.iter().any(|row| column.value(row.metrics).is_some());
        Self { columns: columns.into_iter().filter(has_data).collect(), rows }
    }

    pub fn cells(&self, row: &Row) -> Vec<String> {
        self.columns.iter().map(|column| column.cell(row.metrics)).collect()
    }
}

/// The stages with their tenants, their total, and then the same requests by tenant, target, model, dataset and turn.
/// Searches are left out.
pub fn scenario_rows(scenario: &ScenarioResult) -> Vec<Row<'_>> {
    let stages = || scenario.stages.iter().filter(|stage| stage.search.is_none());
    let mut rows = Vec::new();
    for stage in stages() {
        let (name, muted) = (wording::stage_name(scenario, stage), stage.warmup);
        let suffix = if stage.warmup { " (warm-up)" } else { "" };
        rows.push(Row { label: name.clone() + suffix, muted, metrics: &stage.metrics });
        for tenant in &scenario.tenants {
            let own = tenant.stages.iter().filter(|own| own.name == stage.name && own.target == stage.target);
            rows.extend(own.map(|own| Row { label: format!("{name}: {}", tenant.name), muted, metrics: &own.metrics }));
        }
    }
    let row = |label, metrics| Row { label, muted: false, metrics };
    let stages_per_target = stages().filter(|stage| !stage.warmup).count().div_ceil(scenario.targets.len().max(1));
    if stages_per_target > 1 && scenario.targets.is_empty() {
        rows.push(row("all stages".to_owned(), &scenario.metrics));
    }
    for tenant in scenario.tenants.iter().filter(|_| scenario.targets.is_empty()) {
        if tenant.stages.iter().filter(|stage| !stage.warmup).count() > 1 {
            rows.push(row(format!("tenant {}", tenant.name), &tenant.metrics));
        }
    }
    for (kind, groups) in groups(scenario) {
        // With one stage, a target's row would repeat that stage's.
        if kind != "target" || stages_per_target > 1 {
            let new = groups.iter().filter(|group| kind == "target" || !repeats_a_tenant(group, scenario));
            rows.extend(new.map(|group| row(format!("{kind} {}", group.name), &group.metrics)));
        }
    }
    let baseline = scenario.baseline.iter().filter(|baseline| baseline.metrics.requests > 0);
    rows.extend(baseline.map(|baseline| row("baseline".to_owned(), &baseline.metrics)));
    rows
}

/// A dataset or a model that only one tenant uses has the same requests as that tenant.
fn repeats_a_tenant(group: &Group, scenario: &ScenarioResult) -> bool {
    let summary = |metrics: &Metrics| (metrics.requests, metrics.lag_ms, metrics.latency_ms);
    scenario.tenants.iter().any(|tenant| summary(&tenant.metrics) == summary(&group.metrics))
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
    let rows = search.probes.iter().map(|probe| (wording::load(&search.variable, probe.probe.load), &probe.metrics));
    rows.map(|(label, metrics)| Row { label, muted: false, metrics }).collect()
}

/// One for each scenario.
pub fn run_rows<'a>(scenarios: &[&'a ScenarioResult]) -> Vec<Row<'a>> {
    let row = |scenario: &&'a ScenarioResult| Row {
        label: scenario.name.clone(),
        muted: false,
        metrics: headline_metrics(scenario),
    };
    scenarios.iter().map(row).collect()
}

/// The scenario's own, or, where it only searched, those of the probe at its capacity.
pub fn headline_metrics(scenario: &ScenarioResult) -> &Metrics {
    let at_capacity = scenario.stages.iter().find_map(|stage| {
        let mut probes = stage.search.as_ref()?.probes.iter();
        probes.rfind(|it| it.probe.is_confirmed_good() && Some(it.probe.least_load()) == stage.capacity)
    });
    at_capacity.filter(|_| scenario.metrics.requests == 0).map_or(&scenario.metrics, |probe| &probe.metrics)
}

pub fn outcome_name(outcome: ProbeOutcome) -> &'static str {
    match outcome {
        ProbeOutcome::Good => "good",
        ProbeOutcome::Bad => "bad",
        ProbeOutcome::Inconclusive => "inconclusive",
    }
}
