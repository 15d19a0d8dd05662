//! Lays new assertions over the plan of a saved run, and refuses what that run cannot answer.

use itertools::Itertools;

use super::baseline::workload_difference;
use super::logic::unspelt;
use crate::plan::{Load, Rule, Scenario, Stage};
use crate::syntax::Diagnostic;

/// The load, targets and datasets of `saved` with the assertions and confidence of `written`, and a warning if the
/// load that is written is not the one that was sent.
pub fn amend(saved: &Scenario, written: &Scenario) -> Result<(Scenario, Option<String>), Vec<Diagnostic>> {
    let mut refusals: Vec<_> = written.assertions.iter().filter_map(|rule| unknown_name(saved, rule)).collect();
    refusals.extend(written.stages.iter().filter_map(|stage| changed_search(saved, written, stage)));
    refusals.extend(written.aborts.iter().filter(|rule| !saved.aborts.iter().any(|it| same(it, rule))).map(|rule| {
        Diagnostic::error("the saved run did not have this `abort if`, which acts only while a run goes")
            .at(rule.quote.clone())
            .help("run the scenario again, or write it as `assert every 10s: ...`")
    }));
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let warning = workload_difference(written, saved, None)
        .map(|difference| format!("this is the saved run's load, and not the one now written: {difference}"));
    let (assertions, confidence) = (written.assertions.clone(), written.confidence);
    Ok((Scenario { assertions, confidence, quote: written.quote.clone(), ..saved.clone() }, warning))
}

fn same(a: &Rule, b: &Rule) -> bool {
    (unspelt(&a.condition), a.every, &a.stage) == (unspelt(&b.condition), b.every, &b.stage)
}

fn unknown_name(saved: &Scenario, rule: &Rule) -> Option<Diagnostic> {
    let operands = rule.condition.operands();
    let selectors = operands.iter().map(|operand| &operand.selector).filter(|selector| !selector.baseline);
    let refusal = |kind: &str, named: Vec<&String>, known: Vec<&String>| {
        let name = named.into_iter().find(|name| !known.contains(name))?;
        let known = known.iter().map(|name| format!("`{name}`")).join(", ");
        let message = format!("the saved run of `{}` has no {kind} `{name}`", saved.name);
        Some(Diagnostic::error(message).at(rule.quote.clone()).help(format!("it has {known}")))
    };
    let stages = rule.stage.iter().chain(selectors.clone().flat_map(|it| &it.stage)).collect();
    let targets = selectors.flat_map(|it| &it.target).collect();
    refusal("stage", stages, saved.stages.iter().map(|it| &it.name).collect())
        .or_else(|| refusal("target", targets, saved.targets.iter().map(|it| &it.name).collect()))
}

/// A search chose each probe by the verdict on the last, so other requirements would have sent other loads.
fn changed_search(saved: &Scenario, written: &Scenario, stage: &Stage) -> Option<Diagnostic> {
    let Load::Search(search) = &stage.load else { return None };
    let message = match saved.stage(&stage.name).map(|stage| &stage.load) {
        Some(Load::Search(ran)) => {
            let within = |some: &[Rule], all: &[Rule]| some.iter().all(|a| all.iter().any(|b| same(a, b)));
            if !within(&search.requirements, &ran.requirements) || !within(&ran.requirements, &search.requirements) {
                format!("search `{}` ran with other `require` lines", stage.name)
            } else if saved.confidence != written.confidence {
                format!("search `{}` ran with another `confidence`", stage.name)
            } else {
                return None;
            }
        }
        _ => format!("the saved run of `{}` has no search `{}`", saved.name, stage.name),
    };
    Some(Diagnostic::error(message).at(stage.quote.clone()).help("its probes would differ, so run the scenario again"))
}
