//! Rows from Parquet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use super::fields::ExpectedFields;
use super::open::FileProgress;
use super::row_error::MAX_ROW_BYTES;
use super::sink::RowSink;

const ROWS_PER_REPORT: usize = 256;

pub fn read(path: &Path, expected: &ExpectedFields, progress: FileProgress, sink: &mut RowSink) -> Result<(), String> {
    // The crate's row reader panics on damaged pages, and on types that it does not know.
    let outcome = catch_unwind(AssertUnwindSafe(|| read_rows(path, expected, progress, sink)));
    outcome.unwrap_or_else(|_| Err("it is damaged, or has a column of a type that cannot be read".into()))
}

fn read_rows(
    path: &Path,
    expected: &ExpectedFields,
    mut progress: FileProgress,
    sink: &mut RowSink,
) -> Result<(), String> {
    let describe = |error: ParquetError| error.to_string();
    let reader = SerializedFileReader::try_from(path).map_err(describe)?;
    let metadata = reader.metadata().file_metadata();
    metadata.schema().get_fields().iter().for_each(|field| sink.note_field(field.name()));
    let columns = metadata.schema().get_fields().iter().cloned();
    let (used, unused): (Vec<_>, Vec<_>) = columns.partition(|column| expected.uses(column.name()));
    let has_used = !used.is_empty();
    let projection = Type::group_type_builder(metadata.schema().name()).with_fields(used).build().map_err(describe)?;
    for (index, row) in
        reader.get_row_iter(has_used.then_some(projection)).map_err(describe)?.with_batch_size(64).enumerate()
    {
        let row = row.map_err(describe)?;
        let decoded = row.get_column_iter().map(|(name, field)| (name.as_str(), to_json(field)));
        let row: Value =
            unused.iter().map(|column| (column.name(), ExpectedFields::NOT_DECODED)).chain(decoded).collect();
        if text_bytes(&row) > MAX_ROW_BYTES {
            return Err(format!("{} is longer than 64 MiB", sink.next_place(None)));
        }
        sink.push(None, &row)?;
        if index % ROWS_PER_REPORT == 0 {
            let share_done = index as f64 / metadata.num_rows() as f64;
            progress.report((share_done * progress.total_bytes as f64) as u64);
        }
    }
    Ok(())
}

/// The crate's own conversion truncates times to whole seconds, and makes base64 of text that is not marked as text.
fn to_json(field: &Field) -> Value {
    let time = |micros| chrono::DateTime::from_timestamp_micros(micros).map(|time| time.to_rfc3339()).into();
    match field {
        Field::TimestampMillis(millis) => time(millis.saturating_mul(1000)),
        Field::TimestampMicros(micros) => time(*micros),
        Field::Bytes(bytes) => bytes.as_utf8().ok().into(),
        _ => field.to_json_value(),
    }
}

fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.values().map(text_bytes).sum(),
        _ => 0,
    }
}
