//! One figure over a scenario's runs, with the reference's band behind it.

use itertools::Itertools;
use serde::Serialize;

use crate::report::figure::in_unit;
use crate::report::history;
use crate::report::html::charts::axis::{Axis, Tick};
use crate::summary::{FigureTrend, RunStanding, Standing};
use crate::verdict::Verdict;

const MOST_DATES: usize = 4;
/// With more runs than this, dots would hide the line, so only those that did not pass get one.
const MOST_DOTS: usize = 60;

#[derive(Serialize)]
pub struct TrendChart<'a> {
    name: &'a str,
    newest: String,
    change: Option<String>,
    is_outside: bool,
    y_ticks: Vec<Tick>,
    /// In a box of 100 by 100.
    path: String,
    /// The value of each run, with a bar between two.
    readings: String,
    dots: Vec<Dot>,
    reference: Option<ReferenceMarks>,
}

#[derive(Serialize)]
struct Dot {
    x: f64,
    y: f64,
    look: &'static str,
}

/// In percent of the plot. They reach from the reference's first run to the right edge.
#[derive(Serialize)]
struct ReferenceMarks {
    label: String,
    band_label: Option<String>,
    from: f64,
    level: f64,
    band: Option<(f64, f64)>,
}

/// Runs are evenly spaced, since several in one hour and none for a week are both usual.
pub fn run_axis(runs: &[RunStanding]) -> Axis {
    let is_one_day = runs.iter().map(|run| run.started_at.date_naive()).all_equal();
    let spans_years =
        runs.first().zip(runs.last()).is_some_and(|(a, b)| (b.started_at - a.started_at).num_days() > 300);
    let format = match (is_one_day, spans_years) {
        (true, _) => "%H:%M",
        (_, true) => "%b %Y",
        _ => "%b %-d",
    };
    let step = runs.len().div_ceil(MOST_DATES).max(1);
    let dated = runs.iter().enumerate().skip((step - 1) / 2).step_by(step);
    let marks = dated.map(|(index, run)| (index as f64, run.started_at.format(format).to_string()));
    Axis::slots(runs.len(), marks.collect())
}

impl<'a> TrendChart<'a> {
    pub fn new(figure: &'a FigureTrend, runs: &[RunStanding], x: &Axis) -> Self {
        let reference = figure.reference.as_ref();
        let band = reference.and_then(|reference| reference.band);
        let marks = [reference.map(|it| it.value), band.and_then(|it| it.low), band.and_then(|it| it.high)];
        let y = Axis::around(&figure.values.iter().chain(&marks).flatten().copied().collect_vec(), figure.unit);
        let point = |index: usize| Some((x.percent(index as f64), y.percent(figure.values[index]?)));
        let has_dot = |index: &usize| runs.len() <= MOST_DOTS || runs[*index].verdict != Verdict::Pass;
        let dot = |index: usize| point(index).map(|(x, y)| Dot { x, y, look: look(&runs[index]) });
        let first = runs.iter().position(|run| run.standing == Standing::Reference);
        Self {
            name: &figure.name,
            newest: history::value(figure, figure.newest()),
            change: history::change(figure),
            is_outside: figure.newest().is_some_and(|newest| figure.is_outside_band(newest)),
            y_ticks: y.ticks(),
            path: path(runs, point),
            readings: figure
                .values
                .iter()
                .map(|it| it.map(|it| in_unit(it, figure.unit)).unwrap_or_default())
                .join("|"),
            dots: (0..runs.len()).filter(has_dot).filter_map(dot).collect(),
            reference: reference.zip(first).map(|(reference, first)| ReferenceMarks {
                label: in_unit(reference.value, figure.unit),
                band_label: history::band(figure),
                from: x.percent(first as f64 - 0.5),
                level: y.percent(reference.value),
                band: band.map(|it| {
                    (it.low.map_or(0.0, |low| y.percent(low)), it.high.map_or(100.0, |high| y.percent(high)))
                }),
            }),
        }
    }
}

/// The line breaks at a run that lacks the figure, and where the workload changes.
fn path(runs: &[RunStanding], point: impl Fn(usize) -> Option<(f64, f64)>) -> String {
    let other_workload =
        |index: usize| runs[index].detail.as_ref().filter(|_| runs[index].standing == Standing::OtherWorkload);
    let step = |index: usize| {
        let (x, y) = point(index)?;
        let continues = index > 0 && point(index - 1).is_some() && other_workload(index) == other_workload(index - 1);
        Some(if continues { format!("L{x} {:.2}", 100.0 - y) } else { format!("M{x} {:.2}h0", 100.0 - y) })
    };
    (0..runs.len()).filter_map(step).collect()
}

/// Classes of the style sheet.
fn look(run: &RunStanding) -> &'static str {
    match (run.verdict, run.standing) {
        (Verdict::Pass, Standing::Reference) => "teal",
        (Verdict::Pass, _) => "blue",
        (Verdict::Inconclusive, _) => "amber",
        (Verdict::Error | Verdict::Fail, _) => "red",
    }
}
