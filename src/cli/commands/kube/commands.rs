//! The commands under `benchrun kube`.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tokio::runtime::Builder;

use super::pods;
use crate::backend;
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::preflight;
use crate::kube::{self, Compiler, PodSettings, controller};

const MOST_MANIFEST_BYTES: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the Benchmark resources of a cluster
    Controller(controller::Settings),
    /// Print the definition of the Benchmark resource
    Crd,
    /// Print a Benchmark as plain Jobs, which need no controller and run once
    Render {
        /// YAML with the Benchmark and any ConfigMap that it names, or `-` for standard input
        file: PathBuf,
        #[command(flatten)]
        pods: PodSettings,
        /// The run's ID, in the names of its Jobs and its results [default: a random one]
        #[arg(long, value_parser = run_id)]
        id: Option<String>,
    },
    /// What a worker's pod runs
    #[command(hide = true)]
    Worker(pods::WorkerArgs),
    /// What the merge's pod runs
    #[command(hide = true)]
    Merge(pods::MergeArgs),
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let compiler = Compiler { backends: backend::catalog(), check_split: preflight::check_split };
    match args.command {
        Command::Controller(settings) => {
            let running = controller::run(settings, compiler, |line| console.note(line));
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
            let runtime = runtime.map_err(|error| Error::broken(format!("cannot start: {error}")))?;
            runtime.block_on(running).map_err(Error::broken)?;
        }
        Command::Crd => console.print_data(&kube::crd())?,
        Command::Render { file, pods, id } => {
            let manifests =
                read(&file).map_err(|it| Error::bad_input(format!("cannot read `{}`: {it}", file.display())))?;
            let id = id.unwrap_or_else(|| format!("{:012x}", RandomState::new().hash_one(()) >> 16));
            console.print_data(&kube::render(&manifests, &id, &pods, &compiler)?)?;
        }
        Command::Worker(args) => return pods::work(args, console),
        Command::Merge(args) => return pods::merge(args, console),
    }
    Ok(Exit::Passed)
}

fn read(file: &Path) -> io::Result<String> {
    let input: Box<dyn Read> = if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let text = io::read_to_string(input.take(MOST_MANIFEST_BYTES + 1))?;
    if text.len() as u64 > MOST_MANIFEST_BYTES { Err(io::Error::other("it is over 8 MiB")) } else { Ok(text) }
}

fn run_id(text: &str) -> Result<String, String> {
    let fits = (1..=12).contains(&text.len()) && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if fits { Ok(text.to_owned()) } else { Err("expected 1 to 12 lower-case letters and digits".into()) }
}
