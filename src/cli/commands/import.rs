//! `benchrun import`: a staged job as a scenario.

use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::generated::{self, Pacing};
use crate::compile::Options;
use crate::plan::job::StagedJob;
use crate::syntax::writer::{self, Block, seconds};

#[derive(clap::Args)]
pub struct Args {
    /// A staged-job JSON file, or the JSON itself
    #[arg(value_name = "JOB")]
    job: String,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let job = StagedJob::read(&args.job)?;
    let scenario = Block::scenario(&job.name)
        .line("# A job names no prompts, so replace these with your own.")
        .blocks([Block::new("dataset synthetic").key("input_tokens", 128).key("output_tokens", 128)])
        .optional("pause", (job.stages.len() > 1).then(|| seconds(job.pause_s)))
        .line("")
        .blocks(Pacing::POISSON.job_stages(&job.stages));
    let text = writer::file("", &[scenario]);
    let suite = generated::compile("imported job", &text, Options { offline: true, ..Options::default() })?;
    console.diagnose(&suite.warnings);
    console.print_data(&text)?;
    Ok(Exit::Passed)
}
