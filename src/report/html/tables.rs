//! The report's tables, as the template lays them out.

use itertools::Itertools;
use serde::Serialize;

use crate::measure::Metrics;
use crate::plan::RequestMetric;
use crate::report::figure::{ABSENT, count, in_unit, or_absent, share};
use crate::report::grid::{self, Column, Grid};
use crate::report::{finding, wording};
use crate::summary::{AssertionResult, ScenarioResult, SearchResult};

#[derive(Serialize)]
pub struct Table {
    title: &'static str,
    /// Each metric, with the headings of its columns.
    groups: Vec<(String, Vec<String>)>,
    pub rows: Vec<Row>,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub label: String,
    /// For the first of several rows that belong together.
    pub heading: Option<String>,
    muted: bool,
    cells: Vec<String>,
    /// A verdict or a probe's outcome.
    pub badge: Option<&'static str>,
    /// The id of the section that the label links to.
    pub link: Option<String>,
    pub note: String,
}

impl Table {
    pub fn new(title: &'static str, grid: &Grid) -> Self {
        let headings = grid.headings();
        let groups = headings.chunk_by(|a, b| a.group == b.group);
        let groups = groups.map(|same| (same[0].group.clone(), same.iter().map(|it| it.text.clone()).collect()));
        let row = |row: &grid::Row| Row {
            label: row.label.clone(),
            muted: row.muted,
            cells: grid.cells(row),
            ..Row::default()
        };
        Self { title, groups: groups.collect(), rows: grid.rows.iter().map(row).collect() }
    }

    pub fn of_probes(search: &SearchResult) -> Self {
        let mut table = Self::new("probe", &Grid::of_probes(&grid::probe_rows(search)));
        for (row, result) in table.rows.iter_mut().zip(&search.probes) {
            row.badge = Some(grid::outcome_name(result.probe.outcome));
            row.note = result.probe.reasons.join("; ");
        }
        table
    }
}

#[derive(Serialize)]
pub struct Assertion<'a> {
    verdict: &'static str,
    text: &'a str,
    place: String,
    measured: String,
    limit: String,
    count: String,
    interval: Option<String>,
    notes: Vec<&'a String>,
    causes: Vec<wording::causes::List>,
    gauge: Option<Gauge>,
}

/// The measured value beside its limit, in percent of a bar.
#[derive(Serialize)]
struct Gauge {
    measured: f64,
    limit: f64,
}

impl<'a> Assertion<'a> {
    pub fn new(result: &'a AssertionResult) -> Self {
        let show = |value| or_absent(value, |value| in_unit(value, result.unit));
        let needs_words = result.skipped || finding::is_missed(result);
        let gauge = result.measured.zip(result.limit).and_then(|(measured, limit)| {
            let whole = measured.max(1.25 * limit);
            let percent = |value: f64| (100.0 * value / whole).round();
            (whole > 0.0 && measured.min(limit) >= 0.0)
                .then(|| Gauge { measured: percent(measured), limit: percent(limit) })
        });
        Self {
            verdict: wording::assertion_verdict(result),
            text: &result.text,
            place: wording::place(result),
            measured: show(result.measured),
            limit: show(result.limit),
            count: result.count.map_or_else(|| ABSENT.to_owned(), count),
            interval: wording::interval(result),
            causes: wording::causes::lists(result.what_changed.as_ref(), &result.worst_requests),
            notes: needs_words
                .then_some(&result.detail)
                .into_iter()
                .chain(&result.help)
                .chain(&result.warnings)
                .collect(),
            gauge,
        }
    }
}

/// Targets, or this run and its baseline, in columns. Each figure comes with its change from the first column.
#[derive(Serialize)]
pub struct SideBySide {
    names: Vec<String>,
    rows: Vec<(String, Vec<(String, String)>)>,
}

impl SideBySide {
    /// With several targets, only they are set side by side.
    pub fn new(result: &ScenarioResult) -> Option<Self> {
        let mut sides: Vec<(&str, &Metrics)> = match (&result.targets[..], &result.baseline) {
            ([], Some(baseline)) => vec![("baseline", &baseline.metrics), ("this run", &result.metrics)],
            (targets, _) => targets.iter().map(|target| (target.name.as_str(), &target.metrics)).collect(),
        };
        sides.retain(|(_, metrics)| metrics.requests > 0);
        let [(_, first), _, ..] = sides[..] else { return None };
        let row = |column: &Column| {
            let cell = |(index, (_, metrics)): (usize, &(&str, &Metrics))| {
                let change =
                    column.value(first).zip(column.value(metrics)).filter(|(from, _)| index > 0 && *from > 0.0);
                (column.cell(metrics), change.map(|(from, to)| signed(to / from - 1.0)).unwrap_or_default())
            };
            (column.name(), sides.iter().enumerate().map(cell).collect())
        };
        let has_data = |column: &&Column| sides.iter().any(|(_, metrics)| column.value(metrics).is_some());
        let rows = grid::LATENCY.iter().chain(grid::LOAD).chain(grid::COST).filter(has_data).map(row).collect();
        Some(Self { names: sides.iter().map(|(name, _)| name.to_string()).collect(), rows })
    }
}

fn signed(change: f64) -> String {
    let rounded = (change * 1e3).round() / 1e3;
    format!("{}{}", if rounded > 0.0 { "+" } else { "" }, share(rounded))
}

/// Every measured metric of the scenario's requests: its name, count, mean, median, p90, p95, p99 and maximum.
pub fn all_metrics(metrics: &Metrics) -> Vec<Vec<String>> {
    let row = |&metric: &RequestMetric| {
        let of = metrics.summary(metric)?;
        // For a model that does not reason, it only repeats `ttft`.
        if metric == RequestMetric::AnswerTtft && Some(of) == metrics.ttft_ms {
            return None;
        }
        let figures = [of.mean, of.median, of.p90, of.p95, of.p99, of.max].map(|value| in_unit(value, metric.unit()));
        Some([metric.name().to_owned(), count(of.count)].into_iter().chain(figures).collect_vec())
    };
    RequestMetric::ALL.iter().filter_map(row).collect()
}
