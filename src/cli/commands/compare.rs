//! `benchrun compare`: saved runs side by side. It passes no verdict; `baseline.` does that.

use std::path::PathBuf;

use itertools::Itertools;

use crate::cli::results::Results;
use crate::cli::{Console, Error, Exit};
use crate::plan::UNNAMED_TARGET;
use crate::report::{self, Compared, Side};
use crate::store::{SavedCase, SavedRun};
use crate::summary;
use crate::summary::Comparison;
use crate::verdict::{self, Baseline};

#[derive(clap::Args)]
pub struct Args {
    /// Saved runs or other tools' result files; each is compared with the first
    #[arg(value_name = "RUN", required = true, num_args = 2..)]
    runs: Vec<PathBuf>,
    /// What to print on standard output
    #[arg(long, default_value = "human")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Human,
    Json,
    Markdown,
    Html,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let all: Vec<Results> = args.runs.iter().map(|location| Results::open(location)).try_collect()?;
    let locations: Vec<String> = args.runs.iter().map(|location| location.display().to_string()).collect();
    let named = all.iter().zip(&locations);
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
    let names = names(&all, &locations);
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
    let comparison = Comparison { scenarios: scenarios.iter().map(of_scenario).try_collect()?, runs: locations, names };
    match args.format {
        Format::Human => console.print(&report::comparison_text(&comparison))?,
        Format::Markdown | Format::Html => {
            let sides: Vec<_> = all.iter().zip(&comparison.names).map(side).try_collect()?;
            let render =
                if let Format::Html = args.format { report::comparison_html } else { report::comparison_markdown };
            console.print_data(&render(Compared { comparison: &comparison, sides: &sides }))?
        }
        Format::Json => {
            console.print_data(&(serde_json::to_string_pretty(&comparison).expect("it is plain data") + "\n"))?
        }
    }
    let is_sound = comparison.scenarios.iter().all(|scenario| scenario.problems.is_empty());
    Ok(if is_sound { Exit::Passed } else { Exit::Inconclusive })
}

/// A run's `name` label, else its target, else its folder: the first that tells it from the others.
fn names(all: &[Results], locations: &[String]) -> Vec<String> {
    let candidates = |(results, location): (&Results, &String)| {
        let Results::Run(run) = results else { return vec![location.clone()] };
        let targets = run.cases.iter().flat_map(|case| &case.plan.targets).map(|target| &target.name);
        let target = targets.unique().exactly_one().ok().filter(|name| *name != UNNAMED_TARGET);
        let label = run.header.labels.get("name").filter(|name| !name.trim().is_empty());
        label.into_iter().chain(target).chain([location]).cloned().collect()
    };
    let candidates = all.iter().zip(locations).map(candidates).collect_vec();
    let name = |(own, location): (&Vec<String>, &String)| {
        let is_unique = |name: &&String| candidates.iter().filter(|other| other.contains(name)).count() == 1;
        own.iter().find(is_unique).unwrap_or(location).clone()
    };
    candidates.iter().zip(locations).map(name).collect()
}

/// The figures are worked out again, since a run of an earlier release lacks some, and a killed run has none.
fn side((results, name): (&Results, &String)) -> Result<Side, Error> {
    let run = match results {
        Results::Run(run) => run,
        Results::Foreign(file) => {
            let (started_at, external) = (file.started_at, Some(file.metrics()));
            return Ok(Side { name: name.clone(), started_at, external, ..Side::default() });
        }
    };
    let judged = |saved: &SavedCase| {
        let baseline = Baseline::Missing { reason: "runs are compared with the first", allowed: true };
        summary::judge(saved.case(), baseline).map(|result| (result, saved.plan.clone()))
    };
    Ok(Side {
        name: name.clone(),
        started_at: Some(run.header.started_at),
        labels: run.header.labels.clone(),
        scenarios: run.cases.iter().map(judged).try_collect().map_err(|error| Error::bad_input(error.to_string()))?,
        external: None,
    })
}
