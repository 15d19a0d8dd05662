//! What runs in a benchmark's pods: a shard that starts together with the others, and the merge of them all.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::backend;
use crate::cli::baseline::BaselineArgs;
use crate::cli::commands::merge;
use crate::cli::commands::merge::MergeOptions;
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::output::OutputArgs;
use crate::cli::remote::UploadArgs;
use crate::cli::runner::{RunOptions, Runner};
use crate::cli::select::name_and_value;
use crate::cli::signals::Signals;
use crate::compile;
use crate::compile::{Input, Options};
use crate::engine::{self, Shard};
use crate::kube::{Outcome, RunFolder, SCENARIO_FILE, SCENARIO_VARIABLE, termination_message};
use crate::store::Location;
use crate::verdict::Verdict;

/// Without a controller, how long the merge waits for the last shard after the first: a request's default `timeout`.
const LAST_SHARD_WAIT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
struct RunArgs {
    #[arg(long)]
    results: String,
    #[arg(long)]
    workers: u32,
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    run: RunArgs,
    #[arg(long, env = "JOB_COMPLETION_INDEX")]
    index: u16,
    #[arg(long, env = SCENARIO_VARIABLE, hide_env_values = true)]
    source: String,
    #[arg(long)]
    url: Option<String>,
    #[arg(long)]
    backend: Option<String>,
    #[arg(long)]
    model: Option<String>,
    #[arg(long, value_parser = name_and_value)]
    set: Vec<(String, String)>,
}

#[derive(clap::Args)]
pub struct MergeArgs {
    #[command(flatten)]
    run: RunArgs,
    /// Write the outcome here, for the controller
    #[arg(long)]
    outcome: PathBuf,
    /// Wait for the workers
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    baseline: BaselineArgs,
}

impl RunArgs {
    fn folder(&self) -> Result<RunFolder, Error> {
        Location::parse(&self.results).and_then(RunFolder::open).map_err(broken)
    }
}

pub fn work(args: WorkerArgs, console: &Console) -> Result<Exit, Error> {
    engine::claim_open_files();
    // The first process of a container ignores SIGTERM unless it listens, and would go on to send its load.
    let signals = Signals::listen(console)?;
    let folder = args.run.folder()?;
    let shard: Shard =
        format!("{}/{}", u32::from(args.index) + 1, args.run.workers).parse().map_err(Error::bad_input)?;
    let options = RunOptions {
        shard: Some(shard),
        sync: Some(folder.sync_url()),
        upload: UploadArgs { upload: Some(folder.shard_url(shard.number)) },
        ..RunOptions::default()
    };
    match prepare(args, options.clone(), console).and_then(|runner| runner.run_with(signals, console)) {
        Ok(finished) => Ok(finished.conclude(&options, console)),
        Err(error) => {
            // A worker is never restarted, so the others must not wait for it.
            console
                .report_error(folder.rendezvous.cancel(&Outcome::refused(&error.diagnostics).message).map_err(broken));
            Err(error)
        }
    }
}

fn prepare(args: WorkerArgs, options: RunOptions, console: &Console) -> Result<Runner, Error> {
    let WorkerArgs { source, url, backend, model, set, .. } = args;
    let compiling = Options { backends: backend::catalog(), params: set, url, backend, model, ..Options::default() };
    let suite = compile::compile(&[Input::Text { name: SCENARIO_FILE.into(), text: source }], &compiling)?;
    console.diagnose(&suite.warnings);
    Runner::prepare(suite, options, console)
}

pub fn merge(args: MergeArgs, console: &Console) -> Result<Exit, Error> {
    let (outcome, exit) = match merge_shards(&args, console) {
        Ok(outcome) => (outcome.clone(), Ok(outcome.verdict.unwrap_or(Verdict::Error).into())),
        Err(error) => (Outcome::refused(&error.diagnostics), Err(error)),
    };
    let unwritten = |error| Error::broken(format!("cannot write `{}`: {error}", args.outcome.display()));
    fs::write(&args.outcome, termination_message::encode(&outcome)).map_err(unwritten).and(exit)
}

fn merge_shards(args: &MergeArgs, console: &Console) -> Result<Outcome, Error> {
    let folder = args.run.folder()?;
    if args.wait {
        console.note(&format!("waiting for the results of {} workers", args.run.workers));
        folder.wait_for_shards(args.run.workers, LAST_SHARD_WAIT).map_err(broken)?;
    }
    if folder.rendezvous.all_ready_at().map_err(broken)?.is_none() {
        return Err(Error::broken("no load was sent: the workers ended before all of them were ready"));
    }
    let shards: Vec<_> = (1..=args.run.workers).map(|number| folder.shard_url(number).into()).collect();
    let options = MergeOptions {
        baseline: args.baseline.clone(),
        // The folder is this run's alone, and a merge that was evicted may have begun to fill it.
        output: OutputArgs { overwrite: true, ..OutputArgs::default() },
        upload: UploadArgs { upload: Some(folder.results_url()) },
    };
    let (result, uploaded) = merge::merge(&shards, &options, console)?;
    options.output.show_run(&result, console)?;
    let Err(error) = uploaded else { return Ok(Outcome::of(&result, Some(folder.results_url()))) };
    console.diagnose(&error.diagnostics);
    let (verdict, message) = (Some(result.verdict.max(Verdict::Error)), Outcome::refused(&error.diagnostics).message);
    Ok(Outcome { verdict, message, ..Outcome::of(&result, None) })
}

fn broken(error: io::Error) -> Error {
    Error::broken(error.to_string())
}
