//! The command line: parses it, wires the layers together, and owns the terminal and the exit code.

mod baseline;
mod commands;
mod console;
mod exit;
mod generated;
mod history;
mod live;
mod output;
mod preflight;
mod prometheus;
mod remote;
mod results;
mod runner;
mod saved;
mod select;
mod signals;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use commands::{bench, check, compare, fmt, import, init, judge, kube, merge, plan, report, run, sim};
use console::{ColorWhen, Console};
use exit::{Error, Exit};

const EXIT_CODES: &str = "\
Exit codes: 0 passed, 1 failed, 2 bad input, 3 could not run, 4 inconclusive, 130 or 143 interrupted.
To begin: benchrun init && benchrun scenarios";

/// cargo test for the performance of LLM inference servers
#[derive(Parser)]
#[command(name = "benchrun", version, after_help = EXIT_CODES)]
#[command(override_usage = "benchrun [run] [OPTIONS] <PATH>...\n       benchrun <COMMAND>")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorWhen,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios and give a verdict (the default)
    Run(Box<run::Args>),
    /// Compile scenarios and send nothing
    Check(check::Args),
    /// Show what would be sent and when
    Plan(plan::Args),
    /// Lay out scenario files in the standard way
    Fmt(fmt::Args),
    /// Write a starter library of scenarios
    Init(init::Args),
    /// Serve the simulated LLM server
    Sim(sim::Args),
    /// Run a one-line benchmark with the flags of `vllm bench`
    Bench(Box<bench::Args>),
    /// Print a staged-job JSON as a scenario
    Import(import::Args),
    /// Print a saved run in another format
    Report(report::Args),
    /// Check assertions against a saved run, sending nothing
    Judge(judge::Args),
    /// Show runs side by side, with each change marked better, worse or within noise
    Compare(compare::Args),
    /// Keep a history of runs, whose reference `baseline.` can refer to
    History(commands::history::Args),
    /// Combine the shards of a run and judge them as one
    Merge(merge::Args),
    /// Run benchmarks on Kubernetes
    Kube(Box<kube::Args>),
    /// Print a completion script for a shell
    Completions { shell: Shell },
    /// Write a man page for each command into a folder
    ManPages { dir: PathBuf },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse_from(with_default_command(std::env::args_os().collect()));
    let console = Console::new(cli.color);
    let outcome = match cli.command {
        Command::Run(args) => run::run(*args, &console),
        Command::Check(args) => check::run(args, &console),
        Command::Plan(args) => plan::run(args, &console),
        Command::Fmt(args) => fmt::run(args, &console),
        Command::Init(args) => init::run(args, &console),
        Command::Sim(args) => sim::run(args, &console),
        Command::Bench(args) => bench::run(*args, &console),
        Command::Import(args) => import::run(args, &console),
        Command::Report(args) => report::run(args, &console),
        Command::Judge(args) => judge::run(args, &console),
        Command::Compare(args) => compare::run(args, &console),
        Command::History(args) => commands::history::run(args, &console),
        Command::Merge(args) => merge::run(args, &console),
        Command::Kube(args) => kube::run(*args, &console),
        Command::Completions { shell } => completions(shell, &console),
        Command::ManPages { dir } => man_pages(&dir),
    };
    let exit = outcome.unwrap_or_else(|error| console.report_error(Err(error)));
    saved::discard_copies();
    ExitCode::from(exit as u8)
}

/// Puts `run` before anything that is not a command. A near miss of one is left for clap to correct.
fn with_default_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let position = match arguments.get(1).and_then(|first| first.to_str()) {
        Some("--color") => 3,
        Some(first) if first.starts_with("--color=") => 2,
        _ => 1,
    };
    let Some(word) = arguments.get(position).map(|word| word.to_string_lossy()) else { return arguments };
    let most_edits = usize::from(word.chars().all(char::is_alphabetic) && !Path::new(&*word).exists());
    let is_command =
        Cli::command().get_subcommands().any(|known| strsim::osa_distance(known.get_name(), &word) <= most_edits);
    if !is_command && !["help", "-h", "--help", "-V", "--version"].contains(&&*word) {
        arguments.insert(position, "run".into());
    }
    arguments
}

fn completions(shell: Shell, console: &Console) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "benchrun", &mut script);
    console.print_data(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Passed)
}

fn man_pages(dir: &Path) -> Result<Exit, Error> {
    let written = std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Cli::command(), dir));
    written.map_err(|error| Error::broken(format!("cannot write to `{}`: {error}", dir.display())))?;
    Ok(Exit::Passed)
}
