//! `report.html`: one file that works offline. The worst scenarios come first, and get their sections first.

mod axis;
mod chart;
mod curves;
mod history;
mod limits;
mod section;
mod settings;
mod tables;
mod templates;
mod timeline;

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

pub use history::render as history;

use super::figure::{counted, seconds};
use super::finding::{self, Finding};
use super::{Run, grid, wording};
use crate::summary::{RunResult, ScenarioResult};
use crate::verdict::Verdict;
use chart::Figure;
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

#[derive(Serialize)]
struct Page<'a> {
    verdict: &'static str,
    counts: String,
    caveats: Vec<String>,
    facts: Vec<String>,
    findings: Vec<Card<'a>>,
    more_findings: Option<String>,
    overview: Option<Table>,
    sweeps: Vec<(&'a str, Figure)>,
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
    let plans: HashMap<_, _> = run.plans.iter().map(|plan| (&plan.name, plan)).collect();
    let mut size = fill(&templates, "page.html", &Page::new(run.result, &scenarios, Vec::new())).len();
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
    fill(&templates, "page.html", &Page::new(run.result, &scenarios, sections)) + "\n"
}

fn section_id(index: usize) -> String {
    format!("scenario-{}", index + 1)
}

impl<'a> Page<'a> {
    fn new(result: &'a RunResult, scenarios: &[&'a ScenarioResult], sections: Vec<String>) -> Self {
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
            sweeps: sweeps(result),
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
    let mut table = Table::new("scenario", &grid::run_rows(scenarios), grid::BRIEF);
    for (index, (row, scenario)) in table.rows.iter_mut().zip(scenarios).enumerate() {
        row.badge = Some(wording::scenario_verdict(scenario));
        row.link = link(index);
        row.note = scenario.stages.iter().filter_map(wording::bracket).join("; ");
    }
    table
}

/// A figure for each matrix, under its scenario's name, while there are few enough points to tell apart.
fn sweeps(result: &RunResult) -> Vec<(&str, Figure)> {
    let cases = result.scenarios.iter().filter(|scenario| !scenario.case.is_empty()).collect_vec();
    let mut room = MOST_SWEPT;
    let matrices = cases.chunk_by(|a, b| (&a.file, matrix_name(a)) == (&b.file, matrix_name(b)));
    let sweep = |cases: &[_]| {
        room = room.checked_sub(cases.len())?;
        Some((matrix_name(cases[0]), curves::of_matrix(cases)?))
    };
    matrices.filter_map(sweep).collect()
}

/// `sweep` of `sweep [users=8]`
fn matrix_name(case: &ScenarioResult) -> &str {
    case.name.rsplit_once(" [").map_or(&case.name, |(name, _)| name)
}
