//! Rows from Parquet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

use super::Sink;
use super::stream::Stream;

pub fn read(path: &Path, stream: &mut Stream, sink: &mut Sink) -> Result<(), String> {
    // The crate's row reader panics on damaged pages, and on types that it does not know.
    let outcome = catch_unwind(AssertUnwindSafe(|| read_rows(path, stream, sink)));
    outcome.unwrap_or_else(|_| Err("it is damaged, or has a column of a type that cannot be read".into()))
}

fn read_rows(path: &Path, stream: &mut Stream, sink: &mut Sink) -> Result<(), String> {
    let cause = |error: ParquetError| error.to_string();
    let reader = SerializedFileReader::try_from(path).map_err(cause)?;
    let metadata = reader.metadata().file_metadata();
    metadata.schema().get_fields().iter().for_each(|field| sink.found(field.name()));
    for (number, row) in reader.get_row_iter(None).map_err(cause)?.with_batch_size(64).enumerate() {
        let row = row.map_err(cause)?;
        sink.row(None, &row.get_column_iter().map(|(name, field)| (name.as_str(), value(field))).collect())?;
        if number % 256 == 0 {
            stream.report(number as f64 / metadata.num_rows() as f64);
        }
    }
    Ok(())
}

/// The crate's own conversion cuts times to whole seconds, and makes base64 of text that is not marked as text.
fn value(field: &Field) -> Value {
    let time = |micros| chrono::DateTime::from_timestamp_micros(micros).map(|time| time.to_rfc3339()).into();
    match field {
        Field::TimestampMillis(millis) => time(millis.saturating_mul(1000)),
        Field::TimestampMicros(micros) => time(*micros),
        Field::Bytes(bytes) => bytes.as_utf8().ok().into(),
        _ => field.to_json_value(),
    }
}
