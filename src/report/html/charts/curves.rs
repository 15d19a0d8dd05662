//! Latency against throughput, with a line for each curve of loads.

use itertools::Itertools;
use serde::Serialize;

use super::axis::Axis;
use super::chart::{COLOURS, ChartSpec, Figure, Marker, Position, Series, TIMINGS};
use super::limits::{self, Bound, statistic_name};
use super::load_curve::{Curve, Point, common_bounds};
use super::trade_off;
use crate::measure::Metrics;
use crate::plan::{Statistic, Unit};
use crate::report::figure;

/// All the charts of some curves.
#[derive(Serialize)]
pub struct Curves {
    trade_off: Option<Figure>,
    latency: Figure,
    has_hollow_points: bool,
}

impl Curves {
    /// `None` if they have too few points to draw a line.
    pub fn new(curves: &[Curve]) -> Option<Self> {
        Some(Self {
            latency: against_throughput(curves)?,
            trade_off: trade_off::draw(curves),
            has_hollow_points: curves.iter().flat_map(|curve| &curve.points).any(|point| point.marker.is_hollow),
        })
    }
}

fn against_throughput(curves: &[Curve]) -> Option<Figure> {
    let in_tokens = curves.iter().flat_map(|it| &it.points).any(|point| point.metrics.output_throughput.is_some());
    let throughput = |metrics: &Metrics| if in_tokens { metrics.output_throughput } else { metrics.throughput };
    let (mut positions, mut placed) = (Vec::new(), Vec::<(usize, &Point)>::new());
    for (index, curve) in curves.iter().enumerate() {
        for (x, point) in curve.points.iter().filter_map(|point| Some((throughput(point.metrics)?, point))) {
            let unit = if in_tokens { "tokens" } else { "requests" };
            let heading = format!("{}: {} {unit}/s", point.heading, figure::number(x));
            positions.push(Position { x, heading, starts_line: false });
            placed.push((index, point));
        }
    }
    // These charts are too small for labels.
    let markers = placed.iter().map(|(_, point)| Marker { label: String::new(), ..point.marker.clone() }).collect_vec();
    let x = Axis::covering(&positions.iter().map(|position| position.x).collect_vec(), Unit::Number);
    let all_bounds = common_bounds(curves);
    let charts = TIMINGS.iter().filter(|_| positions.len() > 1).filter_map(|&(title, metric)| {
        let is_known = |bound: &&Bound| placed.iter().any(|(_, point)| point.value(metric, bound.statistic).is_some());
        let bounds = all_bounds.iter().copied().filter(|it| it.metric == metric).filter(is_known).collect_vec();
        let series = |name: String, look, curve: usize, statistic| {
            let value = |&(index, point): &(usize, &Point)| point.value(metric, statistic).filter(|_| index == curve);
            Series { name, look, values: placed.iter().map(value).collect() }
        };
        let (title, series, shown) = if let [_] = curves {
            let shown = limits::statistics(&bounds);
            let lines = shown.iter().map(|&(statistic, look)| series(statistic_name(statistic), look, 0, statistic));
            (title.to_owned(), lines.collect(), shown)
        } else {
            let statistic = bounds.first().map_or(Statistic::Percentile(95.0), |bound| bound.statistic);
            let coloured = curves.iter().zip(COLOURS.iter().cycle()).enumerate();
            let lines = coloured.map(|(index, (curve, look))| series(curve.name.clone(), look, index, statistic));
            (format!("{title}, {}", statistic_name(statistic)), lines.collect(), vec![(statistic, "red")])
        };
        let limit = |bound: &&Bound| Some(bound.across(shown.iter().find(|it| it.0 == bound.statistic)?.1));
        let (title, positions, markers, limits) =
            (&title, &positions, &markers, bounds.iter().filter_map(limit).collect());
        ChartSpec { title, x: &x, positions, unit: Unit::Ms, series, limits, widest_gap: f64::MAX, markers }.draw()
    });
    let x_title = if in_tokens { "output tokens a second" } else { "requests a second" };
    Figure::new(x_title, &x, &positions, charts.collect())
}
