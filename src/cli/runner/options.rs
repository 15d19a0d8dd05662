//! The flags that `run` and `bench` share.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use chrono::{DateTime, Utc};

use crate::cli::baseline::BaselineArgs;
use crate::cli::output::OutputArgs;
use crate::cli::prometheus;
use crate::cli::remote::UploadArgs;
use crate::cli::select::name_and_value;
use crate::engine::Shard;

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
    /// Send the same prompts as the earlier run that had this salt [default: a fresh one]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub salt: Option<u32>,
    /// Send only part I of N of the load, for `merge` to judge
    #[arg(long, value_name = "I/N", help_heading = "Load")]
    pub shard: Option<Shard>,
    /// Begin the load at this time: RFC 3339, or seconds since 1970
    #[arg(long, value_name = "TIME", value_parser = start_time, help_heading = "Load")]
    pub start_at: Option<DateTime<Utc>>,
    /// Keep the shards in step through this s3://, gs://, az:// or file:// URL, which must be new for each run
    // Not parsed by clap, whose error would print any credentials in the URL.
    #[arg(long, value_name = "URL", requires = "shard", help_heading = "Load")]
    pub sync: Option<String>,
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
    let time = time.ok_or("expected a time such as 2026-01-31T12:00:00Z, or seconds since 1970")?;
    // Milliseconds that were given as seconds would otherwise mean an endless wait.
    if (time - Utc::now()).num_days() >= 30 { Err(format!("{time} is over 30 days away")) } else { Ok(time) }
}
