//! The table of every key: its type, its default, its help and, for a target, whether it is secret.
//!
//! A new key is one entry here and a use of its constant. An entry that nothing reads is a dead-code warning, and a
//! test compares the reference pages with the tables.

pub mod dataset;
pub mod key;
pub mod lookup;
pub mod scenario;
pub mod target;
pub mod value_type;
