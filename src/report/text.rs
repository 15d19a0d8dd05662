//! The terminal's report: a block when each scenario ends, and a closing one with the counts.

use anstyle::Style;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::figure::{count, seconds};
use super::finding::{findings, is_missed};
use super::grid::{self, Grid, Row};
use super::style::{self, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, WIDTH, paint, printable, shortened};
use super::table::{Align, Cell, Table};
use super::wording;
use crate::measure::ProbeOutcome;
use crate::summary::{AssertionResult, ErrorCount, RunResult, ScenarioResult, StageResult};
use crate::verdict::Verdict;

const INDENT: usize = 2;
/// A row's label is cut to make its table fit, but never below this.
const NARROWEST_LABEL: usize = 12;

pub fn scenario(result: &ScenarioResult) -> String {
    let rows = grid::scenario_rows(result);
    let mut blocks = grid::stage_grids(&rows).iter().map(metrics_table).collect_vec();
    blocks.extend(result.stages.iter().filter_map(|stage| search(result, stage)));
    blocks.push(wording::load_notes(result).iter().map(|note| labelled(INDENT, DIM, "note:", note)).collect());
    blocks.extend([errors(result), held_assertions(result)]);
    blocks.extend(findings(result).iter().map(|finding| finding.render() + "\n"));
    blocks.push(result.warnings.iter().map(|warning| labelled(0, CAUTION, "warning:", warning)).collect());
    let notes =
        [seconds(result.elapsed_s)].into_iter().chain(wording::scenario_marks(result).into_iter().map(String::from));
    blocks.push(format!("{} {}\n", verdict_line(result), paint(DIM, format!("({})", { notes }.join(", ")))));
    blocks.iter().filter(|block| !block.is_empty()).map(|block| format!("{block}\n")).collect()
}

pub fn closing(result: &RunResult) -> String {
    let mut text = String::new();
    // A lone scenario's findings are still on the screen.
    if result.scenarios.len() > 1 {
        text.extend(result.scenarios.iter().filter(|scenario| scenario.verdict != Verdict::Pass).map(recap));
    }
    if !text.is_empty() {
        text = format!("{}\n{text}\n", paint(BOLD, "did not pass:"));
    }
    let verdict = paint(style::of_verdict(result.verdict), wording::run_verdict(result).to_uppercase());
    let simulated = result.scenarios.iter().any(|scenario| scenario.simulated);
    let marks = wording::marks(simulated, wording::is_partial(result));
    let marks = if marks.is_empty() { String::new() } else { paint(CAUTION, format!(" ({})", marks.join(", "))) };
    let elapsed = seconds(wording::elapsed_s(result));
    text + &format!("result: {verdict}. {}; finished in {elapsed}{marks}\n", wording::counts(result))
}

/// All that a run printed, for one that is saved.
pub fn whole(result: &RunResult) -> String {
    let heading = |result: &ScenarioResult| {
        let place = format!("{}:{}", printable(&result.file), result.line);
        format!("{} {} {}\n\n", paint(style::NOTE, "scenario"), paint(BOLD, printable(&result.name)), paint(DIM, place))
    };
    result.scenarios.iter().map(|result| heading(result) + &scenario(result)).chain([closing(result)]).collect()
}

fn verdict_line(result: &ScenarioResult) -> String {
    let verdict = paint(style::of_verdict(result.verdict), wording::scenario_verdict(result).to_uppercase());
    format!("{verdict} {}", paint(BOLD, printable(&result.name)))
}

fn recap(result: &ScenarioResult) -> String {
    let place = paint(DIM, format!("{}:{}", printable(&result.file), result.line));
    let found = findings(result);
    let shown = 3;
    let mut text = format!("  {} {place}\n", verdict_line(result));
    text.extend(found.iter().take(shown).map(|finding| labelled(4, DIM, "-", &finding.summary())));
    if found.len() > shown {
        text += &labelled(4, DIM, "-", &format!("and {} more", found.len() - shown));
    }
    text
}

/// A message is never broken into lines, so that a log can be searched for it.
fn labelled(indent: usize, style: Style, label: &str, message: &str) -> String {
    format!("{:indent$}{} {}\n", "", paint(style, label), printable(message))
}

fn metrics_table(grid: &Grid) -> String {
    let style = |row: &Row| if row.muted { DIM } else { PLAIN };
    fitted(grid, "stage", &grid.rows.iter().map(style).collect_vec())
}

/// Lays a grid out under two lines of headings, with its labels cut to the room that its figures leave.
fn fitted(grid: &Grid, title: &str, label_styles: &[Style]) -> String {
    let headings = grid.headings();
    let layout = |label_width: usize| {
        let starts_group = |index: usize| index == 0 || headings[index - 1].group != headings[index].group;
        let groups = headings.iter().enumerate().map(|(index, heading)| match starts_group(index) {
            true => (heading.group.as_str(), Align::Right),
            false => ("", Align::Right),
        });
        let mut table = Table::new([("", Align::Left)].into_iter().chain(groups));
        let headings = [title].into_iter().chain(headings.iter().map(|heading| heading.text.as_str()));
        table.row(headings.map(|heading| Cell::styled(DIM, heading)));
        for (row, label_style) in grid.rows.iter().zip(label_styles) {
            let label = Cell::styled(*label_style, shortened(&printable(&row.label), label_width));
            let figures =
                grid.cells(row).into_iter().map(|cell| Cell::styled(if row.muted { DIM } else { PLAIN }, cell));
            table.row([label].into_iter().chain(figures));
        }
        table
    };
    let figures_width = layout(title.width()).width() - title.width();
    layout(WIDTH.saturating_sub(INDENT + figures_width).max(NARROWEST_LABEL)).render(INDENT)
}

fn search(scenario: &ScenarioResult, stage: &StageResult) -> Option<String> {
    let search = stage.search.as_ref()?;
    let mut rows = grid::probe_rows(search);
    let mut styles = Vec::new();
    let mut reasons = String::new();
    for (row, result) in rows.iter_mut().zip(&search.probes) {
        if !result.probe.reasons.is_empty() {
            reasons += &labelled(INDENT, DIM, &format!("{}:", row.label), &result.probe.reasons.join("; "));
        }
        row.label = format!("{:4} {}", grid::outcome_name(result.probe.outcome), row.label);
        styles.push(match result.probe.outcome {
            ProbeOutcome::Good => GOOD,
            ProbeOutcome::Bad => BAD,
            ProbeOutcome::Inconclusive => CAUTION,
        });
    }
    let title = format!("search {}:", printable(&wording::stage_name(scenario, stage)));
    let table = if rows.is_empty() { String::new() } else { fitted(&Grid::of_probes(&rows), "probe", &styles) };
    Some(table + &reasons + &labelled(INDENT, BOLD, &title, &wording::bracket(stage)?))
}

fn errors(result: &ScenarioResult) -> String {
    let labels = result.error_messages.iter().map(|error| format!("{} × {}", count(error.count), error.kind.name()));
    let labels = labels.collect_vec();
    let width = labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let line = |(label, error): (&String, &ErrorCount)| {
        labelled(INDENT, BAD, &format!("{label:width$} "), &shortened(&printable(&error.message), 3 * WIDTH))
    };
    labels.iter().zip(&result.error_messages).map(line).collect()
}

/// A line for each assertion that held or was skipped. The findings line up, unless that would overrun the width.
fn held_assertions(result: &ScenarioResult) -> String {
    let held = result.assertions.iter().filter(|assertion| !is_missed(assertion));
    let lines =
        held.map(|assertion| (assertion, printable(&claim(assertion)), printable(&evidence(assertion)))).collect_vec();
    let margin = INDENT + "pass ".len();
    let fits = |claim_width: usize, evidence: &str| margin + claim_width + 2 + evidence.width() <= WIDTH;
    let short = lines.iter().filter(|(_, claim, evidence)| fits(claim.width(), evidence));
    let column = short.map(|(_, claim, _)| claim.width()).max().unwrap_or(0);
    let mut text = String::new();
    for (assertion, claim, evidence) in &lines {
        let style = if assertion.skipped { CAUTION } else { GOOD };
        let verdict = wording::assertion_verdict(assertion);
        match [column.max(claim.width()), claim.width()].into_iter().find(|width| fits(*width, evidence)) {
            Some(width) => {
                let padding = " ".repeat(width - claim.width());
                text += &format!("  {} {claim}{padding}  {}\n", paint(style, verdict), paint(DIM, evidence));
            }
            None => {
                text += &labelled(INDENT, style, verdict, claim);
                text += &format!("{:margin$}  {}\n", "", paint(DIM, evidence));
            }
        }
        text.extend(assertion.warnings.iter().map(|warning| labelled(margin, CAUTION, "warning:", warning)));
    }
    text
}

fn claim(assertion: &AssertionResult) -> String {
    match wording::short_place(assertion) {
        place if place.is_empty() => assertion.text.clone(),
        place => format!("{place}: {}", assertion.text),
    }
}

/// `measured 412ms over 4,810 requests (398ms to 431ms at 95%)`
fn evidence(assertion: &AssertionResult) -> String {
    let found = &assertion.detail;
    match wording::interval(assertion) {
        Some(interval) => format!("{found} ({interval})"),
        None => found.to_owned(),
    }
}
