//! Compiles the scenarios, loads their datasets, and builds the preview of each case.

use std::collections::HashMap;

use itertools::Itertools;

use super::request;
use super::stages::{self, SamplingLimits};
use crate::cli::console::Console;
use crate::cli::exit::{Error, Exit};
use crate::cli::select::Selection;
use crate::cli::{preflight, remote};
use crate::compile::{Options, placeholder_url};
use crate::plan::{Scenario, Source, Stage, Target};
use crate::report::plan::{
    self as report, CasePreview, DatasetPreview, Preview, RulePreview, Spread, StagePreview, TargetPreview, Volume,
};
use crate::syntax::writer::printable_json;
use crate::workload::{Loader, Workload};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show the first request of each scenario as it would be sent, with secrets hidden
    #[arg(long)]
    first_request: bool,
}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    let suite = args.selection.compile(&Options { needs_no_target: true, ..args.selection.options() }, console)?;
    let mut local = suite.scenarios.clone();
    let _downloads = remote::fetch_datasets(&mut local)?;
    let workloads = preflight::load(&local, Loader::for_preview(), console)?;
    let mut builder = PreviewBuilder {
        limits: SamplingLimits::shared_by(suite.scenarios.iter().map(|plan| plan.loads().count()).sum()),
        first_request: args.first_request,
        spreads: HashMap::new(),
    };
    let cases = suite.scenarios.iter().zip(&workloads).map(|(plan, workloads)| builder.case(plan, workloads));
    let preview = Preview { scenarios: cases.try_collect()? };
    if args.json {
        let json = serde_json::to_string_pretty(&preview).map_err(|error| Error::broken(error.to_string()))?;
        console.print_data(&(printable_json(&json) + "\n"))?;
    } else {
        console.print(&report::text(&preview))?;
    }
    Ok(Exit::Passed)
}

struct PreviewBuilder {
    limits: SamplingLimits,
    first_request: bool,
    /// Input and output lengths, cached because the cases of a matrix share their datasets, which may have a million rows.
    spreads: HashMap<String, [Option<Spread>; 2]>,
}

impl PreviewBuilder {
    /// Lengths are those for the first target. They differ for another only if it has another tokenizer.
    fn case(&mut self, plan: &Scenario, workloads: &[Workload]) -> Result<CasePreview, Error> {
        let (stages, warnings) = stages::preview(plan, &workloads[0], self.limits);
        let mut loads = plan.loads().zip(stages.iter().flat_map(StagePreview::loads)).enumerate();
        let first = loads.find(|(_, (_, preview))| self.first_request && preview.volume.requests != Some(0));
        let first_load = first.map(|(index, (load, _))| (index, load));
        drop(loads);
        let targets =
            plan.targets.iter().zip(workloads).map(|(target, workload)| target_preview(target, workload, first_load));
        let mut total = Volume::sum(&stages);
        if total.requests.is_none() {
            total.requests_at_most = total.requests_at_most.into_iter().chain(plan.requests).min();
        }
        Ok(CasePreview {
            name: plan.name.clone(),
            file: plan.quote.file.clone(),
            line: plan.quote.line,
            tags: plan.tags.clone(),
            seed: plan.seed,
            pause_s: plan.pause.map(|pause| pause.as_secs_f64()),
            interleave_s: plan.interleave.map(|block| block.as_secs_f64()),
            total,
            targets: targets.try_collect()?,
            stages,
            datasets: (0..plan.datasets.len()).map(|index| self.dataset(plan, index, &workloads[0])).collect(),
            assertions: plan.assertions.iter().map(RulePreview::from).collect(),
            aborts: plan.aborts.iter().map(RulePreview::from).collect(),
            warnings,
        })
    }

    fn dataset(&mut self, plan: &Scenario, index: usize, workload: &Workload) -> DatasetPreview {
        let (dataset, target) = (&plan.datasets[index], &plan.targets[0]);
        let (kind, path) = match &dataset.source {
            Source::Synthetic(_) => ("synthetic", None),
            Source::Sharegpt { path, .. } => ("sharegpt", Some(path)),
            Source::Sonnet { path, .. } => ("sonnet", Some(path)),
            Source::File(file) => ("file", Some(&file.path)),
            Source::Trace { path, .. } => ("trace", Some(path)),
            Source::Recorded(recorded) => ("recorded", Some(&recorded.path)),
            Source::Sessions(sessions) => ("sessions", Some(&sessions.path)),
            Source::Mix { .. } => ("mix", None),
        };
        let parts = if let Source::Mix { parts } = &dataset.source { Some(parts) } else { None };
        let shares = parts.map(|parts| {
            let total: f64 = parts.iter().map(|(_, weight)| weight).sum();
            parts.iter().map(|(part, weight)| (plan.datasets[*part].name.clone(), weight / total)).collect()
        });
        let key = format!("{:?}", (dataset, plan.seed, &target.backend, &target.tokenizer));
        let [input_tokens, output_tokens] = *self.spreads.entry(key).or_insert_with(|| {
            let (inputs, outputs) =
                workload.sample_lengths(index).map(|lengths| (lengths.input, lengths.output)).unzip();
            [inputs, outputs].map(Spread::of)
        });
        DatasetPreview {
            name: dataset.name.clone(),
            kind,
            path: path.map(|path| path.display().to_string()),
            parts: shares,
            rows: workload.row_counts(index),
            sessions: workload.session_counts(index),
            input_tokens,
            output_tokens,
        }
    }
}

fn target_preview(
    target: &Target,
    workload: &Workload,
    first_load: Option<(usize, &Stage)>,
) -> Result<TargetPreview, Error> {
    let refused = |cause| Error::bad_input(format!("target `{}`: {cause}", target.name));
    let as_sent = first_load.map_or_else(|| target.clone(), |(_, load)| load.target(target));
    let codec = request::codec(&as_sent).map_err(refused)?;
    let first_request = first_load.map(|(index, _)| request::first(&as_sent, &codec, workload, index));
    Ok(TargetPreview {
        name: target.name.clone(),
        backend: target.backend.clone(),
        url: target.url.as_ref().filter(|_| target.url != placeholder_url()).map(ToString::to_string),
        simulated: target.simulator.is_some(),
        models: target.models.clone(),
        tokenizer: target.tokenizer.clone(),
        first_request: first_request.transpose().map_err(refused)?,
    })
}
