//! One module for each kind of dataset, and their helpers.

mod image;
mod limits;
pub mod rows;
pub mod sonnet;
pub mod synthetic;
pub mod trace;
