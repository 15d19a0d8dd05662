//! Refuses a scenario whose plan already shows that it cannot deliver the load that its verdict needs.

use std::time::Duration;

use crate::plan::{Condition, Load, Measure, Rule, Scenario, SearchVariable, Stage, survey_rate};
use crate::query::{Reason, Scope, too_many_windows};
use crate::syntax::Diagnostic;
use crate::verdict::message;

pub fn errors(plan: &Scenario) -> Vec<Diagnostic> {
    let windows = plan.assertions.iter().chain(plan.requirements()).filter_map(|rule| {
        let scope = Scope::new("", rule.stage.as_deref());
        Some(Diagnostic::error(excess_windows(plan, &rule.condition, &scope, rule.every)?).at(rule.quote.clone()))
    });
    cut_stages(plan).into_iter().chain(plan.stages.iter().filter_map(too_few_users)).chain(windows).collect()
}

fn refusal(reason: &Reason, stage: &Stage) -> Diagnostic {
    let (message, help) = (message::describe(reason), message::remedy(message::code(reason)));
    Diagnostic::error(format!("`{}` could never pass: {message}", stage.name)).at(stage.quote.clone()).help(help)
}

/// Only the run can tell what a timed closed loop or a search sends, so `left` is the most that can be left.
fn cut_stages(plan: &Scenario) -> Vec<Diagnostic> {
    let Some(mut left) = plan.requests else { return Vec::new() };
    let mut errors = Vec::new();
    for stage in plan.stages.iter() {
        let planned = stage.planned_requests();
        let share = planned.map_or(1.0, |planned| left as f64 / planned.max(1) as f64);
        let is_search = matches!(stage.load, Load::Search(_));
        if left == 0 && (is_search || (stage.is_measured() && stage.plans_load())) {
            errors.push(refusal(&Reason::StageCut { stage: stage.name.clone(), share: 0.0 }, stage));
        } else if share < Stage::LEAST_SHARE_SENT && plan.assertions.iter().any(|rule| is_about(rule, stage)) {
            errors.push(refusal(&Reason::StageCut { stage: stage.name.clone(), share }, stage));
        }
        left = left.saturating_sub(planned.unwrap_or(0));
    }
    errors
}

fn is_about(rule: &Rule, stage: &Stage) -> bool {
    rule.condition.outer_operands().any(|it| it.selector.stage.as_ref().or(rule.stage.as_ref()) == Some(&stage.name))
}

fn too_few_users(stage: &Stage) -> Option<Diagnostic> {
    let Load::Search(search) = &stage.load else { return None };
    let offered = stage.requests? as f64 / search.low;
    (search.variable == SearchVariable::Concurrency && offered < 1.0)
        .then(|| refusal(&Reason::ProbeTooLight { offered }, stage))
}

fn excess_windows(plan: &Scenario, condition: &Condition, around: &Scope, window: Option<Duration>) -> Option<String> {
    condition.outer_operands().find_map(|operand| {
        let scope = around.narrowed(&operand.selector);
        if let Measure::Recovery { condition, window } = &operand.measure {
            return excess_windows(plan, condition, &scope, Some(*window));
        }
        let stages = scope.stages(plan);
        too_many_windows(
            stages.filter_map(|stage| known_length(plan, stage)),
            window.filter(|_| scope.baseline == around.baseline)?,
        )
    })
}

fn known_length(plan: &Scenario, stage: &Stage) -> Option<Duration> {
    let requests = stage.requests.into_iter().chain(plan.requests).min();
    match &stage.load {
        Load::Rate { curve, .. } => Some(survey_rate(curve, stage.duration, requests).ok()?.duration),
        Load::Concurrency { .. } | Load::Search(_) => stage.duration.filter(|_| requests.is_none()),
        Load::Burst | Load::Replay { .. } => None,
        Load::Tenants(loads) => loads.iter().filter_map(|load| known_length(plan, load)).max(),
    }
}
