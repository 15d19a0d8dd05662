//! `benchrun sim`: serves the simulator until it is told to stop.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use clap::ArgAction;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::plan::Simulator;
use crate::sim::Server;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// A model to list; give it again for more. Requests may name any model
    #[arg(long = "model", value_name = "NAME", default_value = "sim")]
    models: Vec<String>,

    /// Requests that run at once; the rest queue
    #[arg(long, value_name = "N", default_value_t = Simulator::default().slots, help_heading = "Speed")]
    slots: u32,
    /// The queue's length past which requests are refused [default: no limit]
    #[arg(long, value_name = "N", help_heading = "Speed")]
    max_queue: Option<u32>,
    /// Prompt tokens a second; cached tokens are free
    #[arg(long, value_name = "N", default_value_t = Simulator::default().prefill_rate, help_heading = "Speed")]
    prefill_rate: f64,
    /// One decode step of a batch of one
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "5ms", help_heading = "Speed")]
    step_time: Duration,
    /// What each further request in the batch adds to a step
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "50us", help_heading = "Speed")]
    batch_cost: Duration,
    /// The size of the KV cache, which running requests and cached prefixes share
    #[arg(long, value_name = "N", default_value_t = Simulator::default().kv_tokens, help_heading = "Speed")]
    kv_tokens: u32,
    /// Whether prompts reuse cached prefixes
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, help_heading = "Speed")]
    #[arg(default_value = "true", default_missing_value = "true")]
    prefix_cache: bool,

    /// The share of requests that get status 500, as `1%` or `0.01`
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = "Faults")]
    fail_share: f64,
    /// The share that get status 429
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = "Faults")]
    reject_share: f64,
    /// The share that end halfway with an error under status 200
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = "Faults")]
    error_event_share: f64,
    /// The share whose connection is cut halfway
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = "Faults")]
    cut_share: f64,
    /// The share that stall halfway
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = "Faults")]
    stall_share: f64,
    /// Freeze the whole server, this long after its first request
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Faults")]
    freeze_at: Option<Duration>,
    /// How long the freeze lasts
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s", help_heading = "Faults")]
    #[arg(requires = "freeze_at")]
    freeze_for: Duration,
    /// Fixes which requests get a fault
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Faults")]
    fault_seed: u64,
}

impl Args {
    fn settings(&self) -> Simulator {
        Simulator {
            slots: self.slots,
            max_queue: self.max_queue,
            prefill_rate: self.prefill_rate,
            step_time: self.step_time,
            batch_cost: self.batch_cost,
            kv_tokens: self.kv_tokens,
            prefix_cache: self.prefix_cache,
            fail_share: self.fail_share,
            reject_share: self.reject_share,
            error_event_share: self.error_event_share,
            cut_share: self.cut_share,
            stall_share: self.stall_share,
            freeze_at: self.freeze_at,
            freeze_for: self.freeze_for,
            fault_seed: self.fault_seed,
        }
    }

    fn address(&self) -> Result<SocketAddr, Error> {
        let found = (self.host.trim_matches(['[', ']']), self.port).to_socket_addrs().ok();
        // `localhost` has two addresses. Every client tries the IPv4 one, so that one is used.
        found.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| {
            Error::bad_input(format!("`--host {}` is not an address or a known name, such as `127.0.0.1`", self.host))
        })
    }
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let (settings, address) = (args.settings(), args.address()?);
    settings.check().map_err(Error::bad_input)?;
    // Each queued request holds a connection. If the limit cannot be raised, the server only accepts more slowly.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let no_signals = |error: io::Error| Error::broken(format!("cannot wait for a signal: {error}"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_signals)?;
    runtime.block_on(async {
        // Whoever reads the URL may send a signal at once, so the handlers come first.
        let mut interrupt = signal(SignalKind::interrupt()).map_err(no_signals)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(no_signals)?;
        let server = Server::start(&settings, &args.models, address)
            .map_err(|error| Error::broken(format!("cannot listen on {address}: {error}")))?;
        console.print_data(&format!("http://{}\n", server.address()))?;
        console.note("serving a simulated model; Ctrl-C stops it");
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        Ok(Exit::Passed)
    })
}

/// Reads `5ms`, `1.5s` or `1m30s`.
fn duration(text: &str) -> Result<Duration, String> {
    const UNITS: [(&str, f64); 5] = [("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let term = |text: &str| {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let (name, scale) = UNITS.iter().find(|(name, _)| unit.starts_with(name))?;
        Some((Duration::try_from_secs_f64(number.parse::<f64>().ok()? * scale).ok()?, number.len() + name.len()))
    };
    let (mut total, mut rest) = (Duration::ZERO, if text == "0" { "0s" } else { text });
    loop {
        let (time, length) = term(rest).ok_or("expected a time with its unit, such as `50us`, `5ms` or `1m30s`")?;
        (total, rest) = (total.saturating_add(time), &rest[length..]);
        if rest.is_empty() {
            return Ok(total);
        }
    }
}

/// Reads `1%` or `0.01`.
fn share(text: &str) -> Result<f64, String> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.parse::<f64>().ok().map(|number| number / scale).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| "expected a share from `0%` to `100%`, or from `0` to `1`".into())
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    #[test]
    fn the_flags_and_the_keys_have_the_same_names_and_defaults() {
        let command = Args::augment_args(Command::new("sim"));
        for key in serde_json::to_value(Simulator::default()).unwrap().as_object().unwrap().keys() {
            assert!(command.get_arguments().any(|flag| flag.get_long() == Some(&key.replace('_', "-"))), "{key}");
        }
        let args = Args::from_arg_matches(&command.get_matches_from(["sim"])).unwrap();
        assert_eq!(args.settings(), Simulator::default());
    }

    #[test]
    fn reads_times_and_shares() {
        let micros = ["0", "50us", "5ms", "1.5s", "1h30m"].map(|text| duration(text).unwrap().as_micros());
        assert_eq!(micros, [0, 50, 5000, 1_500_000, 5_400_000_000]);
        for bad in ["", "5", "ms", "-1s", "5 ms", "5sec", "1s5", "infs", "5µs"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
        assert_eq!(["1%", "0.01", "100%"].map(|text| share(text).unwrap()), [0.01, 0.01, 1.0]);
        for bad in ["", "5", "101%", "-1%", "nan", "%"] {
            assert!(share(bad).is_err(), "{bad}");
        }
    }
}
