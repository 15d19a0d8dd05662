//! What to compile, and what the command line says about it.

use std::path::PathBuf;

use crate::plan::BackendTraits;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub backends: Vec<BackendTraits>,
    pub config: Option<PathBuf>,
    /// `--set NAME=VALUE`
    pub params: Vec<(String, String)>,
    pub seed: Option<u64>,
    pub target: Option<String>,
    pub url: Option<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
    pub launch: Option<String>,
    /// Keeps cases whose name holds any of these.
    pub filters: Vec<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    /// Nothing will be sent, as in `judge`: a target or a variable that only a target needs may be missing.
    pub offline: bool,
    /// Scenarios are only checked or shown, so they may have no target, and a target's variables may be unset.
    pub needs_no_target: bool,
    /// The exit code will gate something, so each folder, filter and tag must select a scenario.
    pub gates: bool,
    /// The source is not the user's own, as in the controller: it may read no file and no variable.
    pub sandboxed: bool,
}

pub enum Input {
    /// A file, or a folder to search for `.bench` files.
    Path(PathBuf),
    /// Generated source. No `benchrun.toml` applies to it unless the options name one.
    Text { name: String, text: String },
}
