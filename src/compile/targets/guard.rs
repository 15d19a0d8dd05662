//! Refuses a plan that goes beyond a target's `max_rate` or `max_requests`.

use crate::compile::expression::term::Term;
use crate::compile::scope::Scope;
use crate::compile::stage::CompiledStage;
use crate::plan::{Dataset, Length, Load, Search, SearchVariable, Source, Target};

/// Closed loops, replays and the probes of a search are held to the limits as they run.
pub fn check_guards(scope: &Scope, target: &Target, stages: &[CompiledStage], datasets: &[Dataset], cap: Option<u64>) {
    if target.max_rate.is_none() && target.max_requests.is_none() {
        return;
    }
    let name = &target.name;
    let mut left = cap.unwrap_or(u64::MAX);
    let mut of_run = scope.compilation.planned_requests.borrow_mut();
    let total = of_run.entry(target.guard_key()).or_default();
    let earlier = *total;
    stages.iter().for_each(|stage| check_rate_of_tenants(scope, target, stage));
    for compiled in stages.iter().flat_map(CompiledStage::loads) {
        let planned = planned_requests(compiled).min(left);
        if let Some(most) = target.max_rate
            && let Some(peak) = peak_rate(compiled).filter(|&peak| peak > most * (1.0 + 1e-9))
        {
            let peak = match compiled.stage.load {
                Load::Burst => format!("{peak} requests at once"),
                _ => format!("{} requests a second", Term::plain((peak * 1e3).round() / 1e3)),
            };
            let message = format!("this load reaches {peak}, and the target `{name}` has `max_rate = {most}`");
            scope.report(compiled.load_span.error(message));
        }
        left -= planned;
        *total = total.saturating_add(planned.saturating_mul(least_turns(compiled.stage.dataset, datasets)));
        if let Some(most) = target.max_requests.filter(|&most| *total > most) {
            let message = format!(
                "this brings the plan to {total} requests, and the target `{name}` has `max_requests = {most}`"
            );
            let error = compiled.load_span.error(message);
            // Or every later scenario would be refused too, however small.
            *total = earlier;
            return scope.report(match earlier {
                0 => error,
                _ => error.help(format!("it counts over the whole run, and earlier scenarios plan {earlier}")),
            });
        }
    }
}

/// A tenant that is over the limit on its own is reported at its own line.
fn check_rate_of_tenants(scope: &Scope, target: &Target, stage: &CompiledStage) {
    let Some(most) = target.max_rate else { return };
    let peaks = || stage.tenants.iter().filter_map(peak_rate);
    let sum: f64 = peaks().sum();
    if sum > most * (1.0 + 1e-9) && peaks().all(|peak| peak <= most * (1.0 + 1e-9)) {
        let (sum, name) = (Term::plain((sum * 1e3).round() / 1e3), &target.name);
        scope.report(stage.load_span.error(format!(
            "the peaks of these tenants add up to {sum} requests a second, and the target `{name}` has `max_rate = {most}`"
        )));
    }
}

fn planned_requests(compiled: &CompiledStage) -> u64 {
    match (&compiled.stage.load, compiled.survey) {
        (_, Some(survey)) => survey.requests,
        (Load::Burst, _) => compiled.stage.requests.unwrap_or(0),
        (Load::Concurrency { .. }, _) if compiled.stage.duration.is_none() => compiled.stage.requests.unwrap_or(0),
        _ => 0,
    }
}

fn peak_rate(compiled: &CompiledStage) -> Option<f64> {
    match compiled.stage.load {
        Load::Burst => compiled.stage.requests.map(|requests| requests as f64),
        Load::Search(Search { variable: SearchVariable::Rate(_), high, .. }) => Some(high),
        _ => compiled.survey.map(|survey| survey.peak),
    }
}

/// The turns that every conversation has. A file's rows may have fewer than were asked for.
fn least_turns(index: usize, datasets: &[Dataset]) -> u64 {
    match datasets.get(index).map(|dataset| (&dataset.source, dataset.turns)) {
        Some((Source::Mix { parts }, _)) => {
            parts.iter().map(|&(part, _)| least_turns(part, datasets)).min().unwrap_or(1)
        }
        Some((Source::Synthetic(_), Some(Length::Fixed(turns) | Length::Uniform { low: turns, .. }))) => turns as u64,
        _ => 1,
    }
}
