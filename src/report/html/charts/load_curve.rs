//! The loads that one line of a chart joins: the cases of a matrix, the stages of a ramp or the probes of a search.

use indexmap::IndexMap;
use itertools::Itertools;

use super::chart::Marker;
use super::limits::{self, Bound};
use crate::measure::{Metrics, ProbeOutcome, RequiredFigure};
use crate::plan::{RequestMetric, Scenario, Statistic};
use crate::report::{grid, wording};
use crate::summary::{ScenarioResult, StageResult};
use crate::verdict::Verdict;

/// By how much the measured rate of a stage may fall short of the last one's while its load is higher.
const RATE_NOISE: f64 = 0.2;
/// More points than this cannot be told apart.
const MOST_STAGES: usize = 200;

/// A result with its plan, if that is known.
pub type Planned<'a> = (&'a ScenarioResult, Option<&'a Scenario>);

pub struct Curve<'a> {
    /// What tells it from the others, such as its target. Empty if there are none.
    pub name: String,
    pub points: Vec<Point<'a>>,
}

pub struct Point<'a> {
    pub marker: Marker,
    /// What the pointer shows.
    pub heading: String,
    pub metrics: &'a Metrics,
    required: &'a [RequiredFigure],
    pub bounds: Vec<Bound<'a>>,
}

impl Point<'_> {
    pub fn value(&self, metric: RequestMetric, statistic: Statistic) -> Option<f64> {
        let name = format!("{}.{}", metric.name(), statistic.name());
        let required = || self.required.iter().find(|figure| figure.name == name)?.value;
        self.metrics.summary(metric)?.statistic(statistic).or_else(required)
    }
}

/// The limits that hold at every point, so that one line can stand for each.
pub fn common_bounds<'a>(curves: &'a [Curve<'a>]) -> Vec<&'a Bound<'a>> {
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let is_common = |bound: &&Bound| points().all(|point| point.bounds.iter().any(|own| own.is_like(bound)));
    let of_first = points().take(1).flat_map(|point| &point.bounds);
    of_first.filter(is_common).unique_by(|bound| (bound.metric.name(), bound.label())).collect()
}

/// `None` for a stage that is no search.
pub fn of_search<'a>(stage: &'a StageResult, plan: Option<&'a Scenario>) -> Option<Curve<'a>> {
    let search = stage.search.as_ref()?;
    // Of two probes at one load, the later one was longer.
    let probes = search.probes.iter().rev().unique_by(|it| it.probe.load.to_bits());
    let points = probes.sorted_by(|a, b| a.probe.load.total_cmp(&b.probe.load)).map(|result| {
        let (label, outcome) = (wording::load(&search.variable, result.probe.load), result.probe.outcome);
        Point {
            heading: format!("{label}, {}", grid::outcome_name(outcome)),
            marker: Marker { label, is_hollow: outcome == ProbeOutcome::Bad },
            metrics: &result.metrics,
            required: &result.probe.required,
            bounds: bounds_in(plan, [stage].into_iter()),
        }
    });
    Some(Curve { name: String::new(), points: points.collect() })
}

/// A line for each target, if it has several stages that step the load one way. A spike's stages make no curve:
/// the one after it inherits a backlog.
pub fn of_stages<'a>((result, plan): Planned<'a>) -> Vec<Curve<'a>> {
    let mut curves: IndexMap<String, Vec<_>> = IndexMap::new();
    let stages = if result.stages.len() <= MOST_STAGES { &result.stages[..] } else { &[] };
    for stage in stages.iter().filter(|stage| !stage.warmup && stage.search.is_none()) {
        let target = (!result.targets.is_empty()).then_some(stage.target.as_str());
        curves.entry(target.unwrap_or_default().to_owned()).or_default().push(Point {
            marker: Marker { label: stage.name.clone(), is_hollow: has_failed(result, target, Some(&stage.name)) },
            heading: stage.name.clone(),
            metrics: &stage.metrics,
            required: &[],
            bounds: bounds_in(plan, [stage].into_iter()),
        });
    }
    curves.retain(|_, points| {
        let offered = points.iter().map(|point| point.metrics.offered_rate.unwrap_or(f64::INFINITY)).collect_vec();
        let never_drops = |a: &f64, b: &f64| *b >= a * (1.0 - RATE_NOISE);
        points.len() > 2
            && (offered.is_sorted_by(never_drops) || offered.iter().rev().is_sorted_by(|a, b| never_drops(a, b)))
    });
    curves.into_iter().map(|(name, points)| Curve { name, points }).collect()
}

/// Each matrix's name, with its cases.
pub fn matrices<'a>(all: impl Iterator<Item = Planned<'a>>) -> Vec<(&'a str, Vec<Planned<'a>>)> {
    let mut matrices: IndexMap<_, Vec<_>> = IndexMap::new();
    for (case, plan) in all.filter(|(result, _)| !result.case.is_empty()) {
        let assignments = case.case.iter().map(assignment).join(", ");
        let name = case.name.strip_suffix(&format!(" [{assignments}]")).unwrap_or(&case.name);
        matrices.entry((&case.file, name)).or_default().push((case, plan));
    }
    matrices.into_iter().map(|((_, name), cases)| (name, cases)).collect()
}

/// The cases of one matrix. The numeric key with the most values runs along each line, and the others tell lines apart.
pub fn of_matrix<'a>(cases: &[Planned<'a>]) -> Vec<Curve<'a>> {
    let values = |key: &String| cases.iter().filter_map(|(case, _)| case.case.get(key)).unique().collect_vec();
    let is_numeric = |key: &String| values(key).iter().all(|value| value.parse::<f64>().is_ok());
    let keys = cases.iter().take(1).flat_map(|(case, _)| case.case.keys());
    let swept = keys.max_by_key(|key| (is_numeric(key) && values(key).len() > 1, values(key).len()));
    let mut curves: IndexMap<String, Vec<_>> = IndexMap::new();
    for &(case, plan) in cases {
        let (along, others): (Vec<_>, Vec<_>) = case.case.iter().partition(|(key, _)| Some(*key) == swept);
        let label = along.into_iter().map(assignment).join("");
        for (target, metrics) in grid::headlines(case) {
            let name = others.iter().copied().map(assignment).chain(target.map(String::from)).join(", ");
            let stages = case.stages.iter().filter(|it| !it.warmup && target.is_none_or(|target| target == it.target));
            curves.entry(name).or_default().push(Point {
                marker: Marker { label: label.clone(), is_hollow: has_failed(case, target, None) },
                heading: label.clone(),
                metrics,
                required: &[],
                bounds: bounds_in(plan, stages),
            });
        }
    }
    curves.into_iter().map(|(name, points)| Curve { name, points }).collect()
}

fn assignment((key, value): (&String, &String)) -> String {
    format!("{key}={value}")
}

/// Those that apply in all of `stages`.
fn bounds_in<'a>(plan: Option<&'a Scenario>, stages: impl Iterator<Item = &'a StageResult> + Clone) -> Vec<Bound<'a>> {
    limits::of_plan(plan, None).into_iter().filter(|bound| stages.clone().all(|stage| bound.applies(stage))).collect()
}

fn has_failed(result: &ScenarioResult, target: Option<&str>, stage: Option<&String>) -> bool {
    let mut failed = result.assertions.iter().filter(|assertion| assertion.verdict == Verdict::Fail);
    failed.any(|it| it.target.as_deref() == target && stage.is_none_or(|stage| it.stage.as_ref() == Some(stage)))
}
