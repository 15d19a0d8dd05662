//! Rows from CSV, TSV and other delimited tables.

use itertools::Itertools;
use serde_json::Value;

use super::fields;
use super::header::TableLayout;
use super::records::{Record, is_blank, records};
use super::row_error::MAX_ROW_BYTES;
use super::sink::RowSink;
use super::text_stream::{TextStream, count_lines};

pub fn read(stream: &mut TextStream, layout: &TableLayout, sink: &mut RowSink) -> Result<(), String> {
    for _ in 0..layout.lines_above_header {
        stream.next_line()?;
    }
    let mut header = None;
    loop {
        let (text, mut next_line, mut parsed_bytes) = (stream.pending(), stream.line(), 0);
        for Record { written, cells } in records(text, layout.delimiter) {
            let blank_lines = written.len() - written.trim_start_matches('\n').len();
            let line = next_line + blank_lines as u64;
            if written.trim_matches('\n').len() > MAX_ROW_BYTES {
                return Err(format!("the row on line {line} is longer than 64 MiB; is a quote never closed?"));
            }
            let may_continue = parsed_bytes + written.len() == text.len() && !stream.is_complete();
            if may_continue {
                break;
            }
            let unclosed =
                || format!("a quote on line {line} opens a cell and none closes it; write `\"\"` for a quote");
            let cells = cells.ok_or_else(unclosed)?;
            match &header {
                None => header = Some(Header::new(&cells, line, sink)?),
                Some(header) => header.push_row(cells, line, sink)?,
            }
            next_line += count_lines(written);
            parsed_bytes += written.len();
        }
        if stream.is_complete() {
            return Ok(());
        }
        let rest = text[parsed_bytes..].trim_start_matches('\n');
        stream.consume(text.len() - rest.len());
        stream.read_more()?;
    }
}

struct Header {
    /// A column with an empty name is ignored.
    names: Vec<String>,
}

impl Header {
    fn new(cells: &[String], line: u64, sink: &mut RowSink) -> Result<Self, String> {
        let names = cells.iter().map(|name| name.trim().to_owned()).collect_vec();
        let mut repeated = names.iter().filter(|name| !name.is_empty()).duplicates_by(|name| name.to_lowercase());
        if let Some(name) = repeated.next() {
            return Err(format!("the header on line {line} has two columns named `{}`", fields::excerpt(name)));
        }
        names.iter().for_each(|name| sink.note_field(name));
        Ok(Self { names })
    }

    fn push_row(&self, mut cells: Vec<String>, line: u64, sink: &mut RowSink) -> Result<(), String> {
        // Files that were joined end to end repeat their header.
        let repeats_header = cells.iter().map(|cell| cell.trim()).eq(&self.names);
        let ends_code_block = cells == ["```"];
        if is_blank(&cells) || repeats_header || ends_code_block {
            return Ok(());
        }
        if !is_blank(cells.get(self.names.len()..).unwrap_or_default()) {
            let (place, found, expected) = (sink.next_place(Some(line)), cells.len(), self.names.len());
            let hint = "a cell that holds the delimiter needs quotes";
            return Err(format!("{place} has {found} cells, and the header has {expected}; {hint}"));
        }
        cells.resize(self.names.len(), String::new());
        let row: Value = self.names.iter().zip(cells).filter(|(name, _)| !name.is_empty()).collect();
        sink.push(Some(line), &row)
    }
}
