//! `benchrun merge`: the shards of a run become one run, which is judged once.

use std::path::{Path, PathBuf};

use crate::cli::baseline::{BaselineArgs, Judge};
use crate::cli::output;
use crate::cli::output::{OutputArgs, cannot_write};
use crate::cli::remote::{UploadArgs, is_same_place};
use crate::cli::{Console, Error, Exit, saved};
use crate::engine;
use crate::store::{self, RunWriter, SavedCase, Shards};
use crate::summary::RunResult;
use crate::syntax::{Diagnostic, without_credentials};
use crate::verdict::message;

#[derive(clap::Args)]
pub struct Args {
    /// The folder or URL of each shard
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    options: MergeOptions,
}

#[derive(clap::Args)]
pub struct MergeOptions {
    #[command(flatten)]
    pub baseline: BaselineArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub upload: UploadArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let (result, uploaded) = merge(&args.runs, &args.options, console)?;
    let exit = console
        .report_error(uploaded)
        .or(console.report_error(args.options.output.show_run(&result, console).map(drop)));
    Ok(exit.or(result.verdict.into()))
}

/// Gives the result, and whether it could be added to the history and uploaded.
pub fn merge(
    runs: &[PathBuf],
    options: &MergeOptions,
    console: &Console,
) -> Result<(RunResult, Result<(), Error>), Error> {
    let MergeOptions { baseline, output, upload } = options;
    engine::claim_open_files();
    baseline.check_apart_from(output.out.as_deref())?;
    upload.check(output.overwrite, console)?;
    let shards = gather(runs, output.out.as_deref())?;
    let against = baseline.open(&shards.header().selected)?;
    let writer = output.create_folder(&shards.header())?;
    let folder = writer.folder().to_owned();
    let (result, cases) = judge(&shards, &against, writer, options, console)?;
    let recorded = baseline.record(&result, &cases, output.quiet, console);
    if !output.quiet {
        console.note(&format!("results in {}", folder.display()));
    }
    let uploaded = upload.upload(&folder, output.overwrite, console);
    let stored = match (recorded, uploaded) {
        (Err(error), uploaded) => {
            console.report_error(uploaded);
            Err(error)
        }
        (Ok(()), uploaded) => uploaded,
    };
    Ok((result, stored))
}

fn gather(runs: &[PathBuf], out: Option<&Path>) -> Result<Shards, Error> {
    let mut found = Vec::new();
    for place in runs {
        let (name, run) = (without_credentials(&place.to_string_lossy()), saved::try_open(place));
        let folder = run.as_ref().map_or(place, |run| &run.folder);
        if out.is_some_and(|out| is_same_place(out, folder) || is_same_place(&out.join(store::RESULTS), place)) {
            return Err(Error::bad_input(format!("`--out` is the shard `{name}`; write the run to another folder")));
        }
        found.push((name, run));
    }
    Shards::gather(found).map_err(|faults| {
        let refusal = |fault| Diagnostic::error(format!("nothing to merge: {}", message::shard_fault(fault)));
        faults.iter().map(refusal).collect::<Vec<_>>().into()
    })
}

fn judge(
    shards: &Shards,
    judge: &Judge,
    mut writer: RunWriter,
    options: &MergeOptions,
    console: &Console,
) -> Result<(RunResult, Vec<SavedCase>), Error> {
    let header = shards.header();
    let (mut cases, mut results) = (Vec::new(), Vec::new());
    for name in &header.selected {
        match shards.merge_case(name, &mut writer).map_err(cannot_write)? {
            Ok(saved) => {
                let result = results.push_mut(judge.judge(saved.case()).map_err(cannot_write)?);
                cases.push(saved);
                options.output.show_scenario(result, console)?;
            }
            Err(faults) => {
                console.diagnose(&faults.iter().map(message::shard_fault).map(Diagnostic::warning).collect::<Vec<_>>())
            }
        }
    }
    let result = output::run_result(&header, results);
    output::save(&writer, &result, &cases.iter().map(|case| case.plan.clone()).collect::<Vec<_>>())?;
    Ok((result, cases))
}
