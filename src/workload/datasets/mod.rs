//! One module for each kind of dataset, and their helpers.

mod blocks;
mod image;
mod limits;
mod order;
pub mod recorded;
pub mod rows;
pub mod sessions;
pub mod sonnet;
mod spool;
pub mod synthetic;
mod times;
pub mod trace;
