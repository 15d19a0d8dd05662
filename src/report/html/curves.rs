//! The charts that are not over time: distributions, and latency against throughput.

use indexmap::IndexMap;
use itertools::Itertools;

use super::axis::Axis;
use super::chart::{COLOURS, ChartSpec, Figure, Limit, Position, Series};
use crate::measure::{Metrics, Summary};
use crate::plan::{RequestMetric, Unit};
use crate::report::{figure, grid, wording};
use crate::summary::{Quantiles, ScenarioResult, SearchResult};

/// By how much the measured rate of a stage may fall short of the last one's while its load is higher.
const RATE_NOISE: f64 = 0.2;

const METRICS: [(&str, RequestMetric); 3] = [
    ("Time to first token", RequestMetric::Ttft),
    ("Time per output token", RequestMetric::Tpot),
    ("Latency", RequestMetric::Latency),
];

/// Named loads that one line joins, in order.
struct Curve<'a> {
    name: String,
    points: Vec<(String, &'a Metrics)>,
}

/// Up to the highest percentile that so many `requests` can tell from their maximum.
pub fn distributions(quantiles: &[Quantiles], requests: u64) -> Option<Figure> {
    let top = (100.0 - 100.0 / requests as f64).max(90.0);
    let percents = quantiles.iter().flat_map(|quantiles| &quantiles.points).map(|(percent, _)| *percent);
    let percents = percents.filter(|percent| *percent <= top).sorted_by(f64::total_cmp).dedup().collect_vec();
    let x = Axis::percentiles(*percents.last()?);
    let position = |&percent: &f64| Position { x: percent, heading: format!("p{percent}"), starts_line: false };
    let positions = percents.iter().map(position).collect_vec();
    let owners = quantiles.iter().map(|quantiles| &quantiles.of).unique().zip(COLOURS.iter().cycle()).collect_vec();
    let charts = METRICS.iter().filter_map(|(title, metric)| {
        let series = owners.iter().filter_map(|(owner, colour)| {
            let points = &quantiles.iter().find(|found| found.of == **owner && found.metric == metric.name())?.points;
            let value = |percent: &f64| points.iter().find(|(at, _)| at == percent).map(|(_, value)| *value);
            let look = if *owner == "baseline" { "grey dashed" } else { colour };
            Some(Series { name: owner.to_string(), look, values: percents.iter().map(value).collect() })
        });
        let (series, limits) = (series.collect(), Vec::new());
        ChartSpec {
            title,
            x: &x,
            positions: &positions,
            unit: Unit::Ms,
            series,
            limits,
            widest_gap: 100.0,
            dotted: false,
        }
        .draw()
    });
    Figure::new("percentile", &x, &positions, charts.collect())
}

pub fn of_search(search: &SearchResult, limits: impl Fn(&str) -> Vec<Limit>) -> Option<Figure> {
    let probes = search.probes.iter().sorted_by(|a, b| a.probe.load.total_cmp(&b.probe.load));
    let points = probes.map(|result| {
        let (load, outcome) =
            (wording::load(&search.variable, result.probe.load), grid::outcome_name(result.probe.outcome));
        (format!("{load}, {outcome}"), &result.metrics)
    });
    against_throughput(&[Curve { name: String::new(), points: points.collect() }], limits)
}

/// A line for each target, if it has several stages that step the load one way. A spike's stages make no curve:
/// the one after it inherits a backlog.
pub fn of_stages(result: &ScenarioResult) -> Option<Figure> {
    let mut curves: IndexMap<String, Vec<_>> = IndexMap::new();

    for stage in result.stages.iter().filter(|stage| !stage.warmup && stage.search.is_none()) {
        curves.entry(stage.target.clone()).or_default().push((wording::stage_name(result, stage), &stage.metrics));
    }
    curves.retain(|_, points| {
        let offered = points.iter().map(|(_, metrics)| metrics.offered_rate.unwrap_or(f64::INFINITY)).collect_vec();
        let never_drops = |a: &f64, b: &f64| *b >= a * (1.0 - RATE_NOISE);
        points.len() > 2
            && (offered.is_sorted_by(never_drops) || offered.iter().rev().is_sorted_by(|a, b| never_drops(a, b)))
    });
    against_throughput(&curves.into_iter().map(|(name, points)| Curve { name, points }).collect_vec(), |_| Vec::new())
}

/// The cases of one matrix. The numeric key with the most values runs along each line, and the others tell lines apart.
pub fn of_matrix(cases: &[&ScenarioResult]) -> Option<Figure> {
    let values = |key: &String| cases.iter().filter_map(|case| case.case.get(key)).unique().collect_vec();
    let is_numeric = |key: &String| values(key).iter().all(|value| value.parse::<f64>().is_ok());
    let swept =
        cases.first()?.case.keys().max_by_key(|key| (is_numeric(key) && values(key).len() > 1, values(key).len()))?;
    let mut curves: IndexMap<String, Vec<_>> = IndexMap::new();
    for case in cases {
        let assignment = |(key, value)| format!("{key}={value}");
        let others = case.case.iter().filter(|(key, _)| *key != swept).map(assignment).collect_vec();
        let label = case.case.iter().map(assignment).join(", ");
        if case.targets.is_empty() {
            curves.entry(others.join(", ")).or_default().push((label.clone(), grid::headline_metrics(case)));
        }
        for target in &case.targets {
            let name = others.iter().chain([&target.name]).join(", ");
            curves.entry(name).or_default().push((format!("{label} on {}", target.name), &target.metrics));
        }
    }
    against_throughput(&curves.into_iter().map(|(name, points)| Curve { name, points }).collect_vec(), |_| Vec::new())
}

fn against_throughput(curves: &[Curve], limits: impl Fn(&str) -> Vec<Limit>) -> Option<Figure> {
    let in_tokens =
        curves.iter().flat_map(|curve| &curve.points).any(|(_, metrics)| metrics.output_throughput.is_some());
    let throughput = |metrics: &Metrics| if in_tokens { metrics.output_throughput } else { metrics.throughput };
    let (mut positions, mut placed) = (Vec::new(), Vec::new());
    for (index, curve) in curves.iter().enumerate() {
        for (label, metrics) in &curve.points {
            let Some(x) = throughput(metrics) else { continue };
            let heading = format!("{label}: {} {}/s", figure::number(x), if in_tokens { "tokens" } else { "requests" });
            positions.push(Position { x, heading, starts_line: false });
            placed.push((index, *metrics));
        }
    }
    let x = Axis::covering(&positions.iter().map(|position| position.x).collect_vec(), Unit::Number);
    let charts = METRICS.iter().filter(|_| positions.len() > 1).filter_map(|(title, metric)| {
        let series = |name: &str, look, curve: usize, pick: fn(Summary) -> f64| {
            let value =
                |&(index, metrics): &(usize, &Metrics)| metrics.summary(*metric).filter(|_| index == curve).map(pick);
            Series { name: name.to_owned(), look, values: placed.iter().map(value).collect() }
        };
        let (title, series) = match curves {
            [_] => (
                title.to_string(),
                vec![
                    series("p50", "teal", 0, |of| of.median),
                    series("p95", "blue", 0, |of| of.p95),
                    series("p99", "violet", 0, |of| of.p99),
                ],
            ),
            _ => {
                let coloured = curves.iter().zip(COLOURS.iter().cycle()).enumerate();
                let lines = coloured.map(|(index, (curve, look))| series(&curve.name, look, index, |of| of.p99));
                (format!("{title}, p99"), lines.collect())
            }
        };
        let (title, positions, limits) = (&title, &positions, limits(metric.name()));
        ChartSpec { title, x: &x, positions, unit: Unit::Ms, series, limits, widest_gap: f64::MAX, dotted: true }.draw()
    });
    Figure::new(
        if in_tokens { "output tokens a second" } else { "requests a second" },
        &x,
        &positions,
        charts.collect(),
    )
}
