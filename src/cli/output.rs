//! How a judged run reaches the user: the terminal, and the files of its folder.

use std::io;
use std::path::PathBuf;

use super::{Console, Error, Exit};
use crate::engine::Shard;
use crate::plan::Scenario;
use crate::report::{self, figure::counted};
use crate::store::{self, CreateError, Header, RunWriter};
use crate::summary;
use crate::summary::{RunResult, ScenarioResult};
use crate::syntax::Diagnostic;
use crate::verdict::Verdict;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Human,
    Json,
}

#[derive(clap::Args, Clone, Default)]
pub struct OutputArgs {
    /// Write the results to this folder
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    pub out: Option<PathBuf>,
    /// Replace a run that is already at --out or --upload
    #[arg(long, help_heading = "Output")]
    pub overwrite: bool,
    /// What to print on standard output
    #[arg(long, default_value = "human", help_heading = "Output")]
    pub format: Format,
    /// Print only what did not pass, and the closing line
    #[arg(long, short, help_heading = "Output")]
    pub quiet: bool,
}

impl OutputArgs {
    /// Without `--out`, this makes a new folder under `benchrun-results/`.
    pub fn create_folder(&self, header: &Header) -> Result<RunWriter, Error> {
        RunWriter::create(self.out.as_deref(), self.overwrite, header).map_err(|error| {
            let refusal = |help| Error::from(vec![Diagnostic::error(error.to_string()).help(help)]);
            match error {
                CreateError::Exists(_) => refusal("choose another `--out`, or add `--overwrite`"),
                CreateError::Locked(_) => refusal("choose another `--out`, or wait for that run to end"),
                CreateError::Unwritable(error) => cannot_write(error),
            }
        })
    }

    pub fn show_scenario(&self, result: &ScenarioResult, console: &Console) -> Result<(), Error> {
        if self.format == Format::Json || (self.quiet && result.verdict == Verdict::Pass) {
            return Ok(());
        }
        console.print(&report::scenario_text(result))
    }

    /// Prints the end of the output and gives the exit code.
    pub fn show_run(&self, result: &RunResult, console: &Console) -> Result<Exit, Error> {
        match self.format {
            Format::Json => console.print_data(&results_json(result))?,
            Format::Human => {
                if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
                    console.print_data(&report::github_annotations(result))?;
                }
                console.print(&report::closing_text(result))?;
            }
        }
        Ok(result.verdict.into())
    }

    pub fn show_shard(&self, shard: Shard, result: &RunResult, console: &Console) -> Result<(), Error> {
        let stages = result.scenarios.iter().flat_map(|scenario| &scenario.stages);
        let requests = counted(stages.map(|stage| stage.metrics.requests).sum(), "request");
        match self.format {
            Format::Json => console.print_data(&results_json(result)),
            Format::Human => console.print(&format!("shard {shard}: {requests}; `benchrun merge` gives the verdict\n")),
        }
    }
}

/// Cases of `header` that are not among `scenarios` never ran, so the run cannot pass.
pub fn run_result(header: &Header, scenarios: Vec<ScenarioResult>) -> RunResult {
    let ran: std::collections::HashSet<_> = scenarios.iter().map(|scenario| &scenario.name).collect();
    let not_run: Vec<_> = header.selected.iter().filter(|name| !ran.contains(name)).cloned().collect();
    let whole = not_run.is_empty() && !scenarios.is_empty() && header.shard.is_none();
    RunResult {
        format: summary::FORMAT,
        verdict: RunResult::verdict_of(&scenarios, whole),
        partial: !whole || scenarios.iter().any(|scenario| scenario.partial),
        version: env!("CARGO_PKG_VERSION").into(),
        started_at: header.started_at,
        labels: header.labels.clone(),
        skipped: header.skipped,
        not_run,
        scenarios,
    }
}

/// Writes `results.json` and the reports.
pub fn save(writer: &RunWriter, result: &RunResult, plans: &[Scenario]) -> Result<(), Error> {
    writer.write_file(store::RESULTS, &results_json(result)).map_err(cannot_write)?;
    let reports = report::files(report::Run { result, plans });
    reports.iter().try_for_each(|(name, contents)| writer.write_file(name, contents)).map_err(cannot_write)
}

pub fn cannot_write(error: io::Error) -> Error {
    Error::broken(format!("cannot write the results: {error}"))
}

fn results_json(result: &RunResult) -> String {
    serde_json::to_string_pretty(result).expect("a result is plain data") + "\n"
}
