//! Runs side by side in the terminal, with each change marked.

use std::fmt::Write;

use itertools::Itertools;

use super::figure::{self, ABSENT, in_unit, or_absent};
use super::style::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, paint, printable, shortened};
use super::table::{Align, Cell, Table};
use crate::plan::Unit;
use crate::summary::{Change, Comparison, Mark, Section};
use crate::verdict::message::test_name;

const NAME_COLUMNS: usize = 24;

pub fn render(comparison: &Comparison) -> String {
    let mut text = String::new();
    for scenario in &comparison.scenarios {
        let simulated = if scenario.simulated { paint(DIM, " (simulated)") } else { String::new() };
        let _ = writeln!(text, "{}{simulated}", paint(BOLD, printable(&scenario.name)));
        for problem in &scenario.problems {
            let _ = writeln!(text, "  {} {}", paint(CAUTION, "not compared:"), printable(problem));
        }
        for section in &scenario.sections {
            let _ = writeln!(text, "{}", table(section, &comparison.runs).render(2));
        }
    }
    let rows = comparison.scenarios.iter().flat_map(|it| &it.sections).flat_map(|it| &it.metrics);
    let marks: Vec<Mark> = rows.flat_map(|row| row.changes.iter().flatten()).map(|change| change.mark).collect();
    let tally = |mark| format!("{} {}", marks.iter().filter(|&&other| other == mark).count(), name(mark));
    let _ = writeln!(text, "{}", [Mark::Better, Mark::Worse, Mark::WithinNoise].map(tally).join(", "));
    let rows = comparison.scenarios.iter().flat_map(|it| &it.sections).flat_map(|it| &it.metrics);
    let changes = rows.flat_map(|row| row.changes.iter().flatten()).filter(|change| change.mark != Mark::Unknown);
    let tests = changes.filter_map(|change| Some((change.test?, figure::share(change.interval?.confidence))));
    let tests = tests.sorted().dedup().map(|(test, confidence)| format!("{} at {confidence}", test_name(test)));
    if let Some(tests) = tests.reduce(|a, b| format!("{a}, or {b}")) {
        let _ = writeln!(text, "{}", paint(DIM, format!("by {tests}")));
    }
    text
}

fn table(section: &Section, runs: &[String]) -> Table {
    let stage = section.stage.iter().map(|stage| format!("stage {stage}"));
    let tenant = section.tenant.iter().map(|tenant| format!("tenant {tenant}"));
    let title = section.target.iter().map(|target| format!("target {target}")).chain(stage).chain(tenant).join(", ");
    let mut columns = vec![(title, Align::Left)];
    for (index, run) in runs.iter().enumerate() {
        columns.push((shortened(run, NAME_COLUMNS), Align::Right));
        if index > 0 {
            let headings = [("change", Align::Right), ("interval", Align::Right), ("", Align::Left)];
            columns.extend(headings.map(|(heading, align)| (heading.to_owned(), align)));
        }
    }
    let mut table = Table::new(columns);
    for row in &section.metrics {
        let value = |value: &Option<f64>| Cell::from(or_absent(*value, |value| in_unit(value, row.unit)));
        let mut cells = vec![Cell::from(&row.metric), value(&row.values[0])];
        for (later, change) in row.values[1..].iter().zip(&row.changes) {
            cells.push(value(later));
            cells.extend(change.as_ref().map_or([ABSENT, "", ""].map(Cell::from), |it| change_cells(it, row.unit)));
        }
        table.row(cells);
    }
    table
}

fn change_cells(change: &Change, unit: Unit) -> [Cell; 3] {
    let signed = |share: f64| {
        let percent = if unit == Unit::Share { share * 100.0 } else { (share * 1e3).round() / 10.0 };
        let sign = if percent > 0.0 { "+" } else { "" };
        format!("{sign}{}{}", figure::number(percent), if unit == Unit::Share { "pt" } else { "%" })
    };
    let ends = change.interval.filter(|_| change.mark != Mark::Unknown);
    let interval =
        ends.map_or(String::new(), |it| [it.low, it.high].map(|end| end.map_or("?".into(), signed)).join(" to "));
    let style = match change.mark {
        Mark::Better => GOOD,
        Mark::Worse => BAD,
        Mark::WithinNoise => PLAIN,
        Mark::Unknown => DIM,
    };
    [Cell::from(signed(change.change)), Cell::styled(DIM, interval), Cell::styled(style, name(change.mark))]
}

fn name(mark: Mark) -> &'static str {
    match mark {
        Mark::Better => "better",
        Mark::Worse => "worse",
        Mark::WithinNoise => "within noise",
        Mark::Unknown => "too little data",
    }
}
