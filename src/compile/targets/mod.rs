//! Compiles targets.

pub mod guard;
pub mod resolved;
pub mod selection;
pub mod settings;
