//! What the report shows of one scenario.

use serde::Serialize;

use super::charts::chart::Figure;
use super::charts::curves::Curves;
use super::charts::timeline::{self, OverTime};
use super::charts::{distributions, load_curve};
use super::settings::{self, Settings};
use super::tables::{self, Assertion, SideBySide, Table};
use crate::measure::Metrics;
use crate::plan::Scenario;
use crate::report::figure::{count, or_absent, seconds};
use crate::report::grid::{self, Grid};
use crate::report::wording;
use crate::summary::{ScenarioResult, StageResult};

#[derive(Serialize)]
pub struct Section<'a> {
    id: &'a str,
    pub open: bool,
    name: &'a str,
    verdict: &'static str,
    marks: Vec<&'static str>,
    place: String,
    elapsed: String,
    /// The headline figures of each target, each with its name.
    tiles: Vec<OfTarget<'a, (String, String)>>,
    problems: Vec<(&'static str, &'a str)>,
    warnings: &'a [String],
    /// What changed where requests failed.
    causes: Vec<wording::causes::List>,
    assertions: Vec<Assertion<'a>>,
    /// Each is a count, a kind and the server's message.
    errors: Vec<(String, &'static str, &'a str)>,
    over_time: Vec<OverTime>,
    searches: Vec<Search>,
    stages: Table,
    cost: Option<Table>,
    load_notes: Vec<String>,
    side_by_side: Option<SideBySide>,
    distributions: Option<Figure>,
    stage_curve: Option<Curves>,
    all_metrics: Vec<OfTarget<'a, Vec<String>>>,
    settings: Vec<Settings>,
}

/// The target's name, if there are several, and its items.
type OfTarget<'a, T> = (Option<&'a str>, Vec<T>);

#[derive(Serialize)]
struct Search {
    name: String,
    bracket: String,
    probes: Table,
    curve: Option<Curves>,
}

impl<'a> Section<'a> {
    pub fn new(id: &'a str, result: &'a ScenarioResult, plan: Option<&Scenario>) -> Self {
        let errors = result.error_messages.iter();
        let problems = result.problems.iter();
        let (rows, by_target) = (grid::scenario_rows(result), result.by_target());
        let fewest_replies = by_target.iter().filter_map(|(_, metrics)| Some(metrics.latency_ms?.count)).min();
        Self {
            id,
            open: false,
            name: &result.name,
            verdict: wording::scenario_verdict(result),
            marks: wording::scenario_marks(result),
            place: format!("{}:{}", result.file, result.line),
            elapsed: seconds(result.elapsed_s),
            tiles: grid::headlines(result)
                .into_iter()
                .map(|(target, it)| (target, tiles(result, target, it)))
                .collect(),
            problems: problems.map(|problem| (wording::verdict(problem.verdict), problem.message.as_str())).collect(),
            warnings: &result.warnings,
            causes: wording::causes::lists(result.what_changed.as_ref(), &[]),
            assertions: result.assertions.iter().map(Assertion::new).collect(),
            errors: errors.map(|error| (count(error.count), error.kind.name(), error.message.as_str())).collect(),
            over_time: timeline::over_time(result, plan),
            searches: result.stages.iter().filter_map(|stage| search(result, stage, plan)).collect(),
            stages: Table::new("stage", &Grid::new(&rows, grid::LOAD.iter().chain(grid::LATENCY))),
            cost: Some(Grid::of_cost(&rows)).filter(|grid| !grid.is_empty()).map(|grid| Table::new("stage", &grid)),
            load_notes: wording::load_notes(result),
            side_by_side: SideBySide::new(result),
            distributions: distributions::draw(&result.distributions, fewest_replies.unwrap_or(0)),
            stage_curve: Curves::new(&load_curve::of_stages((result, plan))),
            all_metrics: by_target.iter().map(|(target, metrics)| (*target, tables::all_metrics(metrics))).collect(),
            settings: plan.map(settings::of).unwrap_or_default(),
        }
    }
}

fn tiles(result: &ScenarioResult, target: Option<&str>, metrics: &Metrics) -> Vec<(String, String)> {
    let stages = result.stages.iter().filter(|stage| target.is_none_or(|target| target == stage.target));
    let capacities = stages.filter_map(|stage| {
        let search = stage.search.as_ref()?;
        let at_least = if search.lower_bound { "≥ " } else { "" };
        let capacity = or_absent(stage.capacity, |capacity| wording::load(&search.variable, capacity));
        Some((format!("capacity of {}", stage.name), format!("{at_least}{capacity}")))
    });
    // Of a single probe, only the speeds are worth a headline.
    let is_probe = result.metrics.requests == 0;
    let columns = grid::BRIEF.iter().chain(grid::COST).filter(|column| !is_probe || !column.group.is_empty());
    let measured = columns.filter(|column| metrics.requests > 0 && column.value(metrics).is_some());
    let suffix = if is_probe { " at capacity" } else { "" };
    capacities.chain(measured.map(|column| (column.name() + suffix, column.cell(metrics)))).collect()
}

fn search(result: &ScenarioResult, stage: &StageResult, plan: Option<&Scenario>) -> Option<Search> {
    let search = stage.search.as_ref()?;
    Some(Search {
        name: wording::stage_name(result, stage),
        bracket: wording::bracket(stage)?,
        probes: Table::of_probes(search),
        curve: Curves::new(&[load_curve::of_search(stage, plan)?]),
    })
}
