//! The page of `history show`: for each scenario, a chart of each figure over its runs, and a table of the runs.

mod chart;

use itertools::Itertools;
use serde::Serialize;

use super::charts::axis::Tick;
use super::templates::{fill, templates};
use crate::report::figure::counted;
use crate::report::{history, wording};
use crate::summary::{RunStanding, ScenarioTrend, Standing, Trends};
use chart::{TrendChart, run_axis};

/// With more scenarios than this, only those whose newest run did not pass start unfolded.
const MOST_OPEN: usize = 3;

#[derive(Serialize)]
struct Page<'a> {
    count: String,
    sections: Vec<Section<'a>>,
}

#[derive(Serialize)]
struct Section<'a> {
    name: &'a str,
    /// Of the newest run.
    verdict: &'static str,
    facts: String,
    open: bool,
    x_ticks: Vec<Tick>,
    places: String,
    headings: String,
    /// Where each accepted run is.
    accepted: Vec<f64>,
    asserted: Vec<TrendChart<'a>>,
    headline: Vec<TrendChart<'a>>,
    columns: Vec<&'a str>,
    /// Newest first.
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    time: String,
    verdict: &'static str,
    note: String,
    /// Each value, and whether it is outside the band.
    cells: Vec<(String, bool)>,
}

pub fn render(trends: &Trends) -> String {
    let is_short = trends.scenarios.len() <= MOST_OPEN;
    let sections = trends.scenarios.iter().filter_map(|scenario| Section::new(scenario, is_short)).collect();
    let page = Page { count: counted(trends.scenarios.len() as u64, "scenario"), sections };
    fill(&templates(), "history.html", &page) + "\n"
}

impl<'a> Section<'a> {
    fn new(scenario: &'a ScenarioTrend, is_short: bool) -> Option<Self> {
        let (runs, x) = (&scenario.runs, run_axis(&scenario.runs));
        let verdict = history::verdict(runs.last()?);
        let place = |index: usize| x.percent(index as f64);
        let charts = |asserted: bool| {
            let figures = scenario.figures.iter().filter(|figure| figure.asserted == asserted);
            figures.map(|figure| TrendChart::new(figure, runs, &x)).collect()
        };
        Some(Self {
            name: &scenario.name,
            verdict,
            facts: history::facts(scenario),
            open: is_short || !["pass", "skip"].contains(&verdict),
            x_ticks: x.ticks(),
            places: (0..runs.len()).map(place).join("|"),
            headings: runs.iter().map(heading).join("|"),
            accepted: runs.iter().positions(|run| run.accepted).map(place).collect(),
            asserted: charts(true),
            headline: charts(false),
            columns: scenario.figures.iter().map(|figure| figure.name.as_str()).collect(),
            rows: (0..runs.len()).rev().map(|index| Row::new(scenario, index)).collect(),
        })
    }
}

impl Row {
    fn new(scenario: &ScenarioTrend, index: usize) -> Self {
        let run = &scenario.runs[index];
        let cells = scenario.figures.iter().map(|figure| {
            let value = figure.values[index];
            (history::value(figure, value), value.is_some_and(|value| figure.is_outside_band(value)))
        });
        let why = run.detail.as_ref().filter(|_| run.standing == Standing::Unusable).map(|why| format!("it {why}"));
        Self {
            time: wording::time(run.started_at),
            verdict: history::verdict(run),
            note: joined([history::role(run), why.unwrap_or_default(), history::labels(run)]),
            cells: cells.collect(),
        }
    }
}

/// What the pointer shows at a run.
fn heading(run: &RunStanding) -> String {
    let parts = [wording::time(run.started_at), history::verdict(run).into(), history::role(run), history::labels(run)];
    joined(parts).replace('|', "¦")
}

fn joined<const N: usize>(parts: [String; N]) -> String {
    parts.iter().filter(|part| !part.is_empty()).join(" · ")
}
