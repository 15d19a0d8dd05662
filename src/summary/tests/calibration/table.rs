//! Counts the outcomes of trials, and holds each count to its bound.

use std::fmt::Write;

use indexmap::IndexMap;
use itertools::Itertools;

/// A share may miss its bound by this many standard errors, as a true share on the bound does once in a hundred.
const ALLOWED_ERRORS: f64 = 2.33;

#[derive(Clone, Copy)]
pub enum Bound {
    /// On wrong verdicts or on the load used.
    AtMost(f64),
    /// On right verdicts. A gate that never decides misses it.
    AtLeast(f64),
    None,
}

/// The rows of one server.
#[derive(Default)]
pub struct Column(IndexMap<String, Cell>);

#[derive(Clone, Copy)]
struct Cell {
    bound: Bound,
    sum: f64,
    trials: f64,
}

impl Column {
    /// `outcome` is whether it happened, or a share.
    pub fn add(&mut self, row: &str, bound: Bound, outcome: impl Into<f64>) {
        let cell = self.0.entry(row.to_owned()).or_insert(Cell { bound, sum: 0.0, trials: 0.0 });
        (cell.sum, cell.trials) = (cell.sum + outcome.into(), cell.trials + 1.0);
    }
}

impl Cell {
    fn share(self) -> f64 {
        self.sum / self.trials
    }

    fn misses_bound(self) -> bool {
        let allowance = |share: f64| ALLOWED_ERRORS * (share * (1.0 - share) / self.trials).sqrt();
        match self.bound {
            Bound::AtMost(most) => self.share() > most + allowance(most),
            Bound::AtLeast(least) => self.share() < least - allowance(least),
            Bound::None => false,
        }
    }
}

/// By row, and then by server.
pub struct Table<'a>(IndexMap<String, IndexMap<&'a str, Cell>>);

impl<'a> Table<'a> {
    pub fn new(columns: impl Iterator<Item = (&'a str, Column)>) -> Self {
        let mut rows = IndexMap::<_, IndexMap<_, _>>::new();
        for (server, column) in columns {
            column.0.into_iter().for_each(|(row, cell)| _ = rows.entry(row).or_default().insert(server, cell));
        }
        Self(rows)
    }

    pub fn markdown(&self) -> String {
        let servers = self.0.values().flat_map(|row| row.keys().copied()).unique().collect_vec();
        let mut text = format!("| | Bound | {} |\n|---|--:|{}\n", servers.join(" | "), "--:|".repeat(servers.len()));
        for (name, row) in &self.0 {
            let bound = match row[0].bound {
                Bound::AtMost(most) => format!("≤ {:.0}", most * 100.0),
                Bound::AtLeast(least) => format!("≥ {:.0}", least * 100.0),
                Bound::None => String::new(),
            };
            let shown = |server| row.get(server).map_or(String::new(), |cell| format!("{:.1}", cell.share() * 100.0));
            writeln!(text, "| {name} | {bound} | {} |", servers.iter().map(shown).join(" | ")).unwrap();
        }
        text
    }

    pub fn misses(&self) -> Vec<String> {
        let cells = self.0.iter().flat_map(|(name, row)| row.iter().map(move |(server, cell)| (name, server, cell)));
        let missed = cells.filter(|(.., cell)| cell.misses_bound());
        missed.map(|(name, server, cell)| format!("{server}: {name}: {:.1}%", cell.share() * 100.0)).collect()
    }
}

#[test]
fn a_gate_that_errs_or_never_decides_misses_its_bounds() {
    let misses = |wrong: u32, right: u32| {
        let mut column = Column::default();
        for trial in 0..100 {
            column.add("wrong", Bound::AtMost(0.05), trial < wrong);
            column.add("right", Bound::AtLeast(0.9), trial < right);
        }
        Table::new([("a", column)].into_iter()).misses()
    };
    assert_eq!([misses(6, 88), misses(12, 95), misses(0, 0)], [&[][..], &["a: wrong: 12.0%"], &["a: right: 0.0%"]]);
}
