//! `summary.md`, for a pull request or a job summary. The worst comes first, and what will not fit is counted.

use std::cmp::Reverse;

use itertools::Itertools;

use super::syntax::{LONGEST_MESSAGE, code, grid_head, in_html, plain, prose, table_head, table_row, within_budget};
use crate::report::figure::{ABSENT, count, in_unit, or_absent, seconds};
use crate::report::finding::{Finding, findings};
use crate::report::grid::{self, Grid};
use crate::report::style::shortened;
use crate::report::wording;
use crate::summary::{RunResult, ScenarioResult};

const RESULTS: &str = "`results.json`";

pub fn render(result: &RunResult) -> String {
    let scenarios = result.scenarios.iter().sorted_by_key(|scenario| Reverse(scenario.verdict)).collect_vec();
    let mut blocks =
        vec![format!("## {} benchrun: {}\n", icon(wording::run_verdict(result)), wording::run_verdict(result))];
    blocks.push(format!("{}; finished in {}\n", wording::counts(result), seconds(wording::elapsed_s(result))));
    blocks.extend(wording::caveats(result).iter().map(|caveat| format!("> ⚠️ {caveat}\n")));
    blocks.push(within_budget(scenarios.iter().flat_map(|scenario| reasons(scenario)), "finding", RESULTS));
    blocks.push(overview(&scenarios));
    blocks.push(within_budget(scenarios.iter().map(|scenario| details(scenario)), "scenario", RESULTS));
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

fn reasons(scenario: &ScenarioResult) -> Vec<String> {
    let line = |finding: &Finding| {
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
    let (owners, rows) = grid::run_rows(scenarios);
    let grid = Grid::new(&rows, grid::BRIEF);
    let lines = owners.iter().map(|&index| scenarios[index]).zip(&rows).map(|(scenario, row)| {
        let marks = wording::scenario_marks(scenario).into_iter().map(|mark| format!(" ({mark})")).join("");
        let verdict =
            format!("{} {}{marks}", icon(wording::scenario_verdict(scenario)), wording::scenario_verdict(scenario));
        table_row([plain(&row.label), verdict].into_iter().chain(grid.cells(row)))
    });
    grid_head(&["scenario", "verdict"], &grid) + &within_budget(lines, "scenario", RESULTS)
}

fn details(scenario: &ScenarioResult) -> String {
    let mut blocks = vec![assertions(scenario)];
    let rows = grid::scenario_rows(scenario);
    for grid in grid::stage_grids(&rows) {
        let lines = rows.iter().map(|row| table_row([plain(&row.label)].into_iter().chain(grid.cells(row))));
        blocks.push(grid_head(&["stage"], &grid) + &lines.collect::<String>());
    }
    for stage in &scenario.stages {
        let (Some(search), Some(bracket)) = (&stage.search, wording::bracket(stage)) else { continue };
        blocks.push(format!("Search {}: {bracket}\n", code(&wording::stage_name(scenario, stage))));
        let rows = grid::probe_rows(search);
        let grid = Grid::of_probes(&rows);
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
