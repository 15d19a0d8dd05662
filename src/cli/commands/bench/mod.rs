//! `benchrun bench`: one-liners with the flags of `vllm bench`. They become scenario text, and run as any other.

mod batches;
mod prompts;
mod server;
mod serving;
mod summary;
mod traffic;
mod unsupported;

use std::path::PathBuf;

use clap::{Arg, Subcommand};

use super::run::RunOptions;
use crate::cli::generated;
use crate::cli::generated::Block;
use crate::cli::output::Format;
use crate::cli::runner::Runner;
use crate::cli::{Console, Error, Exit};
use crate::compile::Options;
use batches::BatchFlags;
use prompts::{Lengths, PromptFlags};
use server::{Secrets, ServerFlags};
use serving::SummaryFlags;
use traffic::TrafficFlags;
use unsupported::Unsupported;

/// The names of the scenarios, and of the file that they stand in.
const LATENCY: &str = "latency";
const THROUGHPUT: &str = "throughput";
const SERVE: &str = "serve";
const FILE: &str = "bench --emit";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Subcommand)]
enum Mode {
    /// Send requests at a rate, or from a number of users
    #[command(visible_alias = "serving", mut_args = with_underscores)]
    Serve {
        #[command(flatten)]
        prompts: PromptFlags,
        #[command(flatten)]
        serving: Serving,
        #[command(flatten)]
        common: Common,
    },
    /// Time fixed batches on an idle server, one after another
    #[command(mut_args = with_underscores)]
    Latency {
        #[command(flatten)]
        batches: BatchFlags,
        #[command(flatten)]
        offline: Offline,
        #[command(flatten)]
        common: Common,
    },
    /// Send every prompt at once
    #[command(mut_args = with_underscores)]
    Throughput {
        #[command(flatten)]
        prompts: PromptFlags,
        #[command(flatten)]
        offline: Offline,
        #[command(flatten)]
        common: Common,
    },
    /// Run latency, throughput and serve against one server
    #[command(mut_args = with_underscores)]
    All {
        #[command(flatten)]
        batches: BatchFlags,
        #[command(flatten)]
        prompts: PromptFlags,
        #[command(flatten)]
        serving: Serving,
        #[command(flatten)]
        offline: Offline,
        #[command(flatten)]
        common: Common,
    },
}

/// The flags of every mode. vLLM's `--metadata` is the runner's `--label`, since vLLM has a `--label` of its own.
#[derive(clap::Args)]
#[command(infer_long_args = true, args_override_self = true)]
#[command(mut_arg("label", |label| label.long("metadata").num_args(1..).help("Save these pairs with the results")))]
struct Common {
    #[command(flatten)]
    lengths: Lengths,
    /// Fixes arrivals, lengths and order
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Prompts")]
    seed: u64,
    #[command(flatten)]
    server: ServerFlags,
    /// Print the scenario that these flags stand for, and send nothing
    #[arg(long, help_heading = "Output")]
    emit: bool,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    unsupported: Unsupported,
}

#[derive(clap::Args)]
struct Serving {
    #[command(flatten)]
    traffic: TrafficFlags,
    #[command(flatten)]
    summary: SummaryFlags,
}

/// The flags of the modes that vLLM runs with no server.
#[derive(clap::Args, Default)]
struct Offline {
    /// Save the latency or throughput figures to this file, with vLLM's keys
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    output_json: Option<PathBuf>,
}

/// What was asked for, whichever mode it came by.
struct Bench {
    latency: Option<BatchFlags>,
    throughput: bool,
    serving: Option<Serving>,
    prompts: PromptFlags,
    offline: Offline,
    common: Common,
}

/// One scenario, but for its target.
struct Part {
    name: &'static str,
    dataset: Block,
    /// Whether vLLM has such prompts answered at full length without being told to.
    runs_to_length: bool,
    requests: Option<u64>,
    pause_s: Option<f64>,
    stages: Vec<Block>,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let bench = Bench::from(args.mode);
    let Common { server, options, .. } = &bench.common;
    bench.common.unsupported.check()?;
    server.check()?;
    let parts = bench.parts()?;
    console.diagnose(&bench.prompts.idle_flags(&bench.common.lengths));
    let launch = server.launch.clone();
    let suite =
        generated::compile(FILE, &bench.text(&parts, Secrets::Written), Options { launch, ..Options::default() })?;
    console.diagnose(&suite.warnings);
    if bench.common.emit {
        console.print_data(&bench.text(&parts, Secrets::Named))?;
        return Ok(Exit::Passed);
    }
    summary::make_folders(&bench)?;
    // In this format the runner shows no scenario, which leaves them to `summary`.
    let mut silent = options.clone();
    silent.output.format = Format::Json;
    let finished = Runner::prepare(suite, silent, console)?.run(console)?;
    let summarised = summary::show_and_save(&bench, &finished, console);
    Ok(finished.conclude(options, console).or(summarised))
}

impl From<Mode> for Bench {
    fn from(mode: Mode) -> Self {
        let (prompts, offline) = Default::default();
        match mode {
            Mode::Serve { prompts, serving, common } => {
                Self { latency: None, throughput: false, serving: Some(serving), prompts, offline, common }
            }
            Mode::Latency { batches, offline, common } => {
                Self { latency: Some(batches), throughput: false, serving: None, prompts, offline, common }
            }
            Mode::Throughput { prompts, offline, common } => {
                Self { latency: None, throughput: true, serving: None, prompts, offline, common }
            }
            Mode::All { batches, prompts, serving, offline, common } => {
                Self { latency: Some(batches), throughput: true, serving: Some(serving), prompts, offline, common }
            }
        }
    }
}

impl Bench {
    fn parts(&self) -> Result<Vec<Part>, Error> {
        let (prompts, lengths) = (&self.prompts, &self.common.lengths);
        let mut parts: Vec<_> = self.latency.iter().map(|batches| batches.part(lengths)).collect();
        if self.throughput {
            parts.push(batches::throughput_part(prompts.dataset(lengths)?, prompts.count()));
        }
        if let Some(serving) = &self.serving {
            parts.push(serving.traffic.part(prompts, prompts.dataset(lengths)?)?);
        }
        Ok(parts)
    }

    fn text(&self, parts: &[Part], secrets: Secrets) -> String {
        let Common { server, seed, .. } = &self.common;
        let scenario = |part: &Part| {
            Block::scenario(part.name)
                .blocks([server.target(part.runs_to_length, secrets), part.dataset.clone()])
                .optional("seed", Some(seed).filter(|seed| **seed != 0))
                .optional("requests", part.requests)
                .optional("pause", part.pause_s.map(generated::seconds))
                .line("")
                .blocks(part.stages.iter().cloned())
        };
        generated::file(&server.preface(), &parts.iter().map(scenario).collect::<Vec<_>>())
    }
}

/// vLLM takes `--num_prompts` for `--num-prompts`.
fn with_underscores(argument: Arg) -> Arg {
    match argument.get_long().filter(|long| long.contains('-')).map(|long| long.replace('-', "_")) {
        Some(alias) => argument.alias(&*alias.leak()),
        None => argument,
    }
}

/// A parser for a number that `fits`, and that is described as `wanted`.
fn number(wanted: &'static str, fits: fn(f64) -> bool) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| text.trim().parse().ok().filter(|number| fits(*number)).ok_or_else(|| format!("expected {wanted}"))
}

fn positive_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=1_000_000_000)
}
