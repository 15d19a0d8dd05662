//! `benchrun judge`: the assertions of scenario files on the records of a saved run. It sends nothing.

use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::cli::baseline::BaselineArgs;
use crate::cli::output;
use crate::cli::output::OutputArgs;
use crate::cli::results::Results;
use crate::cli::select::Selection;
use crate::cli::{Console, Error, Exit};
use crate::compile::{Options, Suite};
use crate::engine::Sink;
use crate::plan::Scenario;
use crate::query::ExternalResult;
use crate::store::{Header, RunWriter, SavedCase, SavedRun, external};
use crate::syntax::Diagnostic;
use crate::verdict;

#[derive(clap::Args)]
pub struct Args {
    /// The saved run to judge: its folder, its results.json, or another tool's result file
    #[arg(long, value_name = "RUN")]
    results: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    baseline: BaselineArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let suite = args.selection.compile(&Options { offline: true, gates: true, ..args.selection.options() }, console)?;
    let run = match Results::open(&args.results)? {
        Results::Run(run) => run,
        Results::Foreign(external) => return judge_foreign(&args, &suite, &external, console),
    };
    if run.header.shard.is_some() {
        return Err(Error::bad_input("this run is one shard of a plan; `benchrun merge` the shards, and judge that"));
    }
    let (cases, refusals): (Vec<_>, Vec<_>) = suite.scenarios.iter().map(|it| reopen(it, &run)).partition_result();
    if !refusals.is_empty() {
        return Err(refusals.concat().into());
    }
    let cases: Vec<SavedCase> = cases.into_iter().flatten().collect();
    let selected: Vec<_> = suite.scenarios.iter().map(|scenario| scenario.name.clone()).collect();
    let left_out = run.header.selected.iter().filter(|name| !selected.contains(name)).count();
    let header = Header { selected, skipped: suite.skipped.max(left_out), ..run.header.clone() };

    args.baseline.check_apart_from(args.output.out.as_deref().filter(|_| args.baseline.history.is_some()))?;
    let judge = args.baseline.open(&header.selected)?;
    let mut writer =
        args.output.out.as_deref().map(|out| create_folder(&args, out, &run.folder, &header)).transpose()?;
    let mut results = Vec::new();
    for case in &cases {
        let result = judge.judge(case.case()).map_err(|error| Error::bad_input(error.to_string()))?;
        args.output.show_scenario(&result, console)?;
        writer.iter_mut().try_for_each(|writer| copy(case, writer)).map_err(output::cannot_write)?;
        results.push(result);
    }
    let result = output::run_result(&header, results);
    if let Some(writer) = &writer {
        output::save(writer, &result, &cases.iter().map(|case| case.plan.clone()).collect_vec())?;
    }
    let recorded = console.report_error(args.baseline.record(&result, &cases, args.output.quiet, console));
    Ok(args.output.show_run(&result, console)?.or(recorded))
}

fn judge_foreign(args: &Args, suite: &Suite, external: &ExternalResult, console: &Console) -> Result<Exit, Error> {
    if args.baseline.history.is_some() {
        let file = args.results.display();
        let refusal = format!("`{file}` is another tool's file, and a history holds only benchrun's own runs");
        return Err(vec![Diagnostic::error(refusal).help("compare it with one run, by `--baseline`")].into());
    }
    let [plan] = &suite.scenarios[..] else {
        let (file, count) = (args.results.display(), suite.scenarios.len());
        let refusal = Diagnostic::error(format!("`{file}` is the result of one load, and there are {count} scenarios"));
        return Err(vec![refusal.help("choose one with `--filter`")].into());
    };
    let mut header = Header::new(&suite.scenarios, suite.skipped);
    header.started_at = external.started_at.unwrap_or(header.started_at);
    header.labels.insert("measured by".into(), external.tool.into());
    let writer = args.output.out.as_deref().map(|out| create_folder(args, out, &args.results, &header)).transpose()?;
    let judged = args.baseline.open([])?.judge_external(plan, external);
    args.output.show_scenario(&judged, console)?;
    let result = output::run_result(&header, vec![judged]);
    // The plan is left out, since it is not what was sent.
    writer.iter().try_for_each(|writer| output::save(writer, &result, &[]))?;
    args.output.show_run(&result, console)
}

/// The saved case with the assertions that are now written. `None` if the run ended before it.
fn reopen(written: &Scenario, run: &SavedRun) -> Result<Option<SavedCase>, Vec<Diagnostic>> {
    let Some(saved) = run.case(&written.name) else {
        if run.header.selected.contains(&written.name) {
            return Ok(None);
        }
        let names = run.header.selected.iter().take(8).map(|name| format!("`{name}`")).join(", ");
        let more = if run.header.selected.len() > 8 { " and more" } else { "" };
        let refusal = Diagnostic::error(format!("the saved run has no scenario `{}`", written.name));
        return Err(vec![
            refusal.at(written.quote.clone()).help(format!("it has {names}{more}; choose with `--filter`")),
        ]);
    };
    let (plan, recording) = verdict::with_new_assertions(&saved.plan, &saved.recording, written)?;
    Ok(Some(SavedCase { plan, recording, stream: saved.stream.clone() }))
}

fn create_folder(args: &Args, out: &Path, run: &Path, header: &Header) -> Result<RunWriter, Error> {
    let holds = |read: &Path| {
        let (out, read) = (out.canonicalize().ok(), external::file_and_number(read).0.canonicalize().ok());
        out.is_some()
            && (out == read || out.as_deref() == read.as_deref().filter(|it| it.is_file()).and_then(Path::parent))
    };
    if holds(run) || args.baseline.baseline.as_deref().is_some_and(holds) {
        return Err(Error::bad_input(format!(
            "`--out` would replace the run at `{}`, which is being read",
            out.display()
        )));
    }
    args.output.create_folder(header)
}

/// The new folder is a whole run, which can be reported, compared and judged in its turn.
fn copy(case: &SavedCase, writer: &mut RunWriter) -> io::Result<()> {
    case.stream.iter_records()?.try_for_each(|record| writer.record(&record?))?;
    case.stream.iter_scrapes()?.try_for_each(|scrape| writer.scrape(&scrape?))?;
    writer.finish_case(case.plan.clone(), case.recording.clone()).map(drop)
}
