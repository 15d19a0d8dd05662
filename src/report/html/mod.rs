//! `report.html`: one file that works offline. The worst scenarios come first, and get their sections first.

mod charts;
mod comparison;
mod history;
mod section;
mod settings;
mod tables;
mod templates;

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

pub use comparison::render as comparison;
pub use history::render as history;

use super::figure::{counted, seconds};
use super::finding::{self, Finding};
use super::grid::{self, Grid};
use super::{Run, wording};
use crate::plan::Scenario;
use crate::summary::{RunResult, ScenarioResult, StageResult};
use crate::verdict::Verdict;
use charts::curves::Curves;
use charts::load_curve;
use section::Section;
use tables::Table;
use templates::{fill, templates};

/// Sections are added while the file stays under this size, so that any run's report can be mailed and opened.
const MOST_BYTES: usize = 1_900_000;
const MOST_LISTED: usize = 1000;
const MOST_FINDINGS: usize = 8;
const MOST_SWEPT: usize = 200;
/// With more scenarios than this, only as many that did not pass start unfolded.
const MOST_OPEN: usize = 3;

/// By their names.
type Plans<'a> = HashMap<&'a String, &'a Scenario>;

#[derive(Serialize)]
struct Page<'a> {
    verdict: &'static str,
    counts: String,
    caveats: Vec<String>,
    facts: Vec<String>,
    findings: Vec<Card<'a>>,
    more_findings: Option<String>,
    overview: Option<Table>,
    sweeps: Vec<(&'a str, Curves)>,
    /// Already HTML.
    sections: Vec<String>,
    left_out: Option<String>,
    not_run: &'a [String],
}

/// A finding at the top of the page.
#[derive(Serialize)]
struct Card<'a> {
    verdict: &'static str,
    scenario: &'a str,
    link: Option<String>,
    headline: String,
    place: Option<String>,
    source: Option<&'a str>,
    detail: Option<&'a str>,
    help: Vec<&'a str>,
}

pub fn render(run: Run) -> String {
    let templates = templates();
    let scenarios = run.result.scenarios.iter().sorted_by_key(|scenario| Reverse(scenario.verdict)).collect_vec();
    let plans: Plans = run.plans.iter().map(|plan| (&plan.name, plan)).collect();
    let mut size = fill(&templates, "page.html", &Page::new(run.result, &plans, &scenarios, Vec::new())).len();
    let mut sections = Vec::new();
    for (index, scenario) in scenarios.iter().enumerate() {
        let id = section_id(index);
        let mut section = Section::new(&id, scenario, plans.get(&scenario.name).copied());
        section.open = scenarios.len() <= MOST_OPEN || (index < MOST_OPEN && scenario.verdict != Verdict::Pass);
        let html = fill(&templates, "section.html", &section);
        size += html.len();
        if size > MOST_BYTES && index > 0 {
            break;
        }
        sections.push(html);
    }
    fill(&templates, "page.html", &Page::new(run.result, &plans, &scenarios, sections)) + "\n"
}

fn section_id(index: usize) -> String {
    format!("scenario-{}", index + 1)
}

impl<'a> Page<'a> {
    fn new(result: &'a RunResult, plans: &Plans<'a>, scenarios: &[&'a ScenarioResult], sections: Vec<String>) -> Self {
        let link = |index: usize| (index < sections.len()).then(|| section_id(index));
        let mut findings = scenarios.iter().enumerate().flat_map(|(index, scenario)| {
            finding::findings(scenario).into_iter().map(move |finding| (index, *scenario, finding))
        });
        let cards = findings
            .by_ref()
            .take(MOST_FINDINGS)
            .map(|(index, scenario, finding)| Card::new(scenario, finding, link(index)));
        let labels = result.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let facts =
            [wording::started(result), seconds(wording::elapsed_s(result)), format!("benchrun {}", result.version)];
        let more = |number: usize, noun| (number > 0).then(|| counted(number as u64, noun));
        Self {
            verdict: wording::run_verdict(result),
            counts: wording::counts(result),
            caveats: wording::caveats(result),
            facts: facts.into_iter().chain(labels).collect(),
            findings: cards.collect(),
            more_findings: more(findings.count(), "more finding"),
            overview: (scenarios.len() > 1).then(|| overview(&scenarios[..scenarios.len().min(MOST_LISTED)], link)),
            sweeps: sweeps(result, plans),
            left_out: more(scenarios.len() - sections.len(), "more scenario"),
            not_run: &result.not_run[..result.not_run.len().min(MOST_LISTED)],
            sections,
        }
    }
}

impl<'a> Card<'a> {
    fn new(scenario: &'a ScenarioResult, finding: Finding<'a>, link: Option<String>) -> Self {
        Self {
            verdict: wording::verdict(finding.verdict),
            scenario: &scenario.name,
            link,
            place: finding.source.map(|quote| format!("{}:{}", quote.file, quote.line)),
            source: finding.source.and_then(|quote| quote.lines.get(quote.start..quote.end)),
            detail: finding.assertion.map(|assertion| assertion.detail.as_str()),
            help: finding.help.clone(),
            headline: finding.headline,
        }
    }
}

fn overview(scenarios: &[&ScenarioResult], link: impl Fn(usize) -> Option<String>) -> Table {
    let (owners, rows) = grid::run_rows(scenarios);
    let mut table = Table::new("scenario", &Grid::new(&rows, grid::BRIEF.iter().chain(grid::COST)));
    for (row, index) in table.rows.iter_mut().zip(owners) {
        let scenario = scenarios[index];
        row.badge = Some(wording::scenario_verdict(scenario));
        row.link = link(index);
        let is_own = |stage: &&StageResult| {
            scenario.targets.is_empty() || row.label == wording::on_target(&scenario.name, Some(&stage.target))
        };
        row.note = scenario.stages.iter().filter(is_own).filter_map(wording::bracket).join("; ");
    }
    table
}

/// A figure for each matrix, under its scenario's name, while there are few enough points to tell apart.
fn sweeps<'a>(result: &'a RunResult, plans: &Plans<'a>) -> Vec<(&'a str, Curves)> {
    let planned = result.scenarios.iter().map(|scenario| (scenario, plans.get(&scenario.name).copied()));
    let mut room = MOST_SWEPT;
    let sweep = |(name, cases): (_, Vec<_>)| {
        room = room.checked_sub(cases.len())?;
        Some((name, Curves::new(&load_curve::of_matrix(&cases))?))
    };
    load_curve::matrices(planned).into_iter().filter_map(sweep).collect()
}
