//! What the report shows of one scenario.

use serde::Serialize;

use super::chart::Figure;
use super::settings::{self, Settings};
use super::tables::{self, Assertion, SideBySide, Table};
use super::timeline::{self, OverTime};
use super::{curves, limits};
use crate::plan::Scenario;
use crate::report::figure::{count, or_absent, seconds};
use crate::report::{grid, wording};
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
    /// The headline figures, each with its name.
    tiles: Vec<(String, String)>,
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
    load_notes: Vec<String>,
    side_by_side: Option<SideBySide<'a>>,
    distributions: Option<Figure>,
    stage_curve: Option<Figure>,
    all_metrics: Vec<Vec<String>>,
    settings: Vec<Settings>,
}

#[derive(Serialize)]
struct Search {
    name: String,
    bracket: String,
    probes: Table,
    curve: Option<Figure>,
}

impl<'a> Section<'a> {
    pub fn new(id: &'a str, result: &'a ScenarioResult, plan: Option<&Scenario>) -> Self {
        let errors = result.error_messages.iter();
        let problems = result.problems.iter();
        Self {
            id,
            open: false,
            name: &result.name,
            verdict: wording::scenario_verdict(result),
            marks: wording::scenario_marks(result),
            place: format!("{}:{}", result.file, result.line),
            elapsed: seconds(result.elapsed_s),
            tiles: tiles(result),
            problems: problems.map(|problem| (wording::verdict(problem.verdict), problem.message.as_str())).collect(),
            warnings: &result.warnings,
            causes: wording::causes::lists(result.what_changed.as_ref(), &[]),
            assertions: result.assertions.iter().map(Assertion::new).collect(),
            errors: errors.map(|error| (count(error.count), error.kind.name(), error.message.as_str())).collect(),
            over_time: timeline::over_time(result, plan),
            searches: result.stages.iter().filter_map(|stage| search(result, stage, plan)).collect(),
            stages: Table::new("stage", &grid::scenario_rows(result), grid::LOAD.iter().chain(grid::LATENCY)),
            load_notes: wording::load_notes(result),
            side_by_side: SideBySide::new(result),
            distributions: curves::distributions(
                &result.distributions,
                result.metrics.latency_ms.map_or(0, |of| of.count),
            ),
            stage_curve: curves::of_stages(result),
            all_metrics: tables::all_metrics(&result.metrics),
            settings: plan.map(settings::of).unwrap_or_default(),
        }
    }
}

fn tiles(result: &ScenarioResult) -> Vec<(String, String)> {
    let capacities = result.stages.iter().filter_map(|stage| {
        let search = stage.search.as_ref()?;
        let at_least = if search.lower_bound { "≥ " } else { "" };
        let capacity = or_absent(stage.capacity, |capacity| wording::load(&search.variable, capacity));
        Some((format!("capacity of {}", wording::stage_name(result, stage)), format!("{at_least}{capacity}")))
    });
    let metrics = grid::headline_metrics(result);
    // Of a single probe, only the speeds are worth a headline.
    let is_probe = result.metrics.requests == 0;
    let columns = grid::BRIEF.iter().filter(|column| !is_probe || !column.group.is_empty());
    let measured = columns.filter(|column| metrics.requests > 0 && column.value(metrics).is_some());
    let suffix = if is_probe { " at capacity" } else { "" };
    capacities.chain(measured.map(|column| (column.name() + suffix, column.cell(metrics)))).collect()
}

fn search(result: &ScenarioResult, stage: &StageResult, plan: Option<&Scenario>) -> Option<Search> {
    let search = stage.search.as_ref()?;
    let planned = plan.and_then(|plan| plan.stage(&stage.name));
    let limits = |metric: &str| planned.map(|stage| limits::of_search(stage, metric)).unwrap_or_default();
    Some(Search {
        name: wording::stage_name(result, stage),
        bracket: wording::bracket(stage)?,
        probes: Table::of_probes(search),
        curve: curves::of_search(search, limits),
    })
}
