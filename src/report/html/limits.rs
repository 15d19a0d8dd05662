//! The bounds that a scenario's `assert` and `require` lines put on a metric, for charts to draw.

use itertools::Itertools;

use super::chart::Limit;
use crate::plan::{Comparison, Condition, Load, Measure, Rule, Scenario, Selector, Stage, Statistic};
use crate::report::figure::millis;
use crate::summary::StageResult;

/// A comparison of a bare statistic with a constant: `ttft.p99 < 500ms`.
struct Bound<'a> {
    label: String,
    value: f64,
    stage: Option<&'a String>,
    target: Option<&'a String>,
    tenant: Option<&'a str>,
}

/// The limits on `metric` (`ttft`), each over the seconds in which it applies. `stages` are those of `tenant`, or with
/// none, of all requests.
pub fn over_time(stages: &[StageResult], tenant: Option<&str>, plan: Option<&Scenario>, metric: &str) -> Vec<Limit> {
    let rules = plan.iter().flat_map(|plan| plan.assertions.iter().chain(plan.stages.iter().flat_map(requirements)));
    let bounds =
        rules.flat_map(|rule| bounds(rule, &rule.condition, metric)).filter(|it| it.tenant == tenant).collect_vec();
    let limit = |first: &Bound| {
        let is_bounded =
            |stage: &&StageResult| bounds.iter().any(|bound| bound.label == first.label && bound.applies(stage));
        let spans = stages.iter().filter(is_bounded).map(|stage| (stage.start_s, stage.end_s)).collect_vec();
        (!spans.is_empty()).then(|| Limit { label: first.label.clone(), value: first.value, spans })
    };
    bounds.iter().unique_by(|bound| &bound.label).filter_map(limit).collect()
}

/// The limits that a search puts on `metric`, across a whole chart.
pub fn of_search(stage: &Stage, metric: &str) -> Vec<Limit> {
    let bounds = requirements(stage).iter().flat_map(|rule| bounds(rule, &rule.condition, metric));
    bounds.map(|bound| Limit { label: bound.label, value: bound.value, spans: vec![(0.0, f64::MAX)] }).collect()
}

impl Bound<'_> {
    fn applies(&self, stage: &StageResult) -> bool {
        let in_stage = self.stage.map_or(!stage.warmup && stage.search.is_none(), |name| *name == stage.name);
        in_stage && self.target.is_none_or(|target| *target == stage.target)
    }
}

fn requirements(stage: &Stage) -> &[Rule] {
    match &stage.load {
        Load::Search(search) => &search.requirements,
        _ => &[],
    }
}

/// Those of the condition itself, and those that a `recovery` in it waits for.
fn bounds<'a>(rule: &'a Rule, condition: &'a Condition, metric: &str) -> Vec<Bound<'a>> {
    let mut found = Vec::new();
    for comparison in condition.comparisons() {
        found.extend(bound(rule, comparison, metric));
        for operand in comparison.operands() {
            let is_plain = Selector { tenant: None, ..operand.selector.clone() } == Selector::default();
            if let (Measure::Recovery { condition, .. }, true) = (&operand.measure, is_plain) {
                let (inner, tenant) = (bounds(rule, condition, metric), operand.selector.tenant.as_deref());
                found.extend(inner.into_iter().map(|bound| Bound { tenant: bound.tenant.or(tenant), ..bound }));
            }
        }
    }
    found
}

fn bound<'a>(rule: &'a Rule, comparison: &'a Comparison, metric: &str) -> Option<Bound<'a>> {
    let (left, right) = (&comparison.left, &comparison.right);
    let (measured, constant) = if right.operands.is_empty() { (left, right) } else { (right, left) };
    let ([operand], []) = (&measured.operands[..], &constant.operands[..]) else { return None };
    let Measure::Statistic(bounded, statistic) = operand.measure else { return None };
    // A chart shows all of a stage's requests, so a limit on one model's or one turn's is not its own.
    let Selector { baseline: false, stage, target, tenant, model: None, dataset: None, turn: None } = &operand.selector
    else {
        return None;
    };
    let name = match statistic {
        Statistic::Percentile(percent) => format!("p{percent}"),
        Statistic::Mean => "mean".to_owned(),
        Statistic::Min => "min".to_owned(),
        Statistic::Max => "max".to_owned(),
        Statistic::Sd | Statistic::Count => return None,
    };
    let value = constant.formula.evaluate(&[]);
    (bounded.name() == metric && measured.formula.is_variable() && value.is_finite()).then(|| Bound {
        label: format!("{name} limit {}", millis(value)),
        value,
        stage: stage.as_ref().or(rule.stage.as_ref()),
        target: target.as_ref(),
        tenant: tenant.as_deref(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::{Input, Options, compile};
    use crate::report::tests::fixture;

    #[test]
    fn a_limit_spans_just_the_stages_that_it_bounds() {
        let text = r#"scenario "spike" {
            dataset synthetic { input_tokens = 8; output_tokens = 8 }
            stage calm { rate = 1; duration = 2s; assert recovery(ttft.max < 1s, 1s) < 2s }
            stage peak { rate = 9; duration = 2s }
            assert 2s > ttft.median and tpot.p99 < 9s
            assert stage("peak").ttft.p99 < 3s
            assert 2 * ttft.p95 < 4s
            assert ttft.sd < 5s
        }"#;
        let input = Input::Text { name: "spike.bench".into(), text: text.into() };
        let options = Options { offline: true, backends: crate::backend::catalog(), ..Options::default() };
        let suite = compile(&[input], &options).unwrap();
        let limits = over_time(&fixture::result().scenarios[1].stages, None, suite.scenarios.first(), "ttft");
        let (calm, peak) = ((0.0, 2.0), (2.0, 4.0));
        assert_eq!(
            limits.iter().map(|limit| (limit.label.as_str(), &limit.spans[..])).collect_vec(),
            [("max limit 1s", &[calm][..]), ("p50 limit 2s", &[calm, peak]), ("p99 limit 3s", &[peak])]
        );
    }
}
