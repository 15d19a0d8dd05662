//! Counts the usable, skipped and dropped rows of a file, so that each one is accounted for.

use std::fmt;

use serde::Serialize;

const MAX_REASONS: usize = 20;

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
    pub dropped: Vec<RowGroup>,
    /// Rows that are sent without some part of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub incomplete: Vec<RowGroup>,
}

/// What the usable rows of a file of sessions hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SessionCounts {
    pub sessions: u64,
    pub requests: u64,
    pub subagents: u64,
}

/// The rows of which the same is true.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RowGroup {
    /// Completes "3 rows ...".
    pub reason: String,
    pub rows: u64,
    pub first: Place,
    /// In a folder, the file of the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

impl RowCounts {
    pub fn drop_row(&mut self, reason: &str, place: Place) {
        add(&mut self.dropped, reason, place);
    }

    /// For a row that was counted as usable before the whole file was known.
    pub fn drop_usable_row(&mut self, reason: &str, place: Place) {
        self.usable -= 1;
        self.drop_row(reason, place);
    }

    pub fn note_incomplete(&mut self, reason: &str, place: Place) {
        // A reason may name a field, and a file may have any number of those.
        let is_listed = self.incomplete.len() < MAX_REASONS || self.incomplete.iter().any(|it| it.reason == reason);
        add(&mut self.incomplete, if is_listed { reason } else { "with other fields that are not sent" }, place);
    }

    /// Adds the counts of a later file. `file` is its name, if the dataset is a folder.
    pub fn add_file(&mut self, other: Self, file: Option<&str>) {
        self.usable += other.usable;
        for (groups, more) in [(&mut self.dropped, other.dropped), (&mut self.incomplete, other.incomplete)] {
            for group in more {
                match groups.iter_mut().find(|known| known.reason == group.reason) {
                    Some(known) => known.rows += group.rows,
                    None => groups.push(RowGroup { file: file.map(str::to_owned), ..group }),
                }
            }
        }
    }

    pub fn dropped_rows(&self) -> u64 {
        self.dropped.iter().map(|dropped| dropped.rows).sum()
    }

    pub fn rows(&self) -> u64 {
        self.usable + self.skipped + self.unmeasured + self.dropped_rows()
    }
}

fn add(groups: &mut Vec<RowGroup>, reason: &str, place: Place) {
    match groups.iter_mut().find(|group| group.reason == reason) {
        Some(group) => {
            group.rows += 1;
            group.first = if place.row < group.first.row { place } else { group.first };
        }
        None => groups.push(RowGroup { reason: reason.to_owned(), rows: 1, first: place, file: None }),
    }
}

impl fmt::Display for RowGroup {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.rows {
            1 => write!(formatter, "1 row {}, at {}", self.reason, self.first)?,
            rows => write!(formatter, "{rows} rows {}, the first at {}", self.reason, self.first)?,
        }
        self.file.iter().try_for_each(|file| write!(formatter, " of `{file}`"))
    }
}
