//! Runs side by side in the terminal, with each change marked.

use std::fmt::Write;

use crate::plan::Unit;
use crate::report::figure::ABSENT;
use crate::report::style::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, paint, printable, shortened};
use crate::report::table::{Align, Cell, Table};
use crate::summary::{Change, Comparison, Mark, Section};

use super::words;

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
            let _ = writeln!(text, "{}", table(section, &comparison.names).render(2));
        }
    }
    let _ = writeln!(text, "{}", words::tally(&comparison.scenarios));
    if let Some(tests) = words::tests(comparison) {
        let _ = writeln!(text, "{}", paint(DIM, format!("by {tests}")));
    }
    text
}

fn table(section: &Section, names: &[String]) -> Table {
    let mut columns = vec![(words::place(section), Align::Left)];
    for (index, name) in names.iter().enumerate() {
        columns.push((shortened(name, NAME_COLUMNS), Align::Right));
        if index > 0 {
            let headings = [("change", Align::Right), ("interval", Align::Right), ("", Align::Left)];
            columns.extend(headings.map(|(heading, align)| (heading.to_owned(), align)));
        }
    }
    let mut table = Table::new(columns);
    for row in &section.metrics {
        let values = words::values(row);
        let mut cells = vec![Cell::from(&row.metric), Cell::from(&values[0])];
        for (later, change) in values[1..].iter().zip(&row.changes) {
            cells.push(Cell::from(later));
            cells.extend(change.as_ref().map_or([ABSENT, "", ""].map(Cell::from), |it| change_cells(it, row.unit)));
        }
        table.row(cells);
    }
    table
}

fn change_cells(change: &Change, unit: Unit) -> [Cell; 3] {
    let [size, interval, mark] = words::change(change, unit);
    let style = match change.mark {
        Mark::Better => GOOD,
        Mark::Worse => BAD,
        Mark::WithinNoise => PLAIN,
        Mark::Unknown => DIM,
    };
    [Cell::from(size), Cell::styled(DIM, interval), Cell::styled(style, mark)]
}
