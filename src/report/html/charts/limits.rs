//! The bounds that a scenario's `assert` and `require` lines put on a metric, for charts to draw.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::chart::Limit;
use crate::plan::{Comparison, Condition, Measure, RequestMetric, Rule, Scenario, Selector, Statistic};
use crate::report::figure::in_unit;
use crate::summary::StageResult;

/// The statistics that every chart of a timing shows, each with its colour.
pub const USUAL: [(Statistic, &str); 3] = [
    (Statistic::Percentile(50.0), "teal"),
    (Statistic::Percentile(95.0), "blue"),
    (Statistic::Percentile(99.0), "violet"),
];
/// More lines than this would hide a chart.
const MOST_DRAWN: usize = 12;
const OTHER_COLOURS: [&str; 3] = ["amber", "pink", "red"];

/// A comparison of a bare statistic with a constant: `ttft.p99 < 500ms`.
#[derive(Clone, PartialEq)]
pub struct Bound<'a> {
    pub metric: RequestMetric,
    pub statistic: Statistic,
    pub value: f64,
    stage: Option<&'a String>,
    target: Option<&'a String>,
    tenant: Option<&'a str>,
}

/// Those of the scenario's assertions and searches on the requests of `tenant`, or with none, on all requests.
pub fn of_plan<'a>(plan: Option<&'a Scenario>, tenant: Option<&str>) -> Vec<Bound<'a>> {
    let rules = plan.into_iter().flat_map(|it| it.assertions.iter().chain(it.requirements()));
    rules.flat_map(|rule| bounds(rule, &rule.condition)).filter(|bound| bound.tenant == tenant).collect()
}

/// The usual statistics and then any other that one of `bounds` is on, each with its colour.
pub fn statistics(bounds: &[&Bound]) -> Vec<(Statistic, &'static str)> {
    let others = bounds.iter().map(|bound| bound.statistic).filter(|it| USUAL.iter().all(|(usual, _)| usual != it));
    USUAL.into_iter().chain(others.unique_by(|statistic| statistic.name()).zip(OTHER_COLOURS)).collect()
}

/// The limits on the statistics that are `shown`, each over the seconds since `origin_s` in which it applies.
pub fn over_time(
    bounds: &[&Bound],
    shown: &[(Statistic, &'static str)],
    stages: &[&StageResult],
    origin_s: f64,
) -> Vec<Limit> {
    let mut limits = IndexMap::new();
    for (bound, stages) in with_stages(bounds.iter().copied(), stages) {
        let Some((_, look)) = shown.iter().find(|(statistic, _)| *statistic == bound.statistic) else { continue };
        let limit = limits.entry(bound.label()).or_insert_with(|| Limit { spans: Vec::new(), ..bound.across(look) });
        limit.spans.extend(stages.iter().map(|stage| (stage.start_s - origin_s, stage.end_s - origin_s)));
    }
    limits.into_values().take(MOST_DRAWN).collect()
}

/// Those of `bounds` that apply in some of one target's `stages`, each with those stages.
pub fn with_stages<'b, 'a, 's>(
    bounds: impl Iterator<Item = &'b Bound<'a>>,
    stages: &[&'s StageResult],
) -> Vec<(&'b Bound<'a>, Vec<&'s StageResult>)> {
    let by_name: HashMap<_, _> = stages.iter().map(|stage| (&stage.name, std::slice::from_ref(stage))).collect();
    let placed = bounds.map(|bound| {
        let candidates = bound.stage.map_or(stages, |name| by_name.get(name).copied().unwrap_or_default());
        (bound, candidates.iter().copied().filter(|stage| bound.applies(stage)).collect_vec())
    });
    placed.filter(|(_, stages)| !stages.is_empty()).collect()
}

/// `p50`, `mean`
pub fn statistic_name(statistic: Statistic) -> String {
    if statistic == Statistic::Percentile(50.0) { "p50".into() } else { statistic.name() }
}

impl Bound<'_> {
    pub fn applies(&self, stage: &StageResult) -> bool {
        let in_stage = self.stage.map_or(!stage.warmup && stage.search.is_none(), |name| *name == stage.name);
        in_stage && self.target.is_none_or(|target| *target == stage.target)
    }

    /// Whether both put the same limit on the same figure, wherever they stand.
    pub fn is_like(&self, other: &Bound) -> bool {
        (self.metric, self.statistic, self.value) == (other.metric, other.statistic, other.value)
    }

    /// As a line across a whole chart.
    pub fn across(&self, look: &'static str) -> Limit {
        Limit { label: self.label(), look, value: self.value, spans: vec![(0.0, f64::MAX)] }
    }

    pub fn label(&self) -> String {
        format!("{} limit {}", statistic_name(self.statistic), in_unit(self.value, self.metric.unit()))
    }
}

/// Those of the condition itself, and those that a `recovery` in it waits for.
fn bounds<'a>(rule: &'a Rule, condition: &'a Condition) -> Vec<Bound<'a>> {
    let mut found = Vec::new();
    for comparison in condition.comparisons() {
        found.extend(bound(rule, comparison));
        for operand in comparison.operands() {
            let is_plain = Selector { tenant: None, ..operand.selector.clone() } == Selector::default();
            if let (Measure::Recovery { condition, .. }, true) = (&operand.measure, is_plain) {
                let (inner, tenant) = (bounds(rule, condition), operand.selector.tenant.as_deref());
                found.extend(inner.into_iter().map(|bound| Bound { tenant: bound.tenant.or(tenant), ..bound }));
            }
        }
    }
    found
}

fn bound<'a>(rule: &'a Rule, comparison: &'a Comparison) -> Option<Bound<'a>> {
    let (left, right) = (&comparison.left, &comparison.right);
    let (measured, constant) = if right.operands.is_empty() { (left, right) } else { (right, left) };
    let ([operand], []) = (&measured.operands[..], &constant.operands[..]) else { return None };
    let Measure::Statistic(metric, statistic) = operand.measure else { return None };
    // A chart shows all of a stage's requests, so a limit on one model's or one turn's is not its own.
    let Selector { baseline: false, stage, target, tenant, model: None, dataset: None, turn: None } = &operand.selector
    else {
        return None;
    };
    let value = constant.formula.evaluate(&[]);
    let is_a_level = !matches!(statistic, Statistic::Sd | Statistic::Count);
    (is_a_level && measured.formula.is_variable() && value.is_finite()).then(|| Bound {
        metric,
        statistic,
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
        let (result, all) = (fixture::result(), of_plan(suite.scenarios.first(), None));
        let bounds = all.iter().filter(|bound| bound.metric == RequestMetric::Ttft).collect_vec();
        let limits = over_time(&bounds, &statistics(&bounds), &result.scenarios[1].stages.iter().collect_vec(), 0.0);
        assert_eq!(limits.iter().map(|limit| limit.look).collect_vec(), ["amber", "teal", "violet"]);
        let (calm, peak) = ((0.0, 2.0), (2.0, 4.0));
        assert_eq!(
            limits.iter().map(|limit| (limit.label.as_str(), &limit.spans[..])).collect_vec(),
            [("max limit 1s", &[calm][..]), ("p50 limit 2s", &[calm, peak]), ("p99 limit 3s", &[peak])]
        );
    }
}
