//! What runs in a benchmark's pods: a shard that starts together with the others, and the merge of them all.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::runtime::runtime;
use crate::backend;
use crate::cli::baseline::BaselineArgs;
use crate::cli::commands::merge;
use crate::cli::commands::merge::MergeOptions;
use crate::cli::commands::run::RunOptions;
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::output::OutputArgs;
use crate::cli::remote::UploadArgs;
use crate::cli::runner::Runner;
use crate::cli::select::name_and_value;
use crate::cli::signals::Signals;
use crate::compile;
use crate::compile::{Input, Options};
use crate::engine::{self, Shard};
use crate::kube::{Outcome, Rendezvous, SCENARIO_FILE, SCENARIO_VARIABLE, termination_message};
use crate::store::Location;
use crate::verdict::Verdict;

/// How long a merge with no controller waits for the last shard after the first: the default `timeout` of a last request.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
struct Run {
    #[arg(long)]
    results: String,
    #[arg(long)]
    workers: u32,
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    run: Run,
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
    run: Run,
    /// Write the outcome here, for the controller
    #[arg(long)]
    outcome: PathBuf,
    /// Wait for the workers
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    baseline: BaselineArgs,
}

impl Run {
    fn rendezvous(&self) -> Result<Rendezvous, Error> {
        Location::parse(&self.results).and_then(|location| Rendezvous::open(location, self.workers)).map_err(broken)
    }
}

pub fn work(args: WorkerArgs, console: &Console) -> Result<Exit, Error> {
    engine::claim_open_files();
    // The first process of a container ignores SIGTERM unless it listens, and would go on to send its load.
    let runtime = runtime()?;
    let signals = Signals::listen(runtime.handle()).map_err(broken)?;
    let rendezvous = args.run.rendezvous()?;
    let shard: Shard =
        format!("{}/{}", u32::from(args.index) + 1, args.run.workers).parse().map_err(Error::bad_input)?;
    let upload = UploadArgs { upload: Some(rendezvous.shard(shard.number)) };
    let options = RunOptions { shard: Some(shard), upload, ..RunOptions::default() };

    let unused = rendezvous.check_unused(shard.number).map_err(broken);
    let ready = unused.and_then(|()| prepare(args, options.clone(), console)).and_then(|runner| {
        console.note(&format!("worker {shard} is ready, and waits for the others"));
        let start = rendezvous.join(shard.number, || signals.received().is_some()).map_err(broken)?;
        console.note(&format!("starting at {start}"));
        Ok(runner.starting_at(start))
    });
    match ready {
        Ok(runner) => Ok(runner.run(console)?.conclude(&options, console)),
        Err(error) => {
            console.settle(rendezvous.call_off(&Outcome::refused(&error.diagnostics).message).map_err(broken));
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
    let rendezvous = args.run.rendezvous()?;
    if args.wait {
        console.note(&format!("waiting for the results of {} workers", args.run.workers));
        rendezvous.await_shards(PATIENCE).map_err(broken)?;
    }
    if rendezvous.start().map_err(broken)?.is_none() {
        return Err(Error::broken("no load was sent: the workers ended before all of them were ready"));
    }
    let shards: Vec<_> = (1..=args.run.workers).map(|number| rendezvous.shard(number).into()).collect();
    let options = MergeOptions {
        baseline: args.baseline.clone(),
        // The folder is this run's alone, and a merge that was evicted may have begun to fill it.
        output: OutputArgs { overwrite: true, ..OutputArgs::default() },
        upload: UploadArgs { upload: Some(rendezvous.results()) },
    };
    let (result, uploaded) = merge::merge(&shards, &options, console)?;
    options.output.show_run(&result, console)?;
    let Err(error) = uploaded else { return Ok(Outcome::of(&result, Some(rendezvous.results()))) };
    console.diagnose(&error.diagnostics);
    let (verdict, message) = (Some(result.verdict.max(Verdict::Error)), Outcome::refused(&error.diagnostics).message);
    Ok(Outcome { verdict, message, ..Outcome::of(&result, None) })
}

fn broken(error: io::Error) -> Error {
    Error::broken(error.to_string())
}
