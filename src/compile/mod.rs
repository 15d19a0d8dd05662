//! Syntax trees and `benchrun.toml` to plans, with every independent problem reported at once.

mod assertion;
mod body;
mod case;
mod dataset;
mod expression;
mod files;
mod keys;
mod matrix;
mod problems;
mod schema;
mod scope;
mod shape;
mod stage;
mod suite;
mod targets;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::{panic, thread};

pub use files::discover::discover;

use crate::plan::{BackendTraits, Scenario};
use crate::syntax::Diagnostic;

/// Room for the deepest nesting that the limits allow, whichever thread calls and however it was built.
const STACK_BYTES: usize = 64 << 20;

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

#[derive(Debug)]
pub struct Suite {
    /// The selected cases, in the order in which they run.
    pub scenarios: Vec<Scenario>,
    /// How many cases the filters and tags left out.
    pub skipped: usize,
    pub warnings: Vec<Diagnostic>,
}

pub fn compile(inputs: &[Input], options: &Options) -> Result<Suite, Vec<Diagnostic>> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        match builder.spawn_scoped(scope, || suite::compile_suite(inputs, options)) {
            Ok(compiler) => compiler.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Err(error) => Err(vec![Diagnostic::error(format!("cannot start the compiler's thread: {error}"))]),
        }
    })
}
