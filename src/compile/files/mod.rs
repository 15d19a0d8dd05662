//! Finds and loads scenario files, their imports and `benchrun.toml`.

pub mod config;
pub mod discover;
pub mod imports;
pub mod names;
