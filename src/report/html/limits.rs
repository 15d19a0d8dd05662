//! The bounds that a scenario's `assert` and `require` lines put on a metric, for charts to draw.

use itertools::Itertools;

use super::chart::Limit;
use crate::plan::{Comparison, Load, Measure, Scenario, Selector, Stage};
use crate::report::figure::millis;
use crate::verdict::{AssertionResult, ScenarioResult, StageResult};

/// The limits on `metric` (`ttft`), each over the seconds in which it applies.
pub fn over_time(result: &ScenarioResult, plan: Option<&Scenario>, metric: &str) -> Vec<Limit> {
    let mut found = Vec::new();
    for stage in &result.stages {
        let asserted = result.assertions.iter().filter(|assertion| applies(assertion, stage));
        let asserted = asserted
            .filter_map(|assertion| Some((statistic_of(assertion.bounds.as_ref()?, metric)?, assertion.limit?)));
        let required =
            plan.and_then(|plan| plan.stage(&stage.name)).into_iter().flat_map(|stage| required(stage, metric));
        found.extend(asserted.chain(required).map(|bound| (bound, (stage.start_s, stage.end_s))));
    }
    let bounds = found.iter().map(|(bound, _)| bound).unique_by(|(statistic, value)| (statistic, value.to_bits()));
    let spans = |wanted| found.iter().filter(|(bound, _)| bound == wanted).map(|(_, span)| *span).collect();
    bounds.map(|bound| limit(bound, spans(bound))).collect()
}

/// The limits that a search puts on `metric`, across a whole chart.
pub fn of_search(stage: &Stage, metric: &str) -> Vec<Limit> {
    required(stage, metric).iter().map(|bound| limit(bound, vec![(0.0, f64::MAX)])).collect()
}

fn limit((statistic, value): &(String, f64), spans: Vec<(f64, f64)>) -> Limit {
    Limit { label: format!("{statistic} limit {}", millis(*value)), value: *value, spans }
}

fn applies(assertion: &AssertionResult, stage: &StageResult) -> bool {
    let in_stage = assertion.stage.as_ref().map_or(!stage.warmup && stage.search.is_none(), |name| *name == stage.name);
    in_stage && assertion.target.as_ref().is_none_or(|target| *target == stage.target)
}

/// `p99` of `ttft.p99`. A count or a spread is no height on a chart of the metric.
fn statistic_of(bounded: &str, metric: &str) -> Option<String> {
    let statistic = bounded.strip_prefix(metric)?.strip_prefix('.')?;
    (!["count", "sd"].contains(&statistic)).then(|| statistic.to_owned())
}

fn required(stage: &Stage, metric: &str) -> Vec<(String, f64)> {
    let Load::Search(search) = &stage.load else { return Vec::new() };
    let comparisons = search.requirements.iter().flat_map(|rule| rule.condition.comparisons());
    comparisons.filter_map(|comparison| plain_bound(comparison, metric)).collect()
}

/// A comparison of a bare statistic with a constant.
fn plain_bound(comparison: &Comparison, metric: &str) -> Option<(String, f64)> {
    let (left, right) = (&comparison.left, &comparison.right);
    let (measured, constant) = if right.operands.is_empty() { (left, right) } else { (right, left) };
    let ([operand], []) = (&measured.operands[..], &constant.operands[..]) else { return None };
    let is_bare = [1.0, 1e6].into_iter().all(|value| measured.formula.evaluate(&[value]) == value);
    let is_whole = operand.selector == Selector::default() && matches!(operand.measure, Measure::Statistic(..));
    let statistic = statistic_of(&operand.text, metric).filter(|_| is_bare && is_whole)?;
    Some((statistic, constant.formula.evaluate(&[])))
}
