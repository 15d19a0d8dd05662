//! Files as streams of rows, whatever their format, encoding and compression.
//!
//! A row that is well formed but of no use is dropped and counted. A file that is malformed is refused, since what
//! follows the fault cannot be trusted.

mod delimited;
mod digest;
pub mod fields;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod python;
mod stream;

use std::path::Path;

use serde_json::{Value, json};

use super::LoadProgress;
use super::row_counts::{Place, RowCounts};
use crate::syntax::Diagnostic;
use stream::Stream;

pub const LARGEST_ROW: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Fault {
    message: String,
    help: Vec<String>,
}

impl Fault {
    pub fn about(self, subject: &str) -> Diagnostic {
        Diagnostic { help: self.help, ..Diagnostic::error(format!("{subject}: {}", self.message)) }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { message, help: Vec::new() }
    }
}

/// Why a row is not used.
pub enum Refusal {
    /// Completes "3 rows ...".
    Drop(&'static str),
    /// Ends the reading.
    Malformed(String),
}

/// What a kind of dataset looks for in a file.
pub struct Expectation<'a> {
    /// Names by which a header is told from a title.
    pub fields: Vec<&'a str>,
    /// Whether a file with no header may be lines of text, each a row with the field `text`.
    pub plain_text: bool,
    /// The fields that would make a row usable, for the user.
    pub wanted: String,
}

/// What is known of a file once it has been read.
#[derive(Clone)]
pub struct Survey {
    pub census: RowCounts,
    /// A hash of all rows, the dropped ones too.
    pub digest: u64,
    file: String,
    /// Of the first rows.
    found: Vec<String>,
    wanted: String,
}

impl Survey {
    /// The error for a fault that shows only once every row has been read.
    pub fn fault(&self, cause: &str) -> Fault {
        format!("cannot read `{}`: {cause}", self.file).into()
    }

    /// The error for a file of which `census` leaves nothing.
    pub fn nothing_usable(&self, census: &RowCounts) -> Fault {
        let mut help: Vec<_> = census.dropped.iter().map(ToString::to_string).collect();
        if census.skipped > 0 {
            help.push(format!("`skip` passes over {} rows", census.skipped));
        }
        if self.census.usable == 0 {
            let found = if self.found.is_empty() { "none".to_owned() } else { fields::listed(&self.found) };
            help.extend([format!("fields found: {found}"), format!("fields expected: {}", self.wanted)]);
        }
        let what = if census.rows() == 0 { "no rows" } else { "no usable rows" };
        Fault { message: format!("`{}` has {what}", self.file), help }
    }
}

type Take<'a> = dyn FnMut(Place, &Value) -> Result<(), Refusal> + 'a;

/// Takes rows from the reader of a format, numbers them and counts what becomes of them.
struct Sink<'a> {
    take: &'a mut Take<'a>,
    survey: Survey,
    rows: u64,
}

impl Sink<'_> {
    fn next_place(&self, line: Option<u64>) -> Place {
        Place { row: self.rows + 1, line }
    }

    fn row(&mut self, line: Option<u64>, row: &Value) -> Result<(), String> {
        let place = self.next_place(line);
        self.rows += 1;
        self.survey.digest = digest::extended(self.survey.digest, row);
        if place.row <= 16 {
            row.as_object().into_iter().flat_map(|row| row.keys()).for_each(|name| self.found(name));
        }
        match (self.take)(place, row) {
            Ok(()) => self.survey.census.usable += 1,
            Err(Refusal::Drop(reason)) => self.survey.census.drop_row(reason, place),
            Err(Refusal::Malformed(cause)) => return Err(format!("{place}: {cause}")),
        }
        Ok(())
    }

    fn found(&mut self, name: &str) {
        let name = fields::excerpt(name);
        if self.survey.found.len() < 24 && !name.is_empty() && !self.survey.found.contains(&name) {
            self.survey.found.push(name);
        }
    }
}

/// Hands each row of a file to `take`.
pub fn rows<'a>(
    path: &Path,
    expectation: &Expectation,
    progress: &mut dyn LoadProgress,
    take: &'a mut Take<'a>,
) -> Result<Survey, Fault> {
    read(path, &expectation.wanted, progress, take, |stream, sink| match format(path, stream, expectation) {
        Format::Parquet => read_parquet(path, stream, sink),
        Format::Json => json::read(stream, expectation, sink),
        Format::Delimited(layout) => delimited::read(stream, layout, sink),
        Format::Text => read_lines(stream, sink),
    })
}

/// Hands each line that is not blank to `take`, as a row with the field `text`.
pub fn lines<'a>(path: &Path, progress: &mut dyn LoadProgress, take: &'a mut Take<'a>) -> Result<Survey, Fault> {
    read(path, "lines of text", progress, take, read_lines)
}

fn read<'a>(
    path: &Path,
    wanted: &str,
    progress: &mut dyn LoadProgress,
    take: &'a mut Take<'a>,
    reader: impl FnOnce(&mut Stream, &mut Sink) -> Result<(), String>,
) -> Result<Survey, Fault> {
    let file = path.display().to_string();
    let fault = |cause: String| Fault::from(format!("cannot read `{file}`: {cause}"));
    let mut stream = Stream::open(path, progress).map_err(fault)?;
    let survey = Survey {
        census: RowCounts::default(),
        digest: 0,
        file: file.clone(),
        found: Vec::new(),
        wanted: wanted.to_owned(),
    };
    let mut sink = Sink { take, survey, rows: 0 };
    reader(&mut stream, &mut sink).map_err(fault)?;
    if let Some(line) = stream.first_legacy_line() {
        sink.survey.census.notes.push(format!("line {line} of `{file}` is not UTF-8, and was read as Windows-1252"));
    }
    Ok(sink.survey)
}

enum Format {
    Parquet,
    Json,
    Delimited(delimited::Layout),
    Text,
}

/// Content decides where it is plain, since files are often misnamed, and the name decides the rest.
fn format(path: &Path, stream: &Stream, expectation: &Expectation) -> Format {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, extension)| extension);
    if stream.is_parquet() {
        return Format::Parquet;
    }
    let head = stream.head();
    if json::opens(&head) || ["json", "jsonl", "ndjson"].contains(&extension) {
        return Format::Json;
    }
    let layout = delimited::Layout::guess(&head, &expectation.fields);
    let is_table = ["csv", "tsv"].contains(&extension) || !expectation.plain_text || layout.is_surely_a_table;
    if is_table { Format::Delimited(layout) } else { Format::Text }
}

fn read_lines(stream: &mut Stream, sink: &mut Sink) -> Result<(), String> {
    let mut line = String::new();
    while let Some(number) = stream.next_line(&mut line)? {
        if !line.trim().is_empty() {
            sink.row(Some(number), &json!({ "text": line.trim_end() }))?;
        }
    }
    Ok(())
}

#[cfg(feature = "parquet")]
use parquet::read as read_parquet;

#[cfg(not(feature = "parquet"))]
fn read_parquet(_: &Path, _: &mut Stream, _: &mut Sink) -> Result<(), String> {
    Err("it is Parquet, and this benchrun was built without the `parquet` feature; convert it to JSONL".into())
}
