//! Takes the rows that a format's reader finds: numbers them, passes them on, and counts what happened to them.

use serde_json::Value;

use super::row_error::RowError;
use super::{digest, fields};
use crate::workload::error::LoadError;
use crate::workload::row_counts::{Place, RowCounts};

/// An error message lists the field names of this many rows, and at most this many names.
const ROWS_TO_LIST_FIELDS_OF: u64 = 16;
const MAX_LISTED_FIELDS: usize = 24;

pub type RowHandler<'a> = dyn FnMut(Place, &Value) -> Result<(), RowError> + 'a;

/// What is known about a file after it has been read.
#[derive(Clone, Default)]
pub struct FileSummary {
    pub counts: RowCounts,
    /// A hash of all rows, the dropped ones too.
    pub digest: u64,
    path: String,
    found_fields: Vec<String>,
    expected_fields: String,
}

impl FileSummary {
    pub fn error(&self, cause: &str) -> LoadError {
        format!("cannot read `{}`: {cause}", self.path).into()
    }

    /// The error for a dataset with no usable row. `counts` includes the rows that its limits dropped.
    pub fn no_usable_rows(&self, counts: &RowCounts) -> LoadError {
        let mut help: Vec<_> = counts.dropped.iter().map(ToString::to_string).collect();
        if counts.skipped > 0 {
            help.push(format!("`skip` passes over {} rows", counts.skipped));
        }
        if self.counts.usable == 0 {
            let found = if self.found_fields.is_empty() { "none".into() } else { fields::listed(&self.found_fields) };
            help.extend([format!("fields found: {found}"), format!("fields expected: {}", self.expected_fields)]);
        }
        let what = if counts.rows() == 0 { "no rows" } else { "no usable rows" };
        LoadError { message: format!("`{}` has {what}", self.path), help }
    }
}

pub struct RowSink<'a> {
    handler: &'a mut RowHandler<'a>,
    summary: FileSummary,
    rows: u64,
}

impl<'a> RowSink<'a> {
    pub fn new(path: String, expected_fields: String, handler: &'a mut RowHandler<'a>) -> Self {
        Self { handler, summary: FileSummary { path, expected_fields, ..FileSummary::default() }, rows: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn next_place(&self, line: Option<u64>) -> Place {
        Place { row: self.rows + 1, line }
    }

    pub fn push(&mut self, line: Option<u64>, row: &Value) -> Result<(), String> {
        let place = self.next_place(line);
        self.rows += 1;
        self.summary.digest = digest::extended(self.summary.digest, row);
        if let Some(fields) = row.as_object().filter(|_| place.row <= ROWS_TO_LIST_FIELDS_OF) {
            fields.keys().for_each(|name| self.note_field(name));
        }
        match (self.handler)(place, row) {
            Ok(()) => self.summary.counts.usable += 1,
            Err(RowError::Dropped(reason)) => self.summary.counts.drop_row(reason, place),
            Err(RowError::Malformed(cause)) => return Err(format!("{place}: {cause}")),
        }
        Ok(())
    }

    pub fn note_field(&mut self, name: &str) {
        let (name, found) = (fields::excerpt(name), &mut self.summary.found_fields);
        if found.len() < MAX_LISTED_FIELDS && !name.is_empty() && !found.contains(&name) {
            found.push(name);
        }
    }

    /// `outcome` is that of the format's reader.
    pub fn finish(self, outcome: Result<(), String>) -> Result<FileSummary, LoadError> {
        outcome.map_err(|cause| self.summary.error(&cause))?;
        Ok(self.summary)
    }
}
