//! The distribution of each timing, with a line for each target or run.

use itertools::Itertools;

use super::axis::Axis;
use super::chart::{COLOURS, ChartSpec, Figure, Position, Series, TIMINGS};
use crate::plan::Unit;
use crate::summary::Quantiles;

/// Up to the highest percentile that so many `requests` can tell from their maximum.
pub fn draw(quantiles: &[Quantiles], requests: u64) -> Option<Figure> {
    let top = (100.0 - 100.0 / requests as f64).max(90.0);
    let percents = quantiles.iter().flat_map(|quantiles| &quantiles.points).map(|(percent, _)| *percent);
    let percents = percents.filter(|percent| *percent <= top).sorted_by(f64::total_cmp).dedup().collect_vec();
    let x = Axis::percentiles(*percents.last()?);
    let position = |&percent: &f64| Position { x: percent, heading: format!("p{percent}"), starts_line: false };
    let positions = percents.iter().map(position).collect_vec();
    let owners = quantiles.iter().map(|quantiles| &quantiles.of).unique().zip(COLOURS.iter().cycle()).collect_vec();
    let charts = TIMINGS.iter().filter_map(|(title, metric)| {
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
            markers: &[],
        }
        .draw()
    });
    Figure::new("percentile", &x, &positions, charts.collect())
}
