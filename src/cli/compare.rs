//! `benchrun compare`: saved runs side by side. It passes no verdict; `baseline.` does that.

use std::path::PathBuf;

use itertools::Itertools;

use super::output::Format;
use super::{Console, Error, Exit, saved};
use crate::report;
use crate::store::{SavedCase, SavedRun};
use crate::verdict::{self, Comparison};

#[derive(clap::Args)]
pub struct Args {
    /// Saved runs; each is compared with the first
    #[arg(value_name = "RUN", required = true, num_args = 2..)]
    runs: Vec<PathBuf>,
    /// What to print on standard output
    #[arg(long, default_value = "human")]
    format: Format,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let runs: Vec<SavedRun> = args.runs.iter().map(|location| saved::open(location)).try_collect()?;
    let names: Vec<String> = args.runs.iter().map(|location| location.display().to_string()).collect();
    for (run, name) in runs.iter().zip(&names) {
        if run.header.shard.is_some() {
            return Err(Error::bad_input(format!(
                "`{name}` is one shard of a plan; `benchrun merge` the shards first"
            )));
        }
        if !run.cases.iter().any(|case| runs[0].case(&case.plan.name).is_some()) {
            return Err(Error::bad_input(match run.cases.is_empty() {
                true => format!("`{name}` was cut short before any scenario ended"),
                false => format!("`{name}` has no scenario in common with `{}`", names[0]),
            }));
        }
    }
    let of_scenario = |name: &String| {
        let cases: Vec<_> = runs.iter().map(|run| run.case(name).map(SavedCase::case)).collect();
        verdict::compare(name, &names, &cases).map_err(|error| Error::bad_input(error.to_string()))
    };
    let all = runs.iter().flat_map(|run| &run.cases).map(|case| &case.plan.name).unique();
    let comparison = Comparison { scenarios: all.map(of_scenario).try_collect()?, runs: names };
    match args.format {
        Format::Human => console.print(&report::compare::render(&comparison))?,
        Format::Json => {
            console.print_data(&(serde_json::to_string_pretty(&comparison).expect("it is plain data") + "\n"))?
        }
    }
    let is_sound = comparison.scenarios.iter().all(|scenario| scenario.problems.is_empty());
    Ok(if is_sound { Exit::Passed } else { Exit::Inconclusive })
}
