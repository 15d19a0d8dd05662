//! When the rows of a log or a trace were sent.

mod dates;
mod row_times;
mod timestamp;

pub use row_times::{RowTimes, TIME_FIELDS};
