//! Compiles targets.

pub mod guard;
pub mod resolve;
pub mod settings;
