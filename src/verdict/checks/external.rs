//! The built-in checks, on another tool's result.

use super::errors::{ALLOW_HELP, bounds_errors};
use crate::measure::figure::{count, counted};
use crate::plan::{Load, Measure, Rule, Scenario};
use crate::query::{Answer, ExternalResult, Missing, Query, Reason, Scope};
use crate::verdict::assertion::{Placed, abort_holds};
use crate::verdict::message;
use crate::verdict::outcome::{Problem, Verdict};

/// `rules` are the assertions that were judged, of which some may allow errors.
pub fn external_problems(plan: &Scenario, result: &ExternalResult, rules: &[Placed]) -> Vec<Problem> {
    let tool = result.tool;
    let mut problems = Vec::from_iter(failed_requests(result, rules).map(|problem| problem.at(&plan.quote)));
    problems.extend(result.shortfalls(Some(plan)).iter().map(|reason| shortfall(reason, result)));
    problems.extend(aborts(plan, result));
    if plan.targets.len() > 1 {
        let message = format!("a file of {tool} is of one server, and cannot stand for `targets`");
        problems.push(Problem::new(Verdict::Error, message).at(&plan.quote));
    }
    for search in plan.stages.iter().filter(|stage| matches!(stage.load, Load::Search(_))) {
        let message = format!("a file of {tool} is of one load, and cannot stand for the search `{}`", search.name);
        problems.push(Problem::new(Verdict::Error, message).at(&search.quote));
    }
    problems
}

fn shortfall(reason: &Reason, result: &ExternalResult) -> Problem {
    let problem = message::problem(reason, None);
    match (reason, result.how_to_count_errors) {
        (Reason::UncountedFailures { .. }, Some(help)) => Problem { help: Some(help.into()), ..problem },
        _ => problem,
    }
}

pub fn failed_requests(result: &ExternalResult, rules: &[Placed]) -> Option<Problem> {
    let errors = result.errors.unwrap_or(0);
    let said = result.error_message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    let failures = format!("{} of {} failed{said}", count(errors), counted(result.metrics().requests, "request"));
    // A bound on any narrower scope has no value here, so it fails by itself.
    let are_allowed =
        rules.iter().any(|rule| bounds_errors(rule, |_, measure| !matches!(measure, Measure::OfKind(..))));
    let failure = |message| Some(Problem::new(Verdict::Fail, message));
    match (result.successes, errors) {
        (0, 0) => failure(format!("nothing was measured: {} counted no request", result.tool)),
        (0, _) => failure(format!("no request succeeded: {failures}")),
        (_, 1..) if !are_allowed => failure(failures).map(|it| Problem { help: Some(ALLOW_HELP.into()), ..it }),
        _ => None,
    }
}

/// An `abort if` that holds over the whole run would have ended it.
fn aborts(plan: &Scenario, result: &ExternalResult) -> Vec<Problem> {
    let problem = |rule: &Rule| {
        let detail = abort_holds(&rule.condition, &|operand| {
            let scope = Scope::new("", rule.stage.as_deref()).narrowed(&operand.selector);
            let query = Query { scope: scope.clone(), measure: &operand.measure, window: None };
            match result.answer(&[query], Some(plan)).pop() {
                Some(Answer::Whole(reading)) => (scope, reading),
                _ => (scope, Err(Missing::Absent("it was not measured".into()))),
            }
        })?;
        Some(Problem::new(Verdict::Fail, format!("the run would have been aborted: {detail}")).at(&rule.quote))
    };
    plan.aborts.iter().filter_map(problem).collect()
}
