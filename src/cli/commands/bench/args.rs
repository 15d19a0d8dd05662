//! The modes of `bench` and their flags, and the scenario text that they stand for.

use std::path::PathBuf;

use clap::{Arg, Subcommand};

use super::batches::{self, BatchFlags};
use super::part::Part;
use super::prompts::{Lengths, Precedence, PromptFlags};
use super::server::{Secrets, ServerFlags};
use super::serving::SummaryFlags;
use super::traffic::TrafficFlags;
use super::unsupported::Unsupported;
use crate::cli::commands::run::RunOptions;
use crate::cli::exit::Error;
use crate::syntax::Diagnostic;
use crate::syntax::writer::{self, Block};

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
pub struct Common {
    #[command(flatten)]
    pub lengths: Lengths,
    /// Fixes arrivals, lengths and order
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Prompts")]
    pub seed: u64,
    #[command(flatten)]
    pub server: ServerFlags,
    /// Print the scenario that these flags stand for, and send nothing
    #[arg(long, help_heading = "Output")]
    pub emit: bool,
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    pub unsupported: Unsupported,
}

#[derive(clap::Args)]
pub struct Serving {
    #[command(flatten)]
    pub traffic: TrafficFlags,
    #[command(flatten)]
    pub summary: SummaryFlags,
}

/// The flags of the modes that vLLM runs with no server.
#[derive(clap::Args, Default)]
pub struct Offline {
    /// Save the latency or throughput figures to this file, with vLLM's keys
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub output_json: Option<PathBuf>,
}

/// The flags of any mode, in one form.
pub struct Bench {
    pub latency: Option<BatchFlags>,
    pub throughput: bool,
    pub serving: Option<Serving>,
    pub prompts: PromptFlags,
    pub offline: Offline,
    pub common: Common,
}

impl From<Args> for Bench {
    fn from(args: Args) -> Self {
        let (prompts, offline) = Default::default();
        match args.mode {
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
    pub fn parts(&self) -> Result<Vec<Part>, Error> {
        let (prompts, lengths) = (&self.prompts, &self.common.lengths);
        let dataset = |precedence| prompts.dataset(lengths, precedence, self.common.server.task());
        let mut parts: Vec<_> = self.latency.iter().map(|batches| batches.part(lengths)).collect();
        if self.throughput {
            parts.push(batches::throughput_part(dataset(Precedence::DatasetFlag)?, prompts.requests()));
        }
        if let Some(serving) = &self.serving {
            parts.push(serving.traffic.part(prompts, dataset(Precedence::GeneralFlag)?)?);
        }
        Ok(parts)
    }

    /// What the flags ask for that is not sent or saved.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let of_summary = self.serving.iter().flat_map(|serving| serving.summary.warnings());
        let of_prompts = self.prompts.warnings(&self.common.lengths);
        self.common.server.warnings().into_iter().chain(of_prompts).chain(of_summary).collect()
    }

    pub fn text(&self, parts: &[Part], secrets: Secrets) -> String {
        let Common { server, seed, .. } = &self.common;
        let scenario = |part: &Part| {
            Block::scenario(part.name)
                .blocks([server.target(part.ignores_eos_by_default, secrets), part.dataset.clone()])
                .optional("seed", Some(seed).filter(|seed| **seed != 0))
                .optional("requests", part.requests)
                .optional("pause", part.pause_s.map(writer::seconds))
                .line("")
                .blocks(part.stages.iter().cloned())
        };
        writer::file(&server.preface(), &parts.iter().map(scenario).collect::<Vec<_>>())
    }
}

/// vLLM takes `--num_prompts` for `--num-prompts`.
fn with_underscores(argument: Arg) -> Arg {
    match argument.get_long().filter(|long| long.contains('-')).map(|long| long.replace('-', "_")) {
        Some(alias) => argument.alias(&*alias.leak()),
        None => argument,
    }
}
