//! Compiles the scenario that the flags stand for, and prints or runs it.

use super::args::{Args, Bench, Common};
use super::server::Secrets;
use super::summary;
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::generated;
use crate::cli::output::Format;
use crate::cli::runner::Runner;
use crate::compile::Options;

/// The file name that diagnostics and results give for the generated text.
const FILE: &str = "bench --emit";

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let bench = Bench::from(args);
    let Common { server, options, .. } = &bench.common;
    bench.common.unsupported.check()?;
    server.check()?;
    let parts = bench.parts()?;
    console.diagnose(&bench.prompts.unused_flag_warnings(&bench.common.lengths));
    let launch = server.launch.clone();
    let suite =
        generated::compile(FILE, &bench.text(&parts, Secrets::Written), Options { launch, ..Options::default() })?;
    console.diagnose(&suite.warnings);
    if bench.common.emit {
        console.print_data(&bench.text(&parts, Secrets::Named))?;
        return Ok(Exit::Passed);
    }
    summary::make_folders(&bench)?;
    // In this format the runner prints no scenario, so `summary` can print them in vLLM's way.
    let mut silent = options.clone();
    silent.output.format = Format::Json;
    let finished = Runner::prepare(suite, silent, console)?.run(console)?;
    let summarised = summary::show_and_save(&bench, &finished, console);
    Ok(finished.conclude(options, console).or(summarised))
}
