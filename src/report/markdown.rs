//! `summary.md`, for a pull request or a job summary. The worst comes first, and what will not fit is counted.

use std::cmp::Reverse;

use itertools::Itertools;

use super::figure::{ABSENT, count, counted, in_unit, or_absent, seconds};
use super::finding::findings;
use super::grid::{self, Grid};
use super::style::{printable, shortened};
use super::wording;
use crate::summary::{RunResult, ScenarioResult};

/// The bytes that each of the three parts may take. GitHub refuses a comment of over 65,536 characters.
const PART_BUDGET: usize = 20_000;
const LONGEST_MESSAGE: usize = 400;

pub fn render(result: &RunResult) -> String {
    let scenarios = result.scenarios.iter().sorted_by_key(|scenario| Reverse(scenario.verdict)).collect_vec();
    let mut blocks =
        vec![format!("## {} benchrun: {}\n", icon(wording::run_verdict(result)), wording::run_verdict(result))];
    blocks.push(format!("{}; finished in {}\n", wording::counts(result), seconds(wording::elapsed_s(result))));
    blocks.extend(wording::caveats(result).iter().map(|caveat| format!("> ⚠️ {caveat}\n")));
    blocks.push(within_budget(scenarios.iter().flat_map(|scenario| reasons(scenario)), "finding"));
    blocks.push(overview(&scenarios));
    blocks.push(within_budget(scenarios.iter().map(|scenario| details(scenario)), "scenario"));
    let labels = result.labels.iter().map(|(key, value)| code(&format!("{key}={value}")));
    let footer = [format!("benchrun {}", plain(&result.version)), wording::started(result)].into_iter().chain(labels);
    blocks.push(format!("<sub>{}</sub>\n", { footer }.join(" · ")));
    blocks.iter().filter(|block| !block.is_empty()).map(|block| format!("{}\n", block.trim_end())).join("\n")
}

fn icon(verdict: &str) -> &'static str {
    match verdict {
        "pass" => "✅",
        "skip" => "⏭️",
        "inconclusive" => "❔",
        "error" => "🚫",
        _ => "❌",
    }
}

fn within_budget(mut parts: impl Iterator<Item = String>, noun: &str) -> String {
    let mut text = String::new();
    while let Some(part) = parts.next() {
        if text.len() + part.len() > PART_BUDGET {
            let left_out = counted(1 + parts.count() as u64, &format!("more {noun}"));
            return format!("{text}\n{left_out}: see `results.json`.\n");
        }
        text += &part;
    }
    text
}

fn reasons(scenario: &ScenarioResult) -> Vec<String> {
    let line = |finding: &super::finding::Finding| {
        let (file, line) = finding.source.map_or((&scenario.file, scenario.line), |quote| (&quote.file, quote.line));
        let (name, place) = (plain(scenario.name.trim()), code(&format!("{file}:{line}")));
        let remedy = finding.remedy.map(|remedy| format!("  - {}\n", prose(remedy))).unwrap_or_default();
        let icon = icon(wording::verdict(finding.verdict));
        let causes = finding.causes.iter().map(|list| {
            let lines = list.lines.iter().map(|line| format!("    - {}\n", prose(line)));
            format!("  - {}:\n{}", prose(&list.heading), lines.collect::<String>())
        });
        format!("- {icon} **{name}**: {} ({place})\n{remedy}{}", prose(&finding.summary()), causes.collect::<String>())
    };
    findings(scenario).iter().map(line).collect()
}

fn overview(scenarios: &[&ScenarioResult]) -> String {
    if scenarios.is_empty() {
        return String::new();
    }
    let rows = grid::run_rows(scenarios);
    let grid = Grid::new(&rows, grid::BRIEF);
    let lines = scenarios.iter().zip(&rows).map(|(scenario, row)| {
        let marks = wording::scenario_marks(scenario).into_iter().map(|mark| format!(" ({mark})")).join("");
        let verdict =
            format!("{} {}{marks}", icon(wording::scenario_verdict(scenario)), wording::scenario_verdict(scenario));
        table_row([plain(&row.label), verdict].into_iter().chain(grid.cells(row)))
    });
    grid_head(&["scenario", "verdict"], &grid) + &within_budget(lines, "scenario")
}

fn details(scenario: &ScenarioResult) -> String {
    let mut blocks = vec![assertions(scenario)];
    let rows = grid::scenario_rows(scenario);
    for columns in [grid::LOAD, grid::LATENCY] {
        let grid = Grid::new(&rows, columns);
        if !grid.columns.is_empty() {
            let lines = rows.iter().map(|row| table_row([plain(&row.label)].into_iter().chain(grid.cells(row))));
            blocks.push(grid_head(&["stage"], &grid) + &lines.collect::<String>());
        }
    }
    for stage in &scenario.stages {
        let (Some(search), Some(bracket)) = (&stage.search, wording::bracket(stage)) else { continue };
        blocks.push(format!("Search {}: {bracket}\n", code(&wording::stage_name(scenario, stage))));
        let rows = grid::probe_rows(search);
        let grid = Grid::new(&rows, grid::BRIEF);
        let lines = rows.iter().zip(&search.probes).map(|(row, result)| {
            let outcome = grid::outcome_name(result.probe.outcome).to_owned();
            table_row([row.label.clone(), outcome].into_iter().chain(grid.cells(row)))
        });
        blocks.push(grid_head(&["probe", "outcome"], &grid) + &lines.collect::<String>());
    }
    blocks.extend(wording::load_notes(scenario).iter().map(|note| format!("Note: {}\n", prose(note))));
    let errors = scenario.error_messages.iter().map(|error| {
        let message = code(&shortened(&error.message, LONGEST_MESSAGE));
        format!("- {} × `{}`: {message}\n", count(error.count), error.kind.name())
    });
    let warnings = scenario.warnings.iter().chain(scenario.assertions.iter().flat_map(|assertion| &assertion.warnings));
    blocks.push(errors.chain(warnings.unique().map(|warning| format!("- ⚠️ {}\n", prose(warning)))).collect());
    let body = blocks.iter().filter(|block| !block.is_empty()).join("\n");
    format!(
        "<details><summary>{} {}</summary>\n\n{body}\n</details>\n\n",
        icon(wording::scenario_verdict(scenario)),
        in_html(&scenario.name)
    )
}

fn assertions(scenario: &ScenarioResult) -> String {
    if scenario.assertions.is_empty() {
        return String::new();
    }
    let lines = scenario.assertions.iter().map(|assertion| {
        table_row([
            wording::assertion_verdict(assertion).to_owned(),
            prose(&format!("`{}`{}", assertion.text, wording::place(assertion))),
            or_absent(assertion.measured, |measured| in_unit(measured, assertion.unit)),
            assertion.count.map_or_else(|| ABSENT.to_owned(), count),
            wording::interval(assertion).unwrap_or_else(|| ABSENT.to_owned()),
        ])
    });
    table_head(&["verdict", "assertion"], ["measured", "count", "interval"].map(String::from).into())
        + &lines.collect::<String>()
}

fn grid_head(labels: &[&str], grid: &Grid) -> String {
    table_head(labels, grid.columns.iter().map(|column| column.name()).collect())
}

fn table_head(labels: &[&str], figures: Vec<String>) -> String {
    let rule = "|---".repeat(labels.len()) + &"|--:".repeat(figures.len());
    table_row(labels.iter().map(|label| label.to_string()).chain(figures)) + &rule + "|\n"
}

/// Only a code span can still hold a `|`. Parsers disagree on a backslash before its escape, so a space separates the two.
fn table_row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", cells.into_iter().map(|cell| cell.replace("\\|", "\\ |").replace('|', "\\|")).join(" | "))
}

/// A message, in which pairs of backticks are code and nothing else is markup.
fn prose(text: &str) -> String {
    let text = shortened(text, LONGEST_MESSAGE);
    let parts = text.split('`').collect_vec();
    if parts.len().is_multiple_of(2) || text.contains("``") {
        return plain(&text);
    }
    parts.iter().enumerate().map(|(index, part)| if index % 2 == 1 { code(part) } else { plain(part) }).collect()
}

fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for character in unlinked(text).chars() {
        match character {
            '|' => escaped += "&#124;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '~' | '&' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Markdown's escapes do not work inside a `<summary>`.
fn in_html(text: &str) -> String {
    unlinked(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// GitHub and GitLab make links and mentions of these even when they are escaped. An invisible word joiner stops that.
fn unlinked(text: &str) -> String {
    let separated = [("@", "@\u{2060}"), ("#", "#\u{2060}"), ("://", ":\u{2060}//"), ("www.", "www\u{2060}.")];
    separated.iter().fold(printable(text), |text, (whole, separated)| text.replace(whole, separated))
}

fn code(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
