//! `benchrun report`

use std::io;
use std::path::PathBuf;

use itertools::Itertools;

use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::{output, saved};
use crate::report::external::{Selection, latency_profile, vllm};
use crate::report::{self, Run, printable};
use crate::store::{SavedCase, SavedRun};
use crate::summary::{self, RunResult, ScenarioResult};
use crate::verdict::Baseline;

/// An error lists no more of a run's scenarios than this.
const MOST_NAMED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or its results.json
    run: PathBuf,
    /// What to write
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write to this file, and not to standard output
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Only this scenario, or the cases of this matrix
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    /// The target, where the scenario has several
    #[arg(long, value_name = "NAME", help_heading = "For vllm and latency-profile")]
    target: Option<String>,
    /// Only this stage [default: all but warm-ups]
    #[arg(long, value_name = "NAME", help_heading = "For vllm and latency-profile")]
    stage: Option<String>,
    /// Only this model (latency-profile)
    #[arg(long, value_name = "NAME", help_heading = "For vllm and latency-profile")]
    model: Option<String>,
    /// Write that tool's printed summary in place of its JSON
    #[arg(long, help_heading = "For vllm and latency-profile")]
    text: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One page with charts, which works offline
    Html,
    /// A summary for a pull request
    Markdown,
    /// What the run printed
    Text,
    /// A row for each scenario, stage, probe and group
    Csv,
    /// JUnit XML
    Junit,
    /// The result file of `vllm bench serve`
    Vllm,
    /// The result file of Google's benchmark_serving.py
    LatencyProfile,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    args.check_flags()?;
    let saved = saved::open(&args.run)?;
    let mut result = if saved.is_unfinished { judge_unfinished(&saved) } else { saved.result() }.map_err(unreadable)?;
    if let Some(name) = &args.scenario {
        keep_only(&mut result, name)?;
    }
    let contents = match args.format {
        Format::Html => {
            let plans = saved.cases.iter().map(|case| case.plan.clone()).collect_vec();
            report::html(Run { result: &result, plans: &plans })
        }
        Format::Markdown => report::markdown(&result),
        Format::Text => report::text(&result),
        Format::Csv => report::csv(&result),
        Format::Junit => report::junit(&result),
        Format::Vllm | Format::LatencyProfile => external_format(&args, &saved, &result)?,
    };
    match &args.out {
        Some(path) => std::fs::write(path, anstream::adapter::strip_str(&contents).to_string())
            .map_err(|error| Error::broken(format!("cannot write `{}`: {error}", path.display())))?,
        None if args.format == Format::Text => console.print(&contents)?,
        None => console.print_data(&contents)?,
    }
    Ok(Exit::Passed)
}

impl Args {
    fn check_flags(&self) -> Result<(), Error> {
        if self.model.is_some() && self.format != Format::LatencyProfile {
            return Err(Error::bad_input("`--model` applies only to `--format latency-profile`"));
        }
        let flags = [("--target", self.target.is_some()), ("--stage", self.stage.is_some()), ("--text", self.text)];
        match flags.iter().find(|(_, given)| *given) {
            Some((flag, _)) if !matches!(self.format, Format::Vllm | Format::LatencyProfile) => Err(Error::bad_input(
                format!("`{flag}` applies only to `--format vllm` and `--format latency-profile`"),
            )),
            _ => Ok(()),
        }
    }
}

/// A run that was killed, or is still going, has no `results.json`. It cannot pass, since one of its scenarios is
/// interrupted or has not run.
fn judge_unfinished(run: &SavedRun) -> io::Result<RunResult> {
    let judge = |saved: &SavedCase| {
        let reason = "the run did not finish; `benchrun judge --baseline` can compare it";
        let baseline = Baseline::Missing { reason, allowed: true };
        match run.header.shard {
            Some(_) => summary::measure_shard(saved.case()),
            None => summary::judge(saved.case(), baseline),
        }
    };
    Ok(output::run_result(&run.header, run.cases.iter().map(judge).try_collect()?))
}

/// Keeps one scenario or matrix. The others count as skipped, so that the report is not taken for the whole run's.
fn keep_only(result: &mut RunResult, name: &str) -> Result<(), Error> {
    let matrix = format!("{name} [");
    let is_named = |scenario: &ScenarioResult| {
        scenario.name == name || (!scenario.case.is_empty() && scenario.name.starts_with(&matrix))
    };
    let Some(verdict) =
        result.scenarios.iter().filter(|scenario| is_named(scenario)).map(|scenario| scenario.verdict).max()
    else {
        return Err(Error::bad_input(format!(
            "the run has no scenario `{}`; it has {}",
            printable(name),
            names(result)
        )));
    };
    let before = result.scenarios.len() + std::mem::take(&mut result.not_run).len();
    result.scenarios.retain(is_named);
    result.skipped = result.skipped.saturating_add(before - result.scenarios.len());
    result.verdict = verdict;
    Ok(())
}

fn external_format(args: &Args, saved: &SavedRun, result: &RunResult) -> Result<String, Error> {
    let refused = |message: String| Error::bad_input(printable(&message));
    let [scenario] = &result.scenarios[..] else {
        return Err(refused(format!(
            "this format holds one scenario, and the run has {}; choose with `--scenario`",
            names(result)
        )));
    };
    let case = saved
        .case(&scenario.name)
        .ok_or_else(|| refused(format!("the run holds no requests of `{}`", scenario.name)))?;
    let mut selection = Selection::new(case.case(), args.target.as_deref(), args.stage.as_deref()).map_err(refused)?;
    selection.labels = result.labels.clone();
    selection.partial |= result.partial;
    if args.format == Format::Vllm {
        let options = vllm::Options::default();
        let summary = vllm::Summary::compute(&selection, &options).map_err(unreadable)?;
        return Ok(if args.text { summary.text() } else { summary.json() });
    }
    let (profile, model) = (latency_profile::Profile::compute(&selection).map_err(unreadable)?, args.model.as_deref());
    if args.text { profile.text(model) } else { profile.json(model) }.map_err(refused)
}

fn names(result: &RunResult) -> String {
    let named =
        result.scenarios.iter().take(MOST_NAMED).map(|scenario| format!("`{}`", printable(&scenario.name))).join(", ");
    match result.scenarios.len() {
        0 => "none".to_owned(),
        all if all > MOST_NAMED => format!("{named} and {} more", all - MOST_NAMED),
        _ => named,
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::bad_input(error.to_string())
}
