//! Syntax trees and `benchrun.toml` to plans, with every independent problem reported at once.

mod assertion;
mod case;
mod dataset;
mod expression;
mod files;
mod interleave;
mod keys;
mod matrix;
mod options;
mod problems;
mod schema;
mod scope;
mod stage;
mod statements;
mod suite;
mod targets;
mod tenants;
#[cfg(test)]
mod tests;
mod until;

use std::{panic, thread};

pub use files::discover::discover;
pub use options::{Input, Options};
#[cfg(feature = "kube")]
pub use schema::lookup::names_file;
pub use suite::Suite;
pub use targets::resolved::placeholder_url;

use crate::syntax::Diagnostic;

/// Room for the deepest nesting that the limits allow, whichever thread calls and however it was built.
const STACK_BYTES: usize = 64 << 20;

pub fn compile(inputs: &[Input], options: &Options) -> Result<Suite, Vec<Diagnostic>> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        match builder.spawn_scoped(scope, || suite::compile_suite(inputs, options)) {
            Ok(compiler) => compiler.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Err(error) => Err(vec![Diagnostic::error(format!("cannot start the compiler's thread: {error}"))]),
        }
    })
}
