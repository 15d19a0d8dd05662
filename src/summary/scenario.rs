//! Judges a scenario: its assertions, the rules that need no writing, and how its run ended.

use std::io;

use itertools::Itertools;

use super::overview::Overview;
use super::warnings::Remarks;
use super::{AssertionResult, ScenarioResult};
use crate::control::search;
use crate::measure::{Ending, figure};
use crate::plan::{Condition, Measure, Rule, Scenario, Total};
use crate::query::Case;
use crate::query::aggregate::Recorded;
use crate::query::scope::Scope;
use crate::verdict::baseline::Earlier;
use crate::verdict::blame::examine;
use crate::verdict::checks::Conduct;
use crate::verdict::evaluate::Placed;
use crate::verdict::finding::Finding;
use crate::verdict::logic::outer_operands;
use crate::verdict::{Baseline, Problem, Verdict};

pub fn judge(case: Case, baseline: Baseline) -> io::Result<ScenarioResult> {
    let Case { plan, recording, .. } = case;
    let rules = place(plan);
    let (mut overview, mut conduct, mut remarks) = (Overview::new(case), Conduct::new(case), Remarks::default());
    let earlier = Earlier::new(plan, baseline);
    let examined =
        examine(plan, &rules, [&Recorded::new(case, vec![&mut overview, &mut conduct, &mut remarks]), &earlier])?;

    let is_whole = conduct.doubts().is_empty();
    let assertions: Vec<_> = rules
        .iter()
        .zip(examined)
        .map(|(placed, examined)| {
            // Requests that the client could not make are load that the server never saw.
            let lacks_load = examined.finding.verdict == Verdict::Fail && conduct.client_failed_in(placed);
            assertion_result(plan, placed, tempered(examined.finding, placed, case, is_whole && !lacks_load))
        })
        .collect();
    let judged: Vec<_> =
        rules.iter().zip(&assertions).filter(|(_, it)| !it.skipped).map(|(rule, _)| rule.clone()).collect();
    let mut problems: Vec<_> = ending_problem(case).into_iter().chain(conduct.problems(&judged)).collect();
    if recording.ending == Ending::Complete {
        problems.extend(search::problems(case));
    }
    let verdicts = problems.iter().map(|it| it.verdict).chain(assertions.iter().map(|it| it.verdict));

    let mut figures = overview.finish();
    let mut warnings = [recording.warnings.clone(), conduct.warnings(), remarks.warnings(plan)].concat();
    warnings.extend(figures.stages.iter().filter_map(|stage| search::warning(stage, plan.stage(&stage.name))));
    let baseline = match earlier.survey() {
        Some(Ok((shown, curves))) => {
            figures.distributions.extend(curves);
            Some(shown)
        }
        Some(Err(reason)) if assertions.iter().all(|it| it.detail != reason) => {
            warnings.push(reason);
            None
        }
        _ => None,
    };
    Ok(ScenarioResult {
        name: plan.name.clone(),
        file: plan.quote.file.clone(),
        line: plan.quote.line,
        case: plan.case.clone(),
        verdict: verdicts.max().unwrap_or(Verdict::Pass),
        simulated: plan.is_simulated(),
        partial: recording.ending == Ending::Interrupted || !is_whole,
        elapsed_s: figures.elapsed_s,
        problems,
        warnings,
        metrics: figures.metrics,
        stages: figures.stages,
        assertions,
        targets: figures.targets,
        models: figures.models,
        datasets: figures.datasets,
        turns: figures.turns,
        error_messages: remarks.error_messages(),
        timelines: figures.timelines,
        distributions: figures.distributions,
        baseline,
    })
}

/// Each assertion once for each target, or just once if it names the target of every operand.
pub fn place(plan: &Scenario) -> Vec<Placed<'_>> {
    let on_each = |rule| {
        let count = if is_for_each_target(rule) { plan.targets.len() } else { 1 };
        plan.targets
            .iter()
            .take(count)
            .map(move |it| Placed { rule, scope: Scope::new(&it.name, rule.stage.as_deref()) })
    };
    plan.assertions.iter().flat_map(on_each).collect()
}

fn is_for_each_target(rule: &Rule) -> bool {
    fn leaves_it_open(condition: &Condition) -> bool {
        outer_operands(condition).any(|operand| match &operand.measure {
            _ if operand.selector.target.is_some() => false,
            Measure::Recovery { condition, .. } => leaves_it_open(condition),
            _ => true,
        })
    }
    leaves_it_open(&rule.condition)
}

/// A part of a run cannot pass an assertion about all of it, and it fails only one that the rest could not mend.
fn tempered(mut finding: Finding, placed: &Placed, case: Case, is_whole: bool) -> Finding {
    let operands = placed.rule.condition.operands();
    let needs_all_load = operands.iter().any(|operand| match operand.measure {
        Measure::Total(total) => !matches!(total, Total::Errors | Total::ErrorRate),
        Measure::Goodput(_) | Measure::Capacity | Measure::Recovery { .. } => true,
        _ => false,
    });
    let sees_cancelled = operands.iter().any(|it| matches!(it.measure, Measure::Total(_) | Measure::Attainment(_)));
    let is_firm = finding.verdict == Verdict::Fail && finding.gap.is_none() && !needs_all_load;
    let (verdict, why) = match &case.recording.ending {
        _ if finding.is_excused() => return finding,
        Ending::Complete if is_whole || is_firm || finding.verdict == Verdict::Error => return finding,
        Ending::Complete => (Verdict::Inconclusive, "not all of the load is accounted for"),
        Ending::Aborted(_) if is_firm && !sees_cancelled => return finding,
        Ending::Aborted(_) => (Verdict::Inconclusive, "the scenario was aborted"),
        Ending::Interrupted => (Verdict::Inconclusive, "the run was interrupted"),
        Ending::Broken(_) => (Verdict::Error, "the scenario could not run to its end"),
    };
    finding.verdict = verdict;
    finding.requests_needed = None;
    finding.detail = match finding.measured {
        Some(_) => format!("{}, but {why}", finding.detail),
        None => format!("not judged, as {why}"),
    };
    finding
}

pub fn assertion_result(plan: &Scenario, Placed { rule, scope }: &Placed, finding: Finding) -> AssertionResult {
    AssertionResult {
        text: rule.text.clone(),
        line: rule.quote.line,
        stage: rule.stage.clone(),
        target: (plan.targets.len() > 1 && is_for_each_target(rule)).then(|| scope.target.clone()),
        verdict: finding.verdict,
        skipped: finding.is_excused(),
        measured: finding.measured,
        limit: finding.limit,
        unit: finding.unit,
        count: finding.count,
        interval: finding.interval,
        requests_needed: finding.requests_needed,
        detail: finding.detail,
        warnings: finding.warnings.into_iter().unique().collect(),
        source: rule.quote.clone(),
    }
}

fn ending_problem(Case { plan, recording, .. }: Case) -> Option<Problem> {
    Some(match &recording.ending {
        Ending::Complete => return None,
        Ending::Interrupted => {
            Problem::new(Verdict::Inconclusive, "the run was interrupted, so its results are partial")
        }
        Ending::Broken(reason) => Problem::new(Verdict::Error, reason),
        Ending::Aborted(abort) => {
            let on = if plan.targets.len() > 1 { format!(" on `{}`", abort.target) } else { String::new() };
            let message = format!("aborted{on} after {}: {}", figure::millis(abort.at.ms()), abort.detail);
            Problem {
                source: plan.aborts.get(abort.rule).map(|it| it.quote.clone()),
                ..Problem::new(Verdict::Fail, message)
            }
        }
    })
}
