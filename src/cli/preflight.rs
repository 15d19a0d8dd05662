//! All that is checked between compiling and sending: targets' settings, datasets, and whether a plan can be split.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Console, Error};
use crate::backend;
use crate::engine::{self, Shard};
use crate::plan::{Load, Measure, Operand, Scenario, Stage, Statistic, Target, Unit, survey_concurrency};
use crate::syntax::Diagnostic;
use crate::verdict::lint;
use crate::workload::{Loader, Workload};

/// Gives each scenario's workloads, one for each of its targets, and prints the warnings.
pub fn load(scenarios: &[Scenario], mut loader: Loader, console: &Console) -> Result<Vec<Vec<Workload>>, Error> {
    let (mut errors, mut warnings, mut loaded) = (Vec::new(), Vec::new(), Vec::new());
    let mut last_checked: &[Target] = &[];
    let mut progress = console.load_progress();
    for plan in scenarios {
        if plan.targets != last_checked {
            errors.extend(plan.targets.iter().filter_map(|target| {
                let reason = engine::check_target(target).err()?;
                Some(Diagnostic::error(format!("target `{}`: {reason}", target.name)))
            }));
            last_checked = &plan.targets;
        }
        errors.extend(plan.loads().filter_map(|load| {
            let tenant = load.tenant.as_ref()?;
            let mut sound = plan.targets.iter().filter(|target| engine::check_target(target).is_ok());
            let reason = sound.find_map(|target| engine::check_target(&tenant.applied_to(target)).err())?;
            Some(Diagnostic::error(format!("tenant `{}`: {reason}", tenant.name)).at(load.quote.clone()))
        }));
        let load = |target| loader.load(plan, target, backend::traits(target), &mut progress);
        let (workloads, failures): (Vec<_>, Vec<_>) = plan.targets.iter().map(load).partition_result();
        errors.extend(failures.into_iter().flatten());
        warnings.extend(workloads.iter().flat_map(Workload::warnings).chain(lint::warnings(plan)));
        loaded.push(workloads);
    }
    drop(progress);
    console.diagnose(&without_repeats(warnings));
    if errors.is_empty() { Ok(loaded) } else { Err(without_repeats(errors).into()) }
}

/// Refuses scenarios that no run could pass. `plan` still shows them, since it explains why.
pub fn check_can_pass(scenarios: &[Scenario]) -> Result<(), Vec<Diagnostic>> {
    let errors = without_repeats(scenarios.iter().flat_map(lint::errors).collect());
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// The cases of a matrix, and scenarios that share a dataset, would each say the same.
fn without_repeats(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    diagnostics.retain(|diagnostic| seen.insert(diagnostic.render()));
    diagnostics
}

/// Refuses what cannot be split into `count` shards.
pub fn check_split(scenarios: &[Scenario], count: u32) -> Result<(), Vec<Diagnostic>> {
    let mut errors = Vec::new();
    for plan in scenarios {
        let refuse = |reason: &str| Diagnostic::error(format!("`{}` cannot be split into shards: {reason}", plan.name));
        if plan.targets.iter().any(|target| target.launch.is_some()) {
            errors.push(refuse("each would `launch` a server of its own").at(plan.quote.clone()));
        }
        if plan.interleave.is_some() {
            let reason = "with `interleave`, each block must have drained on all of them before the next begins";
            errors.push(refuse(reason).at(plan.quote.clone()));
        }
        let on_totals = plan.aborts.iter().filter(|rule| rule.condition.operands().into_iter().any(grows_with_load));
        errors.extend(on_totals.map(|rule| {
            let help = "use a share or a latency, such as `error_rate`";
            refuse("each would check this count or rate on its own part alone").at(rule.quote.clone()).help(help)
        }));
        errors.extend(plan.loads().filter_map(|stage| Some(refuse(&obstacle(stage, count)?).at(stage.quote.clone()))));
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn grows_with_load(operand: &Operand) -> bool {
    match operand.measure {
        Measure::Total(total) | Measure::OfKind(total, _) => total.unit() != Unit::Share,
        Measure::Goodput(_) | Measure::Statistic(_, Statistic::Count) => true,
        _ => false,
    }
}

fn obstacle(stage: &Stage, count: u32) -> Option<String> {
    let (key, slots) = match &stage.load {
        Load::Search(_) => return Some("a `search` chooses each probe from the whole of the last one".into()),
        _ if stage.until_decided => return Some("`until = decided` needs all the requests so far to decide".into()),
        Load::Concurrency { curve } => ("concurrency", survey_concurrency(curve, stage.duration).ok()? as u32),
        _ => ("max_in_flight", stage.max_in_flight?),
    };
    let last = Shard { number: count, count };
    (last.share(slots.into()) == 0).then(|| format!("a `{key}` of {slots} is less than one for each of {count}"))
}
