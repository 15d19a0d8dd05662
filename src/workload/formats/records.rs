//! Splits delimited text into records with the `csv` crate, and checks their quotes.
//!
//! The crate accepts anything. An unclosed quote would silently take the rest of the file into one cell, and
//! `"Hi," he said` would lose its quotes. So each record is compared with the text that it came from.

use csv::{ReaderBuilder, StringRecord, Terminator};

/// A delimiter for a table of one column. Decoded text never holds it.
pub const NO_DELIMITER: u8 = 0;

pub struct Record<'a> {
    /// The text of the record, with its line ending and the blank lines above it.
    pub written: &'a str,
    /// `None` if a quote opens a cell and none closes it.
    pub cells: Option<Vec<String>>,
}

pub fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Record<'_>> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).terminator(Terminator::Any(b'\n'));
    let (mut reader, mut record) = (builder.from_reader(text.as_bytes()), StringRecord::new());
    std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        reader.read_record(&mut record).expect("valid text with any number of cells can be read").then(|| {
            let written = &text[start..reader.position().byte() as usize];
            let content = written.trim_matches('\n');
            let cells = checked_cells(content, &record).or_else(|| cells_with_stray_quotes(content, delimiter));
            Record { written, cells }
        })
    })
}

/// `None` unless each cell that starts with a quote ends with one, and has the quotes inside it doubled.
fn checked_cells(mut written: &str, record: &StringRecord) -> Option<Vec<String>> {
    let mut cells = Vec::with_capacity(record.len());
    for cell in record {
        if let Some(quoted) = written.strip_prefix('"') {
            written = quoted.strip_prefix(&cell.replace('"', "\"\""))?.strip_prefix('"')?;
            cells.push(cell.to_owned());
        } else {
            written = written.strip_prefix(cell).filter(|_| !has_open_quote(cell))?;
            cells.push(unquoted(cell));
        }
        written = written.get(1..).unwrap_or_default();
    }
    Some(cells)
}

/// Reads a line with text before or after a pair of quotes. A delimiter between the quotes is part of the cell.
fn cells_with_stray_quotes(written: &str, delimiter: u8) -> Option<Vec<String>> {
    let delimiter = char::from(delimiter);
    let (mut cells, mut pieces) = (Vec::new(), written.split(delimiter));
    while let Some(piece) = pieces.next() {
        let (mut cell, mut is_open) = (piece.to_owned(), has_open_quote(piece));
        while is_open {
            let piece = pieces.next()?;
            cell.push(delimiter);
            cell.push_str(piece);
            is_open = piece.matches('"').count().is_multiple_of(2);
        }
        cells.push(unquoted(&cell));
    }
    (!written.contains('\n')).then_some(cells)
}

fn has_open_quote(cell: &str) -> bool {
    cell.trim_start_matches(' ').starts_with('"') && !cell.matches('"').count().is_multiple_of(2)
}

/// Reads a quoted cell with spaces around it, as in `1, "a"`. Any other cell stays as it is.
fn unquoted(cell: &str) -> String {
    let inside = cell.trim_matches(' ').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let inside = inside.filter(|inside| !inside.replace("\"\"", "").contains('"'));
    inside.map_or_else(|| cell.to_owned(), |inside| inside.replace("\"\"", "\""))
}

pub fn is_blank(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.trim().is_empty())
}
