//! Syntax trees and `benchrun.toml` to plans, with every independent problem reported at once.

use std::path::PathBuf;

use super::{BackendTraits, Scenario};
use crate::syntax::Diagnostic;

/// What the command line says about compiling.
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
    /// The source is not the user's own, as in the controller: it may read no file and no variable.
    pub sandboxed: bool,
}

pub enum Input {
    /// A file, or a folder to search for `.bench` files.
    Path(PathBuf),
    /// Generated source. No `benchrun.toml` applies to it unless the options name one.
    Text { name: String, text: String },
}

#[derive(Debug)]
pub struct Suite {
    /// The selected cases, in the order in which they run.
    pub scenarios: Vec<Scenario>,
    /// How many cases the filters and tags left out.
    pub skipped: usize,
    pub warnings: Vec<Diagnostic>,
}

pub fn compile(inputs: &[Input], options: &Options) -> Result<Suite, Vec<Diagnostic>> {
    todo!()
}
