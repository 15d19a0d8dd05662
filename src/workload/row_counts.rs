//! Counts the usable, skipped and dropped rows of a file, so that each one is accounted for.

use std::fmt;

use serde::Serialize;

/// Where a row is. Rows count from 1, without headers and blank lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub row: u64,
    /// `None` in a file that has no lines.
    pub line: Option<u64>,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) if line == self.row => write!(formatter, "line {line}"),
            Some(line) => write!(formatter, "row {} (line {line})", self.row),
            None => write!(formatter, "row {}", self.row),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RowCounts {
    pub usable: u64,
    /// Rows that a replay's `skip` leaves out.
    pub skipped: u64,
    /// Rows that the tokenizer has not measured yet, since the plan is not known to need them.
    pub unmeasured: u64,
    pub dropped: Vec<Dropped>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dropped {
    /// Completes "3 rows ...".
    pub reason: String,
    pub rows: u64,
    pub first: Place,
}

impl RowCounts {
    pub fn drop_row(&mut self, reason: &str, place: Place) {
        match self.dropped.iter_mut().find(|dropped| dropped.reason == reason) {
            Some(dropped) => {
                dropped.rows += 1;
                dropped.first = if place.row < dropped.first.row { place } else { dropped.first };
            }
            None => self.dropped.push(Dropped { reason: reason.to_owned(), rows: 1, first: place }),
        }
    }

    pub fn dropped_rows(&self) -> u64 {
        self.dropped.iter().map(|dropped| dropped.rows).sum()
    }

    pub fn rows(&self) -> u64 {
        self.usable + self.skipped + self.unmeasured + self.dropped_rows()
    }
}

impl fmt::Display for Dropped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.rows {
            1 => write!(formatter, "1 row {}, at {}", self.reason, self.first),
            rows => write!(formatter, "{rows} rows {}, the first at {}", self.reason, self.first),
        }
    }
}
