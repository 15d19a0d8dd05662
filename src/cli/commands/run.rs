//! `benchrun run`, which is also what a bare path means.

pub use crate::cli::runner::RunOptions;

use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::runner::Runner;
use crate::cli::select::Selection;
use crate::compile::Options;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Start the server with this shell command, wait for it, and stop it at the end
    #[arg(long, value_name = "COMMAND", help_heading = "Target")]
    launch: Option<String>,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let suite =
        args.selection.compile(&Options { launch: args.launch, gates: true, ..args.selection.options() }, console)?;
    let finished = Runner::prepare(suite, args.options.clone(), console)?.run(console)?;
    Ok(finished.conclude(&args.options, console))
}
