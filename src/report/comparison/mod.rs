//! What every format of a comparison shows.

mod side;
mod text;
pub mod words;

pub use side::Side;
pub use text::render as text;

use super::grid::{self, Column};
use super::wording::on_target;
use crate::summary::Comparison;

/// A comparison with the runs that it is of, in the same order.
#[derive(Clone, Copy)]
pub struct Compared<'a> {
    pub comparison: &'a Comparison,
    pub sides: &'a [Side],
}

impl<'a> Compared<'a> {
    /// For each scenario, by its name, a row for each run and target.
    pub fn headline_rows(self) -> Vec<(&'a str, grid::Row<'a>)> {
        let mut rows = Vec::new();
        for (scenario, side) in itertools::iproduct!(&self.comparison.scenarios, self.sides) {
            let headlines = side.scenario(&scenario.name).into_iter().flat_map(grid::headlines);
            let of_run = headlines.map(|(target, metrics)| grid::Row::new(on_target(&side.name, target), metrics));
            let of_file = side.external.iter().map(|metrics| grid::Row::new(side.name.clone(), metrics));
            rows.extend(of_run.chain(of_file).map(|row| (scenario.name.as_str(), row)));
        }
        rows
    }
}

pub fn headline_columns() -> impl Iterator<Item = &'static Column> {
    let is_timing = |column: &&Column| column.group == "ttft" && column.heading != "p99";
    let load = grid::BRIEF.iter().filter(|column| ["", "tokens/s"].contains(&column.group));
    load.chain(grid::COST).chain(grid::USER_SPEED).chain(grid::LATENCY.iter().filter(is_timing))
}
