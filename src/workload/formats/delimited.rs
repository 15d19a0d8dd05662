//! Rows from CSV and its relatives, with the delimiter and the header found by looking.
//!
//! The `csv` crate never refuses anything: an unclosed quote silently takes the rest of the file into one cell, of any
//! size. So cells are split here.

use std::cmp::Reverse;

use itertools::Itertools;
use serde_json::Value;

use super::stream::Stream;
use super::{LARGEST_ROW, Sink, fields};

const DELIMITERS: [char; 4] = [',', '\t', ';', '|'];
/// How far down a header is looked for.
const HEAD_LINES: usize = 30;

pub struct Layout {
    /// `None` for one column, in which a comma is only a comma.
    delimiter: Option<char>,
    /// How many lines stand above the header.
    titles: usize,
    /// Whether the header could not be a line of prose that happens to hold an expected name.
    pub is_surely_a_table: bool,
}

/// A line that may be the header, split at one of the delimiters.
struct Candidate {
    line: usize,
    delimiter: char,
    cells: Vec<String>,
    /// How many of its cells are expected names.
    known: usize,
}

impl Layout {
    /// The header is the first line with the most expected names; with none, the first that is as wide as most.
    pub fn guess(head: &str, expected: &[&str]) -> Self {
        let head = head.replace("\r\n", "\n");
        let candidates = DELIMITERS.into_iter().rev().filter_map(|delimiter| best_header(&head, delimiter, expected));
        let best =
            candidates.max_by_key(|it| (it.known, Reverse(if it.known > 0 { it.line } else { 0 }), it.cells.len()));
        let Some(Candidate { line, delimiter, cells, known }) = best else {
            return Self { delimiter: None, titles: 0, is_surely_a_table: false };
        };
        // Prose has a space after its commas.
        let is_terse = cells.len() > 1 && cells.iter().all(|cell| !cell.starts_with(' '));
        let is_surely_a_table = known > 0 && (is_terse || (line == 0 && (known > 1 || cells.len() == 1)));
        Self { delimiter: (cells.len() > 1).then_some(delimiter), titles: line, is_surely_a_table }
    }
}

fn best_header(head: &str, delimiter: char, expected: &[&str]) -> Option<Candidate> {
    let candidate = |(line, text)| {
        let cells = cells_of(text, delimiter);
        let known = cells.iter().filter(|cell| expected.iter().any(|name| fields::same(cell, name))).count();
        Candidate { line, delimiter, cells, known }
    };
    let lines = head.split(['\n', '\r']).take(HEAD_LINES).enumerate().map(candidate);
    let lines = lines.filter(|it| !is_blank(&it.cells)).collect_vec();
    let (usual_width, _) = lines.iter().map(|it| it.cells.len()).counts().into_iter().max_by_key(|it| (it.1, it.0))?;
    // The index column that pandas writes has no name.
    let is_full =
        |cells: &[String]| cells.len() == usual_width && cells[1..].iter().all(|cell| !cell.trim().is_empty());
    lines.into_iter().max_by_key(|it| (it.known, it.known > 0 || is_full(&it.cells), Reverse(it.line)))
}

pub fn read(stream: &mut Stream, layout: Layout, sink: &mut Sink) -> Result<(), String> {
    let mut line = String::new();
    for _ in 0..layout.titles {
        stream.next_line(&mut line)?;
    }
    let mut splitter = Splitter::new(layout.delimiter);
    let Some(header_line) = splitter.next_row(stream, &mut line)? else { return Ok(()) };
    let header = splitter.cells.iter().map(|name| name.trim().to_owned()).collect_vec();
    if let Some(name) = header.iter().filter(|name| !name.is_empty()).duplicates_by(|name| name.to_lowercase()).next() {
        return Err(format!("the header on line {header_line} has two columns named `{}`", fields::excerpt(name)));
    }
    header.iter().for_each(|name| sink.found(name));
    let named = || header.iter().enumerate().filter(|(_, name)| !name.is_empty());
    let mut row: Value = named().map(|(_, name)| (name.as_str(), "")).collect();
    while let Some(number) = splitter.next_row(stream, &mut line)? {
        let cells = &mut splitter.cells;
        // Files that were joined end to end repeat their header.
        if is_blank(cells) || cells.iter().map(|cell| cell.trim()).eq(&header) {
            continue;
        }
        if !is_blank(cells.get(header.len()..).unwrap_or_default()) {
            let (place, found, expected) = (sink.next_place(Some(number)), cells.len(), header.len());
            let hint = "a cell that holds the delimiter needs quotes";
            return Err(format!("{place} has {found} cells, and the header has {expected}; {hint}"));
        }
        cells.resize(header.len(), String::new());
        for ((column, _), value) in named().zip(row.as_object_mut().into_iter().flat_map(|row| row.values_mut())) {
            *value = std::mem::take(&mut cells[column]).into();
        }
        sink.row(Some(number), &row)?;
    }
    Ok(())
}

fn is_blank(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.trim().is_empty())
}

fn cells_of(line: &str, delimiter: char) -> Vec<String> {
    let mut splitter = Splitter::new(Some(delimiter));
    splitter.split(line);
    splitter.cells
}

struct Splitter {
    delimiter: Option<char>,
    cells: Vec<String>,
    /// A quoted cell that goes on past the last line.
    open: Option<String>,
}

impl Splitter {
    fn new(delimiter: Option<char>) -> Self {
        Self { delimiter, cells: Vec::new(), open: None }
    }

    /// Fills `cells`, and gives the number of the row's first line.
    fn next_row(&mut self, stream: &mut Stream, line: &mut String) -> Result<Option<u64>, String> {
        self.cells.clear();
        let Some(first) = stream.next_line(line)? else { return Ok(None) };
        let unclosed = || format!("a quote on line {first} opens a cell and none closes it; write `\"\"` for a quote");
        let mut size = 0;
        loop {
            size += line.len() + 1;
            if size > LARGEST_ROW {
                return Err(format!("the row on line {first} is longer than 64 MiB; is a quote never closed?"));
            }
            self.split(line).ok_or_else(unclosed)?;
            if self.open.is_none() {
                return Ok(Some(first));
            }
            stream.next_line(line)?.ok_or_else(unclosed)?;
        }
    }

    /// Adds the cells of a line. `None` if a cell that began on an earlier one does not end properly.
    fn split(&mut self, line: &str) -> Option<()> {
        let mut rest = Some(line);
        while let Some(text) = rest {
            rest = match (self.open.take(), text.trim_start_matches(' ').strip_prefix('"')) {
                (Some(cell), _) => self.quoted(cell + "\n", text)?,
                // In `"Hi," he said`, the quotes are part of the text.
                (None, Some(inside)) => self.quoted(String::new(), inside).unwrap_or_else(|| self.bare(text)),
                (None, None) => self.bare(text),
            };
        }
        Some(())
    }

    /// Takes a cell with no quotes, and gives what follows its delimiter.
    fn bare<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let parts = self.delimiter.and_then(|delimiter| text.split_once(delimiter));
        self.cells.push(parts.map_or(text, |parts| parts.0).to_owned());
        parts.map(|parts| parts.1)
    }

    /// As `bare`, from inside quotes. `None` if more text follows the closing quote.
    fn quoted<'a>(&mut self, mut cell: String, mut text: &'a str) -> Option<Option<&'a str>> {
        while let Some((before, after)) = text.split_once('"') {
            cell.push_str(before);
            if let Some(more) = after.strip_prefix('"') {
                cell.push('"');
                text = more;
                continue;
            }
            let after = after.trim_start_matches(' ');
            let rest = if after.is_empty() { None } else { Some(after.strip_prefix(self.delimiter?)?) };
            self.cells.push(cell);
            return Some(rest);
        }
        self.open = Some(cell + text);
        Some(None)
    }
}
