//! The `sharegpt` and `file` datasets. Their rows are read once into a table, and sampled from it without replacement.

mod chat;
mod extract;
mod images;
mod messages;
mod row;
mod row_template;
mod sampler;
mod settings;
mod spec;
mod table;

pub use sampler::{RowSampler, SamplerSettings};
pub use spec::TableSpec;
pub use table::RowTable;
