//! Finds a table's delimiter and its header, which may stand below some lines of title.

use std::cmp::Reverse;

use itertools::Itertools;

use super::fields;
use super::records::{NO_DELIMITER, is_blank, records};

/// The last wins a tie.
const DELIMITERS: [u8; 4] = *b"|;\t,";
const LINES_TO_SEARCH: usize = 30;

pub struct TableLayout {
    pub delimiter: u8,
    pub lines_above_header: usize,
    /// False if the header could also be a line of prose that happens to hold an expected name.
    pub is_certain: bool,
}

/// A line that may be the header, split at one of the delimiters.
struct Candidate {
    line_index: usize,
    delimiter: u8,
    cells: Vec<String>,
    expected_names: usize,
}

impl TableLayout {
    /// The header is the first line with the most expected names. If no line has one, it is the first line that has
    /// the usual number of cells.
    pub fn guess(text: &str, expected: &[&str]) -> Self {
        let candidates = DELIMITERS.into_iter().filter_map(|delimiter| best_candidate(text, delimiter, expected));
        let best = candidates.max_by_key(|candidate| {
            let line_index = if candidate.expected_names > 0 { candidate.line_index } else { 0 };
            (candidate.expected_names, Reverse(line_index), candidate.cells.len())
        });
        let Some(Candidate { line_index, delimiter, cells, expected_names }) = best else {
            return Self { delimiter: NO_DELIMITER, lines_above_header: 0, is_certain: false };
        };
        let has_columns = cells.len() > 1;
        // Prose has a space after its commas.
        let is_unlike_prose = has_columns && cells.iter().all(|cell| !cell.starts_with(' '));
        let is_clear_first_line = line_index == 0 && (expected_names > 1 || !has_columns);
        Self {
            delimiter: if has_columns { delimiter } else { NO_DELIMITER },
            lines_above_header: line_index,
            is_certain: expected_names > 0 && (is_unlike_prose || is_clear_first_line),
        }
    }
}

fn best_candidate(text: &str, delimiter: u8, expected: &[&str]) -> Option<Candidate> {
    let is_expected = |cell: &&String| expected.iter().any(|name| fields::same_name(cell, name));
    let candidate = |(line_index, line)| {
        let cells = records(line, delimiter).next()?.cells.filter(|cells| !is_blank(cells))?;
        Some(Candidate { line_index, delimiter, expected_names: cells.iter().filter(is_expected).count(), cells })
    };
    let candidates = text.lines().take(LINES_TO_SEARCH).enumerate().filter_map(candidate).collect_vec();
    let lines_by_width = candidates.iter().map(|candidate| candidate.cells.len()).counts();
    let (usual_width, _) = lines_by_width.into_iter().max_by_key(|&(width, lines)| (lines, width))?;
    candidates.into_iter().max_by_key(|Candidate { line_index, cells, expected_names, .. }| {
        // The first column may be the index that pandas writes, which has no name.
        let names_every_column = cells.len() == usual_width && cells[1..].iter().all(|cell| !cell.trim().is_empty());
        (*expected_names, *expected_names > 0 || names_every_column, Reverse(*line_index))
    })
}
