//! One module for each kind of dataset.

pub mod rows;
pub mod sonnet;
pub mod synthetic;
pub mod trace;
