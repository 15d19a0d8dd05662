//! Chooses the reader for a file's format, and runs it.

use std::path::Path;

use serde_json::json;

use super::fields::ExpectedFields;
use super::header::TableLayout;
use super::open::{Contents, FileProgress, open};
#[cfg(feature = "parquet")]
use super::parquet::read as read_parquet;
use super::sink::{FileSummary, RowHandler, RowSink};
use super::text_stream::TextStream;
use super::{delimited, json};
use crate::workload::error::LoadError;
use crate::workload::progress::LoadProgress;

/// Passes each row of a file to `handler`.
pub fn read_rows<'a>(
    path: &Path,
    expected: &ExpectedFields,
    progress: &mut dyn LoadProgress,
    handler: &'a mut RowHandler<'a>,
) -> Result<FileSummary, LoadError> {
    let mut sink = RowSink::new(path.display().to_string(), expected.description.clone(), handler);
    let outcome = open(path).and_then(|contents| {
        let progress = FileProgress::new(path, progress);
        match contents {
            Contents::Parquet => read_parquet(path, expected, progress, &mut sink),
            Contents::Text(bytes) => read_text(path, &mut TextStream::new(bytes, progress)?, expected, &mut sink),
        }
    });
    sink.finish(outcome)
}

/// Passes each line that is not blank to `handler`, as a row with the field `text`.
pub fn read_lines<'a>(
    path: &Path,
    progress: &mut dyn LoadProgress,
    handler: &'a mut RowHandler<'a>,
) -> Result<FileSummary, LoadError> {
    let mut sink = RowSink::new(path.display().to_string(), "lines of text".into(), handler);
    let outcome = open(path).and_then(|contents| match contents {
        Contents::Parquet => Err("it is Parquet, and this dataset takes plain text".into()),
        Contents::Text(bytes) => push_lines(&mut TextStream::new(bytes, FileProgress::new(path, progress))?, &mut sink),
    });
    sink.finish(outcome)
}

/// Files are often misnamed, so the content decides the format where it is clear, and the extension decides the rest.
fn read_text(
    path: &Path,
    stream: &mut TextStream,
    expected: &ExpectedFields,
    sink: &mut RowSink,
) -> Result<(), String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, extension)| extension);
    if json::looks_like_json(stream.pending()) || ["json", "jsonl", "ndjson"].contains(&extension) {
        return json::read(stream, expected, sink);
    }
    let layout = TableLayout::guess(stream.pending(), &expected.names);
    let is_table = ["csv", "tsv"].contains(&extension) || !expected.allows_plain_text || layout.is_certain;
    if is_table { delimited::read(stream, &layout, sink) } else { push_lines(stream, sink) }
}

fn push_lines(stream: &mut TextStream, sink: &mut RowSink) -> Result<(), String> {
    while let Some((number, line)) = stream.next_line()? {
        if !line.trim().is_empty() {
            sink.push(Some(number), &json!({ "text": line.trim_end() }))?;
        }
    }
    Ok(())
}

#[cfg(not(feature = "parquet"))]
fn read_parquet(_: &Path, _: &ExpectedFields, _: FileProgress, _: &mut RowSink) -> Result<(), String> {
    Err("it is Parquet, and this benchrun was built without the `parquet` feature; convert it to JSONL".into())
}
