//! The `recorded` dataset: whole request bodies, from batch files and gateways' logs.

mod body;
mod generator;
mod log;
mod row;

pub use body::{Piece, visit_pieces};
pub use generator::RecordedGenerator;
pub use log::Log;
