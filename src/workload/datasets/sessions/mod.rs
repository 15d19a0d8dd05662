//! The `sessions` dataset: agents' sessions as lengths and block hashes, with text that is made as each request comes due.

mod agent;
mod generator;
mod linked_rows;
mod session;
mod set;

pub use generator::SessionGenerator;
pub use set::SessionSet;
