//! `benchrun check`: finds all that is wrong with scenarios and their datasets, and uses no network.

use crate::cli::select::Selection;
use crate::cli::{Console, Error, Exit, preflight, remote};
use crate::compile::Options;
use crate::report::figure::counted;
use crate::workload::Loader;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let mut suite = args.selection.compile(&Options { needs_no_target: true, ..args.selection.options() }, console)?;
    preflight::check_can_pass(&suite.scenarios)?;
    let checked = counted(suite.scenarios.len() as u64, "scenario");
    suite.scenarios.retain(|plan| !remote::names_remote_dataset(plan));
    preflight::load(&suite.scenarios, Loader::offline(), console)?;
    let skipped =
        if suite.skipped > 0 { format!("; filters and tags left out {}", suite.skipped) } else { String::new() };
    console.print(&format!("ok: {checked}{skipped}\n"))?;
    Ok(Exit::Passed)
}
