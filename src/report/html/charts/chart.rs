//! Lays series out as a chart. Lines are SVG that stretches to any width, and text is HTML placed in percent,
//! so a chart needs no script and stays legible on a phone.

use itertools::Itertools;
use serde::Serialize;

use super::axis::{Axis, Tick};
use crate::plan::{RequestMetric, Unit};
use crate::report::figure::in_unit;

/// A limit more than this many times the highest value is named and not drawn, as it would flatten the lines.
const FARTHEST_LIMIT: f64 = 5.0;
/// The look of each series of a chart that compares several things.
pub const COLOURS: [&str; 6] = ["blue", "amber", "teal", "violet", "pink", "grey"];

pub const TIMINGS: [(&str, RequestMetric); 3] = [
    ("Time to first token", RequestMetric::Ttft),
    ("Time per output token", RequestMetric::Tpot),
    ("Latency", RequestMetric::Latency),
];

/// A place along the horizontal axis where each series may have a value.
pub struct Position {
    pub x: f64,
    /// What the pointer shows there.
    pub heading: String,
    /// No line joins it to the position before.
    pub starts_line: bool,
}

/// What is drawn at a position besides its dot.
#[derive(Clone, Default)]
pub struct Marker {
    pub label: String,
    /// Its load missed the scenario's assertions.
    pub is_hollow: bool,
}

pub struct Series {
    pub name: String,
    /// Classes of the style sheet: a colour, and perhaps `dashed`, `faint` or `filled`.
    pub look: &'static str,
    /// One for each position.
    pub values: Vec<Option<f64>>,
}

/// The bound that an assertion puts on what a chart shows.
#[derive(Clone)]
pub struct Limit {
    pub label: String,
    /// The colour of the series that it bounds.
    pub look: &'static str,
    pub value: f64,
    /// The parts of the horizontal axis where it applies.
    pub spans: Vec<(f64, f64)>,
}

pub struct ChartSpec<'a> {
    pub title: &'a str,
    pub x: &'a Axis,
    pub positions: &'a [Position],
    pub unit: Unit,
    pub series: Vec<Series>,
    pub limits: Vec<Limit>,
    /// A line goes on over positions with no value for this far along the horizontal axis.
    pub widest_gap: f64,
    /// One for each position, or none if values have no dots.
    pub markers: &'a [Marker],
}

#[derive(Serialize)]
pub struct Chart {
    title: String,
    logarithmic: bool,
    y_ticks: Vec<Tick>,
    lines: Vec<Line>,
    limits: Vec<LimitLine>,
}

#[derive(Serialize)]
struct Line {
    name: String,
    look: &'static str,
    path: String,
    /// The value at each position, with a bar between two.
    readings: String,
    dots: Vec<Dot>,
}

#[derive(Serialize)]
struct Dot {
    /// The index of its position.
    stop: usize,
    x: f64,
    y: f64,
    label: String,
    is_hollow: bool,
}

#[derive(Serialize)]
struct LimitLine {
    label: String,
    look: &'static str,
    /// `None` if it lies beyond the axis.
    path: Option<String>,
}

/// Charts that share their positions and their horizontal axis.
#[derive(Serialize)]
pub struct Figure {
    x_title: String,
    x_ticks: Vec<Tick>,
    places: String,
    headings: String,
    charts: Vec<Chart>,
}

impl Figure {
    /// `None` if no chart has anything to show.
    pub fn new(x_title: &str, x: &Axis, positions: &[Position], charts: Vec<Chart>) -> Option<Self> {
        let places = positions.iter().map(|position| x.percent(position.x)).join("|");
        let headings = positions.iter().map(|position| position.heading.replace('|', "¦")).join("|");
        (!charts.is_empty()).then(|| Self { x_title: x_title.to_owned(), x_ticks: x.ticks(), places, headings, charts })
    }
}

impl Chart {
    /// Marks a limit on the horizontal axis, `percent` of the way along it.
    pub fn with_upright_limit(mut self, label: String, percent: Option<f64>) -> Self {
        let path = percent.map(|percent| format!("M{} 0V1000", (percent * 10.0).round()));
        self.limits.push(LimitLine { label, look: "red", path });
        self
    }
}

impl ChartSpec<'_> {
    /// `None` if no series has a value.
    pub fn draw(mut self) -> Option<Chart> {
        self.series.retain(|series| series.values.iter().any(Option::is_some));
        let mut values = self.series.iter().flat_map(|series| series.values.iter().flatten().copied()).collect_vec();
        let most = values.iter().copied().reduce(f64::max)?;
        values
            .extend(self.limits.iter().map(|limit| limit.value * 1.05).filter(|value| *value <= FARTHEST_LIMIT * most));
        let y = Axis::covering(&values, self.unit);
        let limit_line = |limit: &Limit| {
            let stretch = |&(from, to)| format!("M{}H{}", self.point(from, limit.value, &y), self.x_pixel(to));
            let path = y.holds(limit.value).then(|| limit.spans.iter().map(stretch).collect());
            LimitLine { label: limit.label.clone(), look: limit.look, path }
        };
        Some(Chart {
            title: self.title.to_owned(),
            logarithmic: y.is_logarithmic(),
            y_ticks: y.ticks(),
            lines: self.series.iter().map(|series| self.line(series, &y)).collect(),
            limits: self.limits.iter().map(limit_line).collect(),
        })
    }

    fn line(&self, series: &Series, y: &Axis) -> Line {
        let reading = |value: &Option<f64>| value.map(|value| in_unit(value, self.unit)).unwrap_or_default();
        let dot = |(index, (position, value)): (usize, (&Position, &Option<f64>))| {
            let Marker { label, is_hollow } = self.markers.get(index)?.clone();
            Some(Dot { stop: index, x: self.x.percent(position.x), y: y.percent((*value)?), label, is_hollow })
        };
        Line {
            name: series.name.clone(),
            look: series.look,
            path: self
                .segments(series)
                .iter()
                .map(|segment| self.path(segment, series.look.contains("filled"), y))
                .collect(),
            readings: series.values.iter().map(reading).join("|"),
            dots: self.positions.iter().zip(&series.values).enumerate().filter_map(dot).collect(),
        }
    }

    /// The runs of points that a line joins. A value that is absent is a gap, and never a zero.
    fn segments(&self, series: &Series) -> Vec<Vec<(f64, f64)>> {
        let mut segments: Vec<Vec<(f64, f64)>> = Vec::new();
        let (mut broken, mut skipped) = (true, false);
        for (position, value) in self.positions.iter().zip(&series.values) {
            broken |= position.starts_line;
            let Some(value) = *value else {
                skipped = true;
                continue;
            };
            let reaches =
                |segment: &[(f64, f64)]| segment.last().is_some_and(|(x, _)| position.x - x <= self.widest_gap);
            match segments.last_mut() {
                Some(segment) if !broken && (!skipped || reaches(segment)) => segment.push((position.x, value)),
                _ => segments.push(vec![(position.x, value)]),
            }
            (broken, skipped) = (false, false);
        }
        segments
    }

    /// In a box of 1000 by 1000. Steps are relative, which takes fewer digits; `h0` shows a lone point as a dot.
    fn path(&self, segment: &[(f64, f64)], filled: bool, y: &Axis) -> String {
        let points = segment.iter().map(|&(x, value)| (self.x_pixel(x), y_pixel(y, value))).collect_vec();
        let Some(&(x, y)) = points.first() else { return String::new() };
        let steps: String =
            points.windows(2).map(|pair| format!("l{} {}", pair[1].0 - pair[0].0, pair[1].1 - pair[0].1)).collect();
        if filled { format!("M{x} 1000V{y}{steps}V1000") } else { format!("M{x} {y}h0{steps}") }
    }

    fn point(&self, x: f64, value: f64, y: &Axis) -> String {
        format!("{} {}", self.x_pixel(x), y_pixel(y, value))
    }

    fn x_pixel(&self, x: f64) -> i32 {
        (self.x.percent(x) * 10.0).round() as i32
    }
}

fn y_pixel(y: &Axis, value: f64) -> i32 {
    1000 - (y.percent(value) * 10.0).round() as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(values: [Option<f64>; 5], widest_gap: f64, limit: f64) -> Option<Chart> {
        let positions =
            (0..5).map(|x| Position { x: x.into(), heading: String::new(), starts_line: false }).collect_vec();
        let series = vec![Series { name: "p99".to_owned(), look: "blue", values: values.into() }];
        let limits = vec![Limit { label: String::new(), look: "red", value: limit, spans: vec![(1.0, 3.0)] }];
        let x = &Axis::time(4.0);
        ChartSpec { title: "", x, positions: &positions, unit: Unit::Ms, series, limits, widest_gap, markers: &[] }
            .draw()
    }

    const GAPPED: [Option<f64>; 5] = [Some(10.0), Some(40.0), None, Some(20.0), None];

    #[test]
    fn no_data_is_a_gap_and_never_a_zero() {
        let chart = drawn(GAPPED, 0.0, 30.0).unwrap();
        assert_eq!(chart.lines[0].path, "M0 750h0l250 -750M750 500h0");
        assert_eq!(chart.lines[0].readings, "10ms|40ms||20ms|");
        assert_eq!(drawn(GAPPED, 2.0, 30.0).unwrap().lines[0].path, "M0 750h0l250 -750l500 500");
        assert!(drawn([None; 5], 0.0, 30.0).is_none());
    }

    #[test]
    fn a_limit_is_drawn_where_it_applies_unless_it_is_far_off() {
        assert_eq!(drawn(GAPPED, 0.0, 30.0).unwrap().limits[0].path.as_deref(), Some("M250 250H750"));
        assert_eq!(drawn(GAPPED, 0.0, 3000.0).unwrap().limits[0].path, None);
    }
}
