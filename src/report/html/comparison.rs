//! `compare --format html`: the runs' curves over each other, their main figures, and then each change.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::charts::chart::{COLOURS, Figure};
use super::charts::curves::Curves;
use super::charts::distributions;
use super::charts::load_curve::{self, Curve};
use super::tables::Table;
use super::templates::{fill, templates};
use crate::report::comparison::{Compared, Side, headline_columns, words};
use crate::report::figure::{ABSENT, counted};
use crate::report::grid::Grid;
use crate::report::wording;
use crate::summary::{Mark, Quantiles, Row, ScenarioChanges, Section};

/// With more scenarios than this, each starts folded.
const MOST_OPEN: usize = 2;
/// These keep the page small enough to mail.
const MOST_SCENARIOS: usize = 100;
const MOST_SECTIONS: usize = 20;

#[derive(Serialize)]
struct Page<'a> {
    title: String,
    caveats: Vec<String>,
    /// Each run's name, colour and facts.
    runs: Vec<(&'a str, &'static str, Vec<String>)>,
    curves: Vec<(String, Curves)>,
    figures: Table,
    conclusion: String,
    scenarios: Vec<Changes<'a>>,
    is_open: bool,
    left_out: Option<String>,
    version: &'static str,
}

#[derive(Serialize)]
struct Changes<'a> {
    name: &'a str,
    tally: String,
    distributions: Option<Figure>,
    /// Each is a place and its rows.
    sections: Vec<(String, Vec<ChangeRow<'a>>)>,
    left_out: Option<String>,
}

#[derive(Serialize)]
struct ChangeRow<'a> {
    metric: &'a str,
    first: String,
    later: Vec<Later>,
}

/// A later run's value, and its change from the first's.
#[derive(Serialize)]
struct Later {
    value: String,
    change: String,
    interval: String,
    mark: String,
    look: &'static str,
}

pub fn render(compared: Compared) -> String {
    let Compared { comparison, sides } = compared;
    let coloured = sides.iter().zip(COLOURS.iter().cycle());
    let page = Page {
        title: words::title(comparison),
        caveats: words::caveats(comparison),
        runs: coloured.map(|(side, colour)| (side.name.as_str(), *colour, side.facts())).collect(),
        curves: overlaid_curves(sides),
        figures: figures(compared),
        conclusion: words::conclusion(comparison),
        scenarios: comparison.scenarios.iter().take(MOST_SCENARIOS).map(|it| Changes::new(it, sides)).collect(),
        is_open: comparison.scenarios.len() <= MOST_OPEN,
        left_out: left_out(comparison.scenarios.len(), MOST_SCENARIOS, "more scenario"),
        version: env!("CARGO_PKG_VERSION"),
    };
    fill(&templates(), "comparison.html", &page) + "\n"
}

fn left_out(all: usize, shown: usize, noun: &str) -> Option<String> {
    (all > shown).then(|| counted((all - shown) as u64, noun))
}

/// For each matrix, ramp and search, the curves of all runs.
fn overlaid_curves(sides: &[Side]) -> Vec<(String, Curves)> {
    let mut charts: IndexMap<String, Vec<Curve>> = IndexMap::new();
    for side in sides {
        let mut add = |title: String, curves: Vec<_>| {
            let named = curves.into_iter().map(|Curve { name, points }| Curve {
                name: [&side.name, &name].into_iter().filter(|it| !it.is_empty()).join(", "),
                points,
            });
            charts.entry(title).or_default().extend(named);
        };
        let planned = side.scenarios.iter().take(MOST_SCENARIOS).map(|(result, plan)| (result, Some(plan)));
        for (name, cases) in load_curve::matrices(planned.clone()) {
            add(name.to_owned(), load_curve::of_matrix(&cases));
        }
        for (result, plan) in planned.filter(|(result, _)| result.case.is_empty()) {
            add(result.name.clone(), load_curve::of_stages((result, plan)));
            for stage in &result.stages {
                let name = if result.targets.is_empty() { String::new() } else { stage.target.clone() };
                let curve = load_curve::of_search(stage, plan).map(|curve| Curve { name, ..curve });
                add(format!("{}: {}", result.name, stage.name), curve.into_iter().collect());
            }
        }
    }
    charts.into_iter().filter_map(|(title, curves)| Some((title, Curves::new(&curves)?))).collect()
}

fn figures(compared: Compared) -> Table {
    let (loads, rows): (Vec<_>, Vec<_>) = compared.headline_rows().into_iter().take(10 * MOST_SCENARIOS).unzip();
    let mut table = Table::new("run", &Grid::new(&rows, headline_columns()));
    for (index, row) in table.rows.iter_mut().enumerate() {
        row.heading = (index == 0 || loads[index - 1] != loads[index]).then(|| loads[index].to_owned());
    }
    table
}

impl<'a> Changes<'a> {
    fn new(scenario: &'a ScenarioChanges, sides: &[Side]) -> Self {
        let results = sides.iter().filter_map(|side| Some((side, side.scenario(&scenario.name)?))).collect_vec();
        let quantiles = results.iter().flat_map(|(side, result)| {
            let name = |of: &str| wording::on_target(&side.name, (!result.targets.is_empty()).then_some(of));
            result.distributions.iter().map(move |own| Quantiles { of: name(&own.of), ..own.clone() })
        });
        let of_targets = results.iter().flat_map(|(_, result)| result.by_target());
        let fewest_replies = of_targets.filter_map(|(_, metrics)| Some(metrics.latency_ms?.count)).min();
        let section = |it: &'a Section| (words::place(it), it.metrics.iter().map(ChangeRow::new).collect());
        Self {
            name: &scenario.name,
            tally: words::tally([scenario]),
            distributions: distributions::draw(&quantiles.collect_vec(), fewest_replies.unwrap_or(0)),
            sections: scenario.sections.iter().take(MOST_SECTIONS).map(section).collect(),
            left_out: left_out(scenario.sections.len(), MOST_SECTIONS, "more table"),
        }
    }
}

impl<'a> ChangeRow<'a> {
    fn new(row: &'a Row) -> Self {
        let mut values = words::values(row);
        let later = values.split_off(1).into_iter().zip(&row.changes).map(|(value, change)| {
            let look = match change.as_ref().map(|change| change.mark) {
                Some(Mark::Better) => "good",
                Some(Mark::Worse) => "bad",
                _ => "skip",
            };
            let [change, interval, mark] =
                change.as_ref().map_or([ABSENT, "", ""].map(String::from), |it| words::change(it, row.unit));
            Later { value, change, interval, mark, look }
        });
        Self { metric: &row.metric, first: values.remove(0), later: later.collect() }
    }
}
