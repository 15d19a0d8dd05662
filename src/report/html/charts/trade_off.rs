//! Throughput for each GPU against speed for one user. Up and to the right is better.

use itertools::Itertools;

use super::axis::Axis;
use super::chart::{COLOURS, ChartSpec, Figure, Position, Series};
use super::limits::{Bound, statistic_name};
use super::load_curve::{Curve, Point, common_bounds};
use crate::plan::{RequestMetric, Statistic, Unit};
use crate::report::figure::number;

/// A limit this many times the highest speed is named and not drawn.
const FARTHEST_LIMIT: f64 = 2.0;

/// The figure that stands for one user's speed: that of the SLO, or else the median.
#[derive(Clone, Copy)]
struct Speed {
    metric: RequestMetric,
    statistic: Statistic,
}

pub fn draw(curves: &[Curve]) -> Option<Figure> {
    let points = || curves.iter().enumerate().flat_map(|(index, it)| it.points.iter().map(move |point| (index, point)));
    let is_on_speed =
        |bound: &&Bound| points().any(|(_, point)| Speed::of(bound).and_then(|it| it.at(point)).is_some());
    let slo = common_bounds(curves).into_iter().find(is_on_speed);
    let speed = slo.and_then(Speed::of).unwrap_or(Speed::MEDIAN);
    let placed = points().filter_map(|(index, point)| Some((index, point, speed.at(point)?))).collect_vec();
    let is_per_gpu = placed.iter().all(|(_, point, _)| point.metrics.output_throughput_per_gpu.is_some());

    let position = |&(_, point, x): &(usize, &Point, f64)| {
        let cost = point.metrics.cost_per_million_tokens.map(|cost| format!(", {} for 1M tokens", number(cost)));
        let heading = format!("{}: {} tokens/s a user{}", point.heading, number(x), cost.unwrap_or_default());
        Position { x, heading, starts_line: false }
    };
    let positions = placed.iter().map(position).collect_vec();
    let fastest = positions.iter().map(|position| position.x).reduce(f64::max)?;
    let least_speed = slo.map(|bound| speed.in_tokens_a_second(bound.value));
    let drawn_limit = least_speed.filter(|limit| *limit <= FARTHEST_LIMIT * fastest);
    // The margin leaves room for the last label.
    let x = Axis::covering(&[fastest * 1.1, drawn_limit.unwrap_or(0.0) * 1.05], Unit::Number);

    let series = curves.iter().zip(COLOURS.iter().cycle()).enumerate().map(|(own, (curve, look))| {
        let value = |&(index, Point { metrics, .. }, _): &(usize, &Point, f64)| {
            (if is_per_gpu { metrics.output_throughput_per_gpu } else { metrics.output_throughput })
                .filter(|_| index == own)
        };
        let name = if curve.name.is_empty() { "output tokens/s" } else { &curve.name };
        Series { name: name.to_owned(), look, values: placed.iter().map(value).collect() }
    });
    let mut chart = ChartSpec {
        title: if is_per_gpu { "Output tokens a second for each GPU" } else { "Output tokens a second, all users" },
        x: &x,
        positions: &positions,
        unit: Unit::Number,
        series: series.collect(),
        limits: Vec::new(),
        widest_gap: f64::MAX,
        markers: &placed.iter().map(|(_, point, _)| point.marker.clone()).collect_vec(),
    }
    .draw()?;
    if let Some(least) = least_speed {
        let label = format!("SLO: {} tokens/s or more", number(least));
        chart = chart.with_upright_limit(label, drawn_limit.map(|limit| x.percent(limit)));
    }
    Figure::new(&format!("tokens a second for one user ({})", speed.name()), &x, &positions, vec![chart])
}

impl Speed {
    const MEDIAN: Self = Self { metric: RequestMetric::OutputSpeed, statistic: Statistic::Percentile(50.0) };

    fn of(&Bound { metric, statistic, .. }: &Bound) -> Option<Self> {
        matches!(metric, RequestMetric::Tpot | RequestMetric::OutputSpeed).then_some(Self { metric, statistic })
    }

    fn at(self, point: &Point) -> Option<f64> {
        Some(self.in_tokens_a_second(point.value(self.metric, self.statistic)?)).filter(|speed| speed.is_finite())
    }

    fn in_tokens_a_second(self, value: f64) -> f64 {
        if self.metric == RequestMetric::Tpot { 1000.0 / value } else { value }
    }

    fn name(self) -> String {
        let statistic = statistic_name(self.statistic);
        if self.metric == RequestMetric::Tpot { format!("at the {statistic} of TPOT") } else { statistic }
    }
}
