//! `benchrun run`, which is also what a bare path means.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use chrono::{DateTime, Utc};

use crate::cli::baseline::BaselineArgs;
use crate::cli::output::OutputArgs;
use crate::cli::remote::UploadArgs;
use crate::cli::runner::Runner;
use crate::cli::select::{Selection, name_and_value};
use crate::cli::{Console, Error, Exit, prometheus};
use crate::compile::Options;
use crate::engine::Shard;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Start the server with this shell command, wait for it, and stop it at the end
    #[arg(long, value_name = "COMMAND", help_heading = "Target")]
    launch: Option<String>,
    #[command(flatten)]
    options: RunOptions,
}

/// How to run scenarios, wherever they came from.
#[derive(clap::Args, Clone, Default)]
pub struct RunOptions {
    /// Stop after the first scenario that does not pass
    #[arg(long, help_heading = "Verdict")]
    pub fail_fast: bool,
    #[command(flatten)]
    pub baseline: BaselineArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub upload: UploadArgs,
    /// Save this label with the results
    #[arg(long, value_name = "KEY=VALUE", value_parser = name_and_value, help_heading = "Output")]
    pub label: Vec<(String, String)>,
    /// Serve benchrun's own live metrics at PORT (on loopback) or HOST:PORT
    #[arg(long, value_name = "ADDR", value_parser = prometheus::listen_address, help_heading = "Output")]
    pub prometheus: Option<SocketAddr>,
    /// Threads that send and read [default: one for each core]
    #[arg(long, value_name = "N", value_parser = thread_count, help_heading = "Load")]
    pub threads: Option<NonZeroUsize>,
    /// Send the very prompts of an earlier run, whose salt this was [default: a fresh one]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub salt: Option<u32>,
    /// Send only part I of N of the load, for `merge` to judge
    #[arg(long, value_name = "I/N", help_heading = "Load")]
    pub shard: Option<Shard>,
    /// Begin the load at this time: RFC 3339, or seconds since 1970
    #[arg(long, value_name = "TIME", value_parser = start_time, help_heading = "Load")]
    pub start_at: Option<DateTime<Utc>>,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let suite =
        args.selection.compile(&Options { launch: args.launch, gates: true, ..args.selection.options() }, console)?;
    let finished = Runner::prepare(suite, args.options.clone(), console)?.run(console)?;
    Ok(finished.conclude(&args.options, console))
}

fn thread_count(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse::<NonZeroUsize>().ok().filter(|count| count.get() <= 1024);
    count.ok_or_else(|| "expected a number from 1 to 1024".into())
}

fn start_time(text: &str) -> Result<DateTime<Utc>, String> {
    let time = match text.parse::<f64>() {
        Ok(seconds) if seconds.is_finite() => DateTime::from_timestamp_micros((seconds * 1e6) as i64),
        _ => DateTime::parse_from_rfc3339(text).ok().map(Into::into),
    };
    // Milliseconds given as seconds would otherwise wait for ever.
    let time = time.ok_or("expected a time such as 2026-01-31T12:00:00Z, or seconds since 1970")?;
    if (time - Utc::now()).num_days() >= 30 { Err(format!("{time} is over 30 days away")) } else { Ok(time) }
}
