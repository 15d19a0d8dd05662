//! The command line: parses it, wires the layers together, and owns the terminal and the exit code.

mod baseline;
mod console;
mod exit;
mod output;
mod saved;
mod select;

mod check;
mod compare;
mod fmt;
mod judge;
mod plan;
mod report;
mod sim;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use console::{ColorWhen, Console};
use exit::{Error, Exit};

/// cargo test for the performance of LLM inference servers
#[derive(Parser)]
#[command(name = "benchrun", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorWhen,
}

#[derive(Subcommand)]
enum Command {
    /// Compile scenarios and send nothing
    Check(check::Args),
    /// Show what would be sent and when
    Plan(plan::Args),
    /// Lay out scenario files in the standard way
    Fmt(fmt::Args),
    /// Serve the simulated LLM server
    Sim(sim::Args),
    /// Print a saved run in another format
    Report(report::Args),
    /// Check assertions against a saved run, sending nothing
    Judge(judge::Args),
    /// Show runs side by side, with each change marked better, worse or within noise
    Compare(compare::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console::new(cli.color);
    let outcome = match cli.command {
        Command::Check(args) => check::run(args, &console),
        Command::Plan(args) => plan::run(args, &console),
        Command::Fmt(args) => fmt::run(args, &console),
        Command::Sim(args) => sim::run(args, &console),
        Command::Report(args) => report::run(args, &console),
        Command::Judge(args) => judge::run(args, &console),
        Command::Compare(args) => compare::run(args, &console),
    };
    let exit = outcome.unwrap_or_else(|error| {
        console.diagnose(&error.diagnostics);
        error.exit
    });
    ExitCode::from(exit as u8)
}
