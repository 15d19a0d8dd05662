//! What can be said before a run: stages too short for their percentiles, their confidence or their windows.

use std::time::Duration;

use super::finding::{constant_limit, lone_operand};
use super::logic::{self, Test};
use crate::measure::figure::{count, counted, share};
use crate::plan::{
    Load, Measure, Operand, RequestMetric, Rule, Scenario, SearchVariable, Stage, Statistic, Total, survey_rate,
};
use crate::query::aggregate::too_few;
use crate::query::scope::Scope;
use crate::stats::bounds::fewest_requests;
use crate::syntax::Diagnostic;

pub fn foresee(plan: &Scenario) -> Vec<Diagnostic> {
    let requirements = plan.stages.iter().flat_map(|stage| match &stage.load {
        Load::Search(search) => &search.requirements[..],
        _ => &[],
    });
    let sizes: Vec<_> = plan.stages.iter().map(|stage| size(plan, stage)).collect();
    let warning = |rule: &Rule| {
        let of_test = |test: Test| test.operands().find_map(|operand| shortfall(plan, &sizes, rule, test, operand));
        Some(logic::fold(&rule.condition, of_test, |_, a, b| a.or(b))?.at(rule.quote.clone()))
    };
    plan.assertions.iter().chain(requirements).filter_map(warning).collect()
}

/// The most requests that a stage or one of its probes will send, and in how long, where the plan tells.
fn size(plan: &Scenario, stage: &Stage) -> Option<(u64, Option<Duration>)> {
    if plan.datasets.iter().any(|dataset| dataset.turns.is_some()) {
        return None;
    }
    let load = match &stage.load {
        Load::Search(search) if search.knob != SearchVariable::Concurrency => &search.probe_load(search.high),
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
    sizes: &[Option<(u64, Option<Duration>)>],
    rule: &Rule,
    test: Test,
    operand: &Operand,
) -> Option<Diagnostic> {
    let scope = Scope::new("", rule.stage.as_deref()).narrowed(&operand.selector);
    let own = plan.stages.iter().zip(sizes).filter(|(stage, _)| scope.has_stage(plan, &stage.name));
    let own: Vec<_> = own.map(|(_, size)| *size).collect::<Option<_>>().filter(|own: &Vec<_>| !own.is_empty())?;
    let (requests, place) = match rule.every {
        Some(window) => {
            let in_window = |&(requests, duration): &(u64, Option<Duration>)| {
                (requests as f64 * duration.map_or(1.0, |duration| window.div_duration_f64(duration).min(1.0))) as u64
            };
            (own.iter().map(in_window).max()?, "a window has")
        }
        None => (own.iter().map(|size| size.0).sum::<u64>().min(plan.requests.unwrap_or(u64::MAX)), "the plan has"),
    };
    let label = format!("{place} about {}", counted(requests, "request"));
    let percent = match operand.measure {
        Measure::Statistic(metric, Statistic::Percentile(percent)) if metric != RequestMetric::Itl => Some(percent),
        _ => None,
    };
    let (message, needed) = match plan.confidence.filter(|_| rule.every.is_none() && !test.is_equality()) {
        Some(confidence) => {
            let needed = fewest_requests(rare_share(test, operand, percent)?, confidence);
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
        None => (format!("too few requests for `{}`", operand.text), too_few(percent?, requests)?),
    };
    let help = format!("it needs at least {}; send more, or ask for less", count(needed));
    Some(Diagnostic::warning(message).label(label).help(help))
}

/// The share of requests that the test allows to be on the wrong side.
fn rare_share(test: Test, operand: &Operand, percent: Option<f64>) -> Option<f64> {
    let position = test.operands().position(|other| std::ptr::eq(other, operand))?;
    let allowed = match (percent, &operand.measure) {
        (Some(percent), _) if percent < 100.0 => 1.0 - percent / 100.0,
        (_, Measure::Total(Total::ErrorRate) | Measure::Attainment(_)) => {
            lone_operand(test.comparison).and(constant_limit(test.comparison))?
        }
        _ => return None,
    };
    Some(if test.caps(position) { allowed } else { 1.0 - allowed }).filter(|share| (0.0..1.0).contains(share))
}
