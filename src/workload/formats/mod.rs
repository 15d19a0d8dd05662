//! Reads a file as a stream of rows, whatever its format and compression.
//!
//! A well-formed row that cannot be used is dropped and counted. A malformed file is refused, because nothing after
//! the error can be trusted.

mod delimited;
mod digest;
pub mod fields;
mod header;
mod json;
mod json_row;
pub mod numbers;
mod open;
#[cfg(feature = "parquet")]
mod parquet;
mod read;
mod records;
mod row_error;
mod sink;
mod text_stream;

pub use fields::ExpectedFields;
pub use read::{read_lines, read_rows};
pub use row_error::{MAX_ROW_BYTES, RowError};
pub use sink::FileSummary;
