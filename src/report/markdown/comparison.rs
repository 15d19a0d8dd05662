//! `compare --format markdown`: the runs, their main figures side by side, and then each change.

use itertools::Itertools;

use super::syntax::{grid_head, in_html, plain, prose, table_head, table_row, within_budget};
use crate::report::comparison::{Compared, Side, headline_columns, words};
use crate::report::figure::ABSENT;
use crate::report::grid::Grid;
use crate::summary::{Change, Mark, Row, ScenarioChanges, Section};

const PAGE: &str = "`--format html`";

pub fn render(compared: Compared) -> String {
    let comparison = compared.comparison;
    let mut blocks = vec![format!("## {}\n", plain(&words::title(comparison)))];
    blocks.extend(words::caveats(comparison).iter().map(|caveat| format!("> ⚠️ {}\n", prose(caveat))));
    let about = |side: &Side| {
        let facts = side.facts().into_iter().map(|fact| prose(&fact)).join("; ");
        format!("- **{}**: {facts}\n", plain(side.name.trim()))
    };
    blocks.push(compared.sides.iter().map(about).collect());
    let (loads, rows): (Vec<_>, Vec<_>) = compared.headline_rows().into_iter().unzip();
    let grid = Grid::new(&rows, headline_columns());
    if !grid.is_empty() {
        let lines = loads.iter().zip(&rows);
        let lines =
            lines.map(|(load, row)| table_row([plain(load), plain(&row.label)].into_iter().chain(grid.cells(row))));
        blocks.push(grid_head(&["load", "run"], &grid) + &within_budget(lines, "row", PAGE));
    }
    blocks.push(format!("{}\n", prose(&words::conclusion(comparison))));
    let details = comparison.scenarios.iter().map(|scenario| details(scenario, &comparison.names));
    blocks.push(within_budget(details, "scenario", PAGE));
    blocks.iter().map(|block| format!("{}\n", block.trim_end())).join("\n")
}

fn details(scenario: &ScenarioChanges, names: &[String]) -> String {
    let tables = scenario.sections.iter().map(|section| table(section, names)).join("\n");
    let (name, tally) = (in_html(&scenario.name), words::tally([scenario]));
    format!("<details><summary>{name}: {tally}</summary>\n\n{tables}\n</details>\n\n")
}

fn table(section: &Section, names: &[String]) -> String {
    let later = names[1..].iter().flat_map(|name| [plain(name), "change".into(), "interval".into()]);
    let head = table_head(&[&plain(&words::place(section))], [plain(&names[0])].into_iter().chain(later).collect());
    let line = |row: &Row| {
        let values = words::values(row);
        let later = values[1..].iter().zip(&row.changes).flat_map(|(value, change)| {
            let [change, interval] = change.as_ref().map_or([ABSENT.into(), String::new()], |it| cells(it, row));
            [value.clone(), change, interval]
        });
        table_row([plain(&row.metric), values[0].clone()].into_iter().chain(later))
    };
    head + &section.metrics.iter().map(line).collect::<String>()
}

fn cells(change: &Change, row: &Row) -> [String; 2] {
    let [size, interval, mark] = words::change(change, row.unit);
    match change.mark {
        Mark::Better | Mark::Worse => [format!("**{size} {mark}**"), interval],
        Mark::WithinNoise | Mark::Unknown => [format!("{size} {mark}"), interval],
    }
}
