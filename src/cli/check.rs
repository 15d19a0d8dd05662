//! `benchrun check`: compiles scenarios and uses no network.

use super::select::Selection;
use super::{Console, Error, Exit};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let suite = args.selection.compile(&args.selection.options(), console)?;
    let count = suite.scenarios.len();
    console.print(&format!("ok: {count} scenario{}\n", if count == 1 { "" } else { "s" }))?;
    Ok(Exit::Passed)
}
