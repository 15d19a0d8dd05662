//! What `bench` prints and saves of a run that has ended.

use std::path::Path;
use std::{fs, io};

use serde_json::{Map, Value};

use super::args::{Bench, Serving};
use super::batches;
use super::part::{LATENCY, SERVE};
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::output::Format;
use crate::cli::runner::Finished;
use crate::report::external::{Selection, vllm};
use crate::report::style::printable;
use crate::store::{SavedCase, SavedRun};
use crate::summary::ScenarioResult;
use crate::syntax::Diagnostic;
use crate::verdict::Verdict;

/// Makes the folders of the files that were asked for, so that a bad path is found before the run.
pub fn make_folders(bench: &Bench) -> Result<(), Error> {
    let result_file = bench.serving.as_ref().and_then(|serving| serving.summary.planned_path());
    result_file.iter().chain(&bench.offline.output_json).try_for_each(|file| {
        let made = match file.is_dir() {
            true => Err(io::ErrorKind::IsADirectory.into()),
            false => file.parent().map_or(Ok(()), fs::create_dir_all),
        };
        made.map_err(|error| Error { exit: Exit::BadInput, ..cannot_write(file)(error) })
    })
}

/// A part that fails does not keep the others from being shown and saved.
pub fn show_and_save(bench: &Bench, finished: &Finished, console: &Console) -> Exit {
    let run = match SavedRun::open(&finished.folder) {
        Ok(run) if run.header.shard.is_none() => run,
        Ok(_) => return Exit::Passed,
        Err(error) => return console.report_error(Err(unreadable(error))),
    };
    let (mut exit, mut offline_keys) = (Exit::Passed, Map::new());
    for (result, case) in finished.result.scenarios.iter().zip(&run.cases) {
        exit = exit.or(console.report_error(show_findings(bench, result, console)));
        let figures = match (result.name.as_str(), &bench.serving) {
            _ if result.metrics.requests == 0 => None,
            (SERVE, Some(serving)) => {
                exit = exit.or(console.report_error(serve(bench, serving, case, console)));
                None
            }
            (LATENCY, _) => batches::latency(result),
            _ => batches::throughput(&result.metrics),
        };
        if let Some(batches::Figures { text, json: Value::Object(keys) }) = figures {
            offline_keys.extend(keys);
            exit = exit.or(console.report_error(show(bench, &text, console)));
        }
    }
    if let Some(path) = bench.offline.output_json.as_ref().filter(|_| !offline_keys.is_empty()) {
        let written = fs::write(path, format!("{:#}\n", Value::from(offline_keys)));
        exit = exit.or(console.report_error(written.map_err(cannot_write(path))));
    }
    exit
}

/// Shows benchrun's own tables for a failure, a job or a baseline, which vLLM's summary cannot describe. Otherwise it
/// shows only the warnings.
fn show_findings(bench: &Bench, result: &ScenarioResult, console: &Console) -> Result<(), Error> {
    let output = &bench.common.options.output;
    let is_job = result.name == SERVE && bench.serving.as_ref().is_some_and(|it| it.traffic.job.is_some());
    if result.verdict != Verdict::Pass || is_job || result.baseline.is_some() {
        return output.show_scenario(result, console);
    }
    if !output.quiet {
        console.diagnose(&result.warnings.iter().map(Diagnostic::warning).collect::<Vec<_>>());
    }
    Ok(())
}

fn serve(bench: &Bench, serving: &Serving, case: &SavedCase, console: &Console) -> Result<(), Error> {
    let (Serving { summary: flags, traffic }, server) = (serving, &bench.common.server);
    let mut selection = Selection::new(case.case(), None, None).map_err(Error::broken)?;
    selection.labels = bench.common.options.label.iter().cloned().collect();
    let options = flags.options(server);
    let summary = vllm::Summary::compute(&selection, &options).map_err(unreadable)?;
    let shown = show(bench, &summary.text(), console);
    if let Some(keys) = flags.keys(&summary, case.case(), server, traffic).map_err(unreadable)? {
        let path = flags.path(&keys, traffic);
        flags.save(&path, keys).map_err(cannot_write(&path))?;
        if !bench.common.options.output.quiet {
            console.note(&format!("summary in {}", printable(&path.to_string_lossy())));
        }
    }
    shown
}

fn show(bench: &Bench, text: &str, console: &Console) -> Result<(), Error> {
    let output = &bench.common.options.output;
    if output.quiet || output.format == Format::Json { Ok(()) } else { console.print(&format!("{text}\n")) }
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::broken(format!("cannot read the run back: {error}"))
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::broken(format!("cannot write `{}`: {error}", path.display()))
}
