//! `benchrun history add`, `accept` and `show`.

use std::path::{Path, PathBuf};

use chrono::Utc;
use itertools::Itertools;

use crate::cli::history::OpenHistory;
use crate::cli::results::Results;
use crate::cli::{Console, Error, Exit};
use crate::report::{self, printable};
use crate::store::SavedRun;
use crate::summary::{RunResult, ScenarioTrend, Trends};
use crate::syntax::{Diagnostic, without_credentials};
use crate::verdict::history::ScenarioHistory;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add saved runs, with the verdicts that they got
    Add {
        /// The history's folder or bucket URL
        #[arg(value_name = "DIR")]
        history: PathBuf,
        /// Each run's folder or URL
        #[arg(value_name = "RUN", required = true)]
        runs: Vec<PathBuf>,
    },
    /// Make each scenario's newest run the new normal, and the first of a new reference
    Accept(Scenarios),
    /// Show each figure over time, with the reference's band
    Show {
        #[command(flatten)]
        scenarios: Scenarios,
        /// What to write
        #[arg(long, default_value = "text")]
        format: Format,
        /// Write to this file, and not to standard output
        #[arg(long, value_name = "PATH")]
        out: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Scenarios {
    /// The history's folder or bucket URL
    #[arg(value_name = "DIR")]
    history: PathBuf,
    /// Keep only scenarios whose name contains TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Tables of the runs and the figures
    Text,
    /// One page with a chart of each figure, which works offline
    Html,
    /// Every value of every run
    Json,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    match args.command {
        Command::Add { history, runs } => add(&history, &runs, console),
        Command::Accept(scenarios) => accept(&scenarios, console),
        Command::Show { scenarios, format, out } => show(&scenarios, format, out.as_deref(), console),
    }?;
    Ok(Exit::Passed)
}

/// Nothing is added unless every run can be.
fn add(place: &Path, runs: &[PathBuf], console: &Console) -> Result<(), Error> {
    let mut open = OpenHistory::read(place)?;
    // A `SavedRun` keeps no file open, so any number can wait here.
    let mut runs: Vec<_> = runs.iter().map(|run| judged_run(run)).try_collect()?;
    runs.sort_by_key(|(_, result)| result.started_at);
    for (run, result) in &runs {
        console.print(&(open.add(result, &run.cases)?.join("\n") + "\n"))?;
    }
    Ok(())
}

fn judged_run(place: &Path) -> Result<(SavedRun, RunResult), Error> {
    let refuse =
        |reason: &str| Err(Error::bad_input(format!("`{}` {reason}", without_credentials(&place.to_string_lossy()))));
    match Results::open(place)? {
        Results::Foreign(_) => refuse("is another tool's file, and a history holds only benchrun's own runs"),
        Results::Run(run) if run.header.shard.is_some() => refuse("is one shard of a run; merge the shards first"),
        Results::Run(run) if run.is_unfinished => refuse("is partial: it was killed, or is still going"),
        Results::Run(run) if run.cases.is_empty() => refuse("is partial: it holds no scenario's requests"),
        Results::Run(run) => {
            let result = run.result().map_err(|error| Error::bad_input(error.to_string()))?;
            Ok((run, result))
        }
    }
}

/// Nothing is accepted unless every chosen scenario's newest run can be.
fn accept(scenarios: &Scenarios, console: &Console) -> Result<(), Error> {
    let open = OpenHistory::read(&scenarios.history)?;
    let chosen = scenarios.choose(&open)?;
    let newest = chosen.iter().filter_map(|(_, history)| history.entries().last()).collect_vec();
    let refusals = newest.iter().filter_map(|entry| {
        let refusal = format!("the newest run of `{}` {}", entry.plan.name, entry.defect.as_ref()?);
        Some(Diagnostic::error(refusal).help("run it again, or accept only the other scenarios with `--filter`"))
    });
    let refusals = refusals.collect_vec();
    if !refusals.is_empty() {
        return Err(refusals.into());
    }
    open.store.accept(&newest, Utc::now())?;
    console.print(&report::history::accepted(&newest))
}

fn show(scenarios: &Scenarios, format: Format, out: Option<&Path>, console: &Console) -> Result<(), Error> {
    let open = OpenHistory::read(&scenarios.history)?;
    let chosen = scenarios.choose(&open)?;
    open.store.check_whole(&open.history, chosen.iter().map(|(name, _)| *name))?;
    let trends = chosen.iter().filter_map(|(name, history)| ScenarioTrend::of(name, history));
    let trends = Trends { scenarios: trends.collect() };
    let contents = match format {
        Format::Text => report::history::text(&trends),
        Format::Html => report::history_html(&trends),
        Format::Json => serde_json::to_string_pretty(&trends).expect("it is plain data") + "\n",
    };
    match out {
        Some(path) => std::fs::write(path, anstream::adapter::strip_str(&contents).to_string())
            .map_err(|error| Error::broken(format!("cannot write `{}`: {error}", path.display()))),
        None if format == Format::Text => console.print(&contents),
        None => console.print_data(&contents),
    }
}

impl Scenarios {
    /// Those that have a run and that the filters keep. Choosing none is an error.
    fn choose<'a>(&self, open: &'a OpenHistory) -> Result<Vec<(&'a String, &'a ScenarioHistory)>, Error> {
        let place = open.store.place();
        let all = open.history.scenarios.iter().filter(|(_, it)| it.entries().next().is_some()).collect_vec();
        if all.is_empty() {
            let refusal = match open.exists {
                true => Diagnostic::error(format!("the history `{place}` has no run")),
                false => Diagnostic::error(format!("there is no history at `{place}`")),
            };
            return Err(vec![refusal.help("begin one with `--history`, or with `benchrun history add`")].into());
        }
        if let Some(text) = self.filter.iter().find(|text| !all.iter().any(|(name, _)| name.contains(*text))) {
            const MOST_NAMED: usize = 8;
            let names = all.iter().take(MOST_NAMED).map(|(name, _)| format!("`{}`", printable(name))).join(", ");
            let more = if all.len() > MOST_NAMED { " and more" } else { "" };
            let refusal = Diagnostic::error(format!("`--filter {text}` selects no scenario"));
            return Err(vec![refusal.help(format!("the history has {names}{more}"))].into());
        }
        let is_kept = |name: &str| self.filter.is_empty() || self.filter.iter().any(|text| name.contains(text));
        Ok(all.into_iter().filter(|(name, _)| is_kept(name)).collect())
    }
}
