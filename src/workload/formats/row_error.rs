//! Why a row is not used.

pub const MAX_ROW_BYTES: usize = if cfg!(test) { 2 << 20 } else { 64 << 20 };

pub enum RowError {
    /// The row is counted and skipped. The reason completes "3 rows ...".
    Dropped(&'static str),
    /// The whole file is refused.
    Malformed(String),
}
