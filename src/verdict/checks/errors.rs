//! A failed request fails its scenario, unless an assertion puts an upper bound on such errors.

use itertools::Itertools;

use super::load::span_name;
use crate::measure::figure::{count, counted};
use crate::measure::{ErrorKind, Record};
use crate::plan::{Measure, Scenario};
use crate::query::predicate::{self, Join, Predicate};
use crate::query::{Delivery, Scope};
use crate::verdict::assertion::Placed;
use crate::verdict::outcome::{Problem, Verdict};

pub const ALLOW_HELP: &str = "to allow some failures, bound them: `assert error_rate < 1%`";

pub fn problems(delivery: &Delivery, rules: &[Placed]) -> Vec<Problem> {
    let problem = |(delivery, span): (&Delivery, usize)| {
        let stage = delivery.stage(span).filter(|stage| stage.is_measured())?;
        let message = format!("{}: {}", span_name(delivery, span), failed_requests(delivery, span, rules)?);
        let help = (delivery.spans[span].successes > 0).then(|| ALLOW_HELP.into());
        Some(Problem { help, ..Problem::new(Verdict::Fail, message).at(&stage.quote) })
    };
    delivery.all_loads().filter_map(problem).collect()
}

/// The requests that the server failed in a span and that none of `rules` allows, in words.
pub fn failed_requests(delivery: &Delivery, span: usize, rules: &[Placed]) -> Option<String> {
    let (plan, delivered) = (delivery.case.plan, &delivery.spans[span]);
    let is_allowed = |record| rules.iter().any(|rule| bounds_errors(rule, |scope, by| counts(plan, scope, by, record)));
    // With requests of unknown outcome, some might have succeeded.
    let is_whole = delivery.run_shortfalls().is_empty() && delivery.span_shortfalls(span).is_empty();
    let none_succeeded = delivered.successes + delivered.abandoned == 0 && is_whole;
    let failures = delivered.failures().filter(|(_, record)| none_succeeded || !is_allowed(record));
    let failures: Vec<_> = failures.filter_map(|(count, record)| Some((count, record.error.as_ref()?))).collect();
    let (_, commonest) = failures.iter().max_by_key(|(count, it)| (it.kind != ErrorKind::Cancelled, *count))?;
    let by_kind = failures.iter().chunk_by(|(_, failure)| failure.kind);
    let kinds = by_kind
        .into_iter()
        .map(|(kind, same)| format!("{} {}", count(same.map(|it| it.0).sum()), kind.name()))
        .join(", ");
    let (failed, all) = (count(failures.iter().map(|it| it.0).sum()), counted(delivered.requests, "request"));
    let lead = if none_succeeded { "no request succeeded: " } else { "" };
    Some(format!("{lead}{failed} of {all} failed ({kinds}): {}", commonest.message))
}

/// Whether a rule cannot hold without an upper bound on errors whose scope and measure `selects` takes.
pub fn bounds_errors(Placed { rule, scope }: &Placed, selects: impl Fn(&Scope, &Measure) -> bool) -> bool {
    let bounds_them = |predicate: Predicate| {
        predicate.operands().enumerate().any(|(position, operand)| {
            let scope = scope.narrowed(&operand.selector);
            operand.measure.is_of_errors()
                && !scope.baseline
                && selects(&scope, &operand.measure)
                && predicate.bounds_from_above(position)
        })
    };
    predicate::fold(&rule.condition, bounds_them, |join, a, b| match join {
        Join::All => a || b,
        Join::Any => a && b,
    })
}

fn counts(plan: &Scenario, scope: &Scope, measure: &Measure, record: &Record) -> bool {
    record.error.as_ref().is_some_and(|error| measure.counts_error(error.kind))
        && scope.target == *record.target
        && scope.probe == record.probe
        && scope.has_stage(plan, &record.stage)
        && scope.takes(plan, record)
}
