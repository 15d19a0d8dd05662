//! `benchrun compare`: saved runs side by side. It passes no verdict; `baseline.` does that.

use std::path::PathBuf;

use itertools::Itertools;

use crate::cli::output::Format;
use crate::cli::results::Results;
use crate::cli::{Console, Error, Exit};
use crate::report;
use crate::store::SavedRun;
use crate::summary;
use crate::summary::Comparison;
use crate::verdict;

#[derive(clap::Args)]
pub struct Args {
    /// Saved runs or other tools' result files; each is compared with the first
    #[arg(value_name = "RUN", required = true, num_args = 2..)]
    runs: Vec<PathBuf>,
    /// What to print on standard output
    #[arg(long, default_value = "human")]
    format: Format,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let all: Vec<Results> = args.runs.iter().map(|location| Results::open(location)).try_collect()?;
    let names: Vec<String> = args.runs.iter().map(|location| location.display().to_string()).collect();
    let named = all.iter().zip(&names);
    let runs: Vec<(&SavedRun, &String)> =
        named.filter_map(|(it, name)| if let Results::Run(run) = it { Some((run, name)) } else { None }).collect();
    for (run, name) in &runs {
        if runs.len() < all.len() && run.cases.len() > 1 {
            return Err(Error::bad_input(format!(
                "`{name}` has several scenarios, and another tool's file is of just one"
            )));
        }
        if run.header.shard.is_some() {
            return Err(Error::bad_input(format!(
                "`{name}` is one shard of a plan; `benchrun merge` the shards first"
            )));
        }
        if !run.cases.iter().any(|case| runs[0].0.case(&case.plan.name).is_some()) {
            return Err(Error::bad_input(match run.cases.is_empty() {
                true => format!("`{name}` was cut short before any scenario ended"),
                false => format!("`{name}` has no scenario in common with `{}`", runs[0].1),
            }));
        }
    }
    let of_scenario = |name: &String| {
        let sides = all.iter().map(|results| match results {
            Results::Run(run) => run.case(name).map(|saved| verdict::Results::Run(saved.case())),
            Results::Foreign(external) => Some(verdict::Results::External(external)),
        });
        let cases: Vec<_> = sides.collect();
        summary::compare(name, &names, &cases).map_err(|error| Error::bad_input(error.to_string()))
    };
    let mut scenarios =
        runs.iter().flat_map(|(run, _)| &run.cases).map(|case| case.plan.name.clone()).unique().collect_vec();
    scenarios.extend(runs.is_empty().then(|| "result files".into()));
    let comparison = Comparison { scenarios: scenarios.iter().map(of_scenario).try_collect()?, runs: names };
    match args.format {
        Format::Human => console.print(&report::compare::render(&comparison))?,
        Format::Json => {
            console.print_data(&(serde_json::to_string_pretty(&comparison).expect("it is plain data") + "\n"))?
        }
    }
    let is_sound = comparison.scenarios.iter().all(|scenario| scenario.problems.is_empty());
    Ok(if is_sound { Exit::Passed } else { Exit::Inconclusive })
}
