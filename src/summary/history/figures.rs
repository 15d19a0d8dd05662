//! Which figures a history keeps of a scenario, and their names.

use itertools::{Itertools, iproduct};

use crate::plan::{Condition, Load, Measure, Operand, RequestMetric, Scenario, Selector, ServerStatistic};
use crate::plan::{Statistic, Total};
use crate::query::Scope;
use crate::verdict::history::canonical_selector;
use crate::verdict::place;

const HEADLINE: [Measure; 10] = [
    Measure::Statistic(RequestMetric::Ttft, Statistic::Percentile(50.0)),
    Measure::Statistic(RequestMetric::Ttft, Statistic::Percentile(95.0)),
    Measure::Statistic(RequestMetric::Ttft, Statistic::Percentile(99.0)),
    Measure::Statistic(RequestMetric::Tpot, Statistic::Mean),
    Measure::Statistic(RequestMetric::Tpot, Statistic::Percentile(95.0)),
    Measure::Statistic(RequestMetric::Latency, Statistic::Percentile(50.0)),
    Measure::Statistic(RequestMetric::Latency, Statistic::Percentile(95.0)),
    Measure::Total(Total::Throughput),
    Measure::Total(Total::OutputThroughput),
    Measure::Total(Total::ErrorRate),
];

/// Each figure once: those that assertions name, in the run or in its baseline, and then the other headline figures.
/// Also gives how many are asserted.
pub fn kept_figures(plan: &Scenario) -> (Vec<Operand>, usize) {
    let mut kept = Kept { plan, operands: Vec::new() };
    place(plan).iter().for_each(|placed| kept.add_operands(&placed.rule.condition, &placed.scope));
    let asserted = kept.operands.len();
    let searches = plan.stages.iter().filter(|stage| matches!(stage.load, Load::Search(_))).collect_vec();
    for (target, search) in iproduct!(&plan.targets, searches) {
        kept.add(&Scope::new(&target.name, Some(&search.name)), &Measure::Capacity, "");
    }
    for (target, measure) in iproduct!(&plan.targets, &HEADLINE) {
        kept.add(&Scope::new(&target.name, None), measure, "");
    }
    (kept.operands, asserted)
}

struct Kept<'a> {
    plan: &'a Scenario,
    operands: Vec<Operand>,
}

impl Kept<'_> {
    fn add_operands(&mut self, condition: &Condition, around: &Scope) {
        for operand in condition.outer_operands() {
            let scope = around.narrowed(&operand.selector);
            self.add(&scope, &operand.measure, &operand.text);
            if let Measure::Recovery { condition, .. } = &operand.measure {
                self.add_operands(condition, &scope);
            }
        }
    }

    fn add(&mut self, scope: &Scope, measure: &Measure, written: &str) {
        let selector = canonical_selector(self.plan, &scope.selector(), measure);
        if !self.operands.iter().any(|it| it.selector == selector && it.measure.means_the_same(measure)) {
            let text = prefixes(&selector) + &measure_name(measure, written);
            self.operands.push(Operand { text, selector, measure: measure.clone() });
        }
    }
}

/// `target("a").stage("peak").`
fn prefixes(Selector { baseline: _, target, stage, tenant, model, dataset, turn }: &Selector) -> String {
    let named = [("target", target), ("stage", stage), ("tenant", tenant), ("model", model), ("dataset", dataset)];
    let named = named.into_iter().filter_map(|(kind, name)| Some(format!("{kind}(\"{}\").", name.as_ref()?)));
    named.chain(turn.map(|turn| format!("turn({turn})."))).collect()
}

/// A measure that holds a condition is named as it was `written`, from its function on.
fn measure_name(measure: &Measure, written: &str) -> String {
    let call = |function: &str| written.find(&format!("{function}(")).map_or(written, |at| &written[at..]).to_owned();
    match measure {
        Measure::Statistic(metric, statistic) => format!("{}.{}", metric.name(), statistic.name()),
        Measure::OfRequest(metric) => metric.name().to_owned(),
        Measure::Total(total) => total.name().to_owned(),
        Measure::OfKind(total, kind) => format!("{}(\"{}\")", total.name(), kind.name()),
        Measure::Capacity => "capacity".to_owned(),
        Measure::Server { name, statistic } => {
            let statistic = match statistic {
                ServerStatistic::Gauge(statistic) => statistic.name(),
                ServerStatistic::Increase => "increase".to_owned(),
                ServerStatistic::Rate => "rate".to_owned(),
            };
            format!("server(\"{name}\").{statistic}")
        }
        Measure::Attainment(_) => call("attainment"),
        Measure::Goodput(_) => call("goodput"),
        Measure::Recovery { .. } => call("recovery"),
    }
}
