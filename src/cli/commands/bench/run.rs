//! Compiles the scenario that the flags stand for, and prints or runs it.

use super::args::{Args, Bench};
use super::parsers::CountOrFile;
use super::part::Part;
use super::server::Secrets;
use super::summary;
use crate::backend;
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::generated;
use crate::cli::output::Format;
use crate::cli::runner::Runner;
use crate::compile::{Options, Suite};
use crate::workload::Loader;

/// The file name that diagnostics and results give for the generated text.
const FILE: &str = "bench --emit";

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let mut bench = Bench::from(args);
    bench.common.unsupported.check()?;
    bench.common.server.check()?;
    if bench.prompts.num_prompts == Some(CountOrFile::FromFile) {
        bench.prompts.num_prompts = Some(CountOrFile::Count(count_rows(&bench, console)?));
    }
    let (parts, options) = (bench.parts()?, &bench.common.options);
    console.diagnose(&bench.warnings());
    let suite = compile(&bench, &parts)?;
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

fn compile(bench: &Bench, parts: &[Part]) -> Result<Suite, Error> {
    let options = Options { launch: bench.common.server.launch.clone(), ..Options::default() };
    generated::compile(FILE, &bench.text(parts, Secrets::Written), options)
}

/// The rows of the dataset's file that can be sent.
fn count_rows(bench: &Bench, console: &Console) -> Result<u32, Error> {
    let suite = compile(bench, &bench.parts()?)?;
    // `latency`, which reads no file, is never the last.
    let plan = suite.scenarios.last().expect("each mode has a scenario");
    let target = &plan.targets[0];
    let workload = Loader::offline().load(plan, target, backend::traits(target), &mut console.load_progress())?;
    let rows = workload.row_counts(plan.stages[0].dataset).expect("a `custom` dataset reads a file");
    u32::try_from(rows.usable + rows.unmeasured).map_err(|_| Error::bad_input("the dataset has too many rows"))
}
