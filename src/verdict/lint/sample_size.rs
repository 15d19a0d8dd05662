//! Warns of stages that are too short for their percentiles, their confidence or their windows.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;

use crate::measure::figure::{count, counted, share};
use crate::plan::{
    Load, Measure, Operand, RequestMetric, Rule, Scenario, SearchVariable, Stage, Statistic, survey_rate,
};
use crate::query::predicate::{self, Predicate};
use crate::query::{Scope, needed_for_percentile};
use crate::stats::fewest_requests;
use crate::syntax::Diagnostic;
use crate::verdict::assertion::constant_limit;

/// What `size` gives for each load, by its stage and tenant.
type Sizes<'p> = HashMap<(&'p str, Option<&'p str>), Option<(u64, Option<Duration>)>>;

pub fn warnings(plan: &Scenario) -> Vec<Diagnostic> {
    let sizes: Sizes = plan.loads().map(|load| ((load.name.as_str(), load.tenant_name()), size(plan, load))).collect();
    let warning = |rule: &Rule| {
        let of_comparison = |predicate: Predicate| {
            predicate.operands().find_map(|operand| shortfall(plan, &sizes, rule, predicate, operand))
        };
        Some(predicate::fold(&rule.condition, of_comparison, |_, a, b| a.or(b))?.at(rule.quote.clone()))
    };
    plan.assertions.iter().chain(plan.requirements()).filter_map(warning).collect()
}

/// The most requests that a stage or one of its probes will send, and in how long, where the plan tells.
fn size(plan: &Scenario, stage: &Stage) -> Option<(u64, Option<Duration>)> {
    if plan.datasets.iter().any(|dataset| dataset.may_have_turns()) {
        return None;
    }
    let load = match &stage.load {
        Load::Search(search) if search.variable != SearchVariable::Concurrency => &search.probe_load(search.high),
        load => load,
    };
    match load {
        Load::Rate { curve, .. } => {
            survey_rate(curve, stage.duration, stage.requests).ok().map(|it| (it.requests, Some(it.duration)))
        }
        _ => Some((stage.requests?, None)),
    }
}

fn shortfall(
    plan: &Scenario,
    sizes: &Sizes,
    rule: &Rule,
    predicate: Predicate,
    operand: &Operand,
) -> Option<Diagnostic> {
    let scope = Scope::new("", rule.stage.as_deref()).narrowed(&operand.selector);
    let is_its_tenant = |load: &Stage| scope.tenant.is_none() || scope.tenant.as_deref() == load.tenant_name();
    let own = scope.stages(plan).flat_map(Stage::loads).filter(|load| is_its_tenant(load));
    let sized = |load: &Stage| Some((load.name.clone(), sizes[&(load.name.as_str(), load.tenant_name())]?));
    let own: Vec<_> = own.map(sized).collect::<Option<_>>()?;
    let stages = own.into_iter().into_group_map();
    if stages.is_empty() {
        return None;
    }
    let (requests, place) = match rule.every {
        Some(window) => {
            let in_window = |&(requests, duration): &(u64, Option<Duration>)| {
                (requests as f64 * duration.map_or(1.0, |duration| window.div_duration_f64(duration).min(1.0))) as u64
            };
            (stages.values().map(|loads| loads.iter().map(in_window).sum::<u64>()).max()?, "a window has")
        }
        None => (
            stages.values().flatten().map(|size| size.0).sum::<u64>().min(plan.requests.unwrap_or(u64::MAX)),
            "the plan has",
        ),
    };
    let label = format!("{place} about {}", counted(requests, "request"));
    let percent = match operand.measure {
        Measure::Statistic(metric, Statistic::Percentile(percent)) if metric != RequestMetric::Itl => Some(percent),
        _ => None,
    };
    let (message, needed) = match plan.confidence.filter(|_| rule.every.is_none() && !predicate.is_equality()) {
        Some(confidence) => {
            let needed = fewest_requests(rare_share(predicate, operand, percent)?, confidence);
            if needed.is_infinite() {
                let message =
                    format!("no number of requests can show `{}` at {} confidence", rule.text, share(confidence));
                return Some(
                    Diagnostic::warning(message).help("allow a small share, or assert a count: `errors == 0`"),
                );
            }
            let message = format!("too few requests to show `{}` at {} confidence", rule.text, share(confidence));
            (message, Some(needed as u64).filter(|&needed| requests < needed)?)
        }
        None => (format!("too few requests for `{}`", operand.text), needed_for_percentile(percent?, requests)?),
    };
    let help = format!("it needs at least {}; send more, or ask for less", count(needed));
    Some(Diagnostic::warning(message).label(label).help(help))
}

/// The share of requests that the predicate allows to be on the wrong side.
fn rare_share(predicate: Predicate, operand: &Operand, percent: Option<f64>) -> Option<f64> {
    let position = predicate.operands().position(|other| std::ptr::eq(other, operand))?;
    let allowed = match (percent, &operand.measure) {
        (Some(percent), _) if percent < 100.0 => 1.0 - percent / 100.0,
        (_, measure) if measure.is_share() => {
            let sides = [&predicate.comparison.left, &predicate.comparison.right];
            constant_limit(predicate.comparison).filter(|_| sides.iter().any(|side| side.formula.is_variable()))?
        }
        _ => return None,
    };
    Some(if predicate.bounds_from_above(position) { allowed } else { 1.0 - allowed })
        .filter(|share| (0.0..1.0).contains(share))
}
