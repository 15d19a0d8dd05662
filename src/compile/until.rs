//! Refuses `until = decided` where the first part of a stage cannot speak for the rest.

use crate::plan::{Load, Operand, Relation, Rule, Scenario, Stage};
use crate::syntax::Diagnostic;

/// `has_confidence` is whether the key is written, even with a wrong value.
pub fn problems(plan: &Scenario, has_confidence: bool) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (index, stage) in plan.stages.iter().enumerate().filter(|(_, stage)| stage.until_decided) {
        if let Some(error) = stage_error(plan, stage, has_confidence) {
            errors.push(error.at(stage.quote.clone()));
            continue;
        }
        let rules = plan.assertions.iter().filter(|rule| rule.sees(stage));
        errors.extend(rules.filter_map(|rule| Some(rule_error(plan, index, rule)?.at(rule.quote.clone()))));
    }
    errors
}

fn stage_error(plan: &Scenario, stage: &Stage, has_confidence: bool) -> Option<Diagnostic> {
    let is_constant =
        matches!(&stage.load, Load::Rate { curve, .. } | Load::Concurrency { curve } if curve.formula.is_constant());
    let (message, help) = if !has_confidence {
        ("needs the scenario to have a `confidence`", "add `confidence = 95%`")
    } else if stage.warmup {
        ("does not apply to a warm-up", "give the warm-up a fixed `duration` or `requests`")
    } else if !is_constant {
        ("needs a constant `rate` or `concurrency`", "an early stop would leave a part of this load untested")
    } else if !plan.assertions.iter().any(|rule| rule.sees(stage)) {
        ("needs an assertion that sees this stage", "add one, or leave out `until`")
    } else {
        return None;
    };
    Some(Diagnostic::error(format!("`until = decided` {message}")).help(help))
}

/// `index` is that of the stage that may stop early.
fn rule_error(plan: &Scenario, index: usize, rule: &Rule) -> Option<Diagnostic> {
    let stage = &plan.stages[index];
    let refuse = |why: &str, help: &str| {
        Some(Diagnostic::error(format!("stage `{}` has `until = decided`, but {why}", stage.name)).help(help))
    };
    let own = || rule.condition.outer_operands().filter(|operand| rule.operand_sees(operand, stage));
    let is_pooled = |operand: &Operand| plan.stages.iter().filter(|it| rule.operand_sees(operand, it)).count() > 1;
    if let Some(Operand { text, .. }) = own().find(|operand| is_pooled(operand)) {
        let why = format!("`{text}` is over several stages, and would depend on when that one stopped");
        return refuse(&why, "move the assertion into each stage");
    }
    if let Some(later) = plan.stages[index + 1..].iter().find(|later| rule.sees(later)) {
        let why = format!("this assertion cannot be decided before stage `{}` has run", later.name);
        return refuse(&why, "put `until` on the last stage that it sees");
    }
    let names_target = rule.condition.outer_operands().any(|it| !it.selector.baseline && it.selector.target.is_some());
    if names_target && plan.targets.len() > 1 && plan.interleave.is_none() {
        return refuse(
            "this assertion names a target, and the targets run one after another",
            "add `interleave = 20s`",
        );
    }
    let help = "assert a percentile, a mean, a share or a throughput, or leave out `until`";
    if rule.every.is_some() {
        return refuse("`every` is decided only by the last window", help);
    }
    if let Some(Operand { text, .. }) = own().find(|operand| !operand.measure.has_interval()) {
        return refuse(&format!("`{text}` has no confidence interval, so only the whole stage decides it"), help);
    }
    let has_equality = rule.condition.comparisons().iter().any(|it| it.relation == Relation::Equal);
    if has_equality { refuse("only the whole stage decides `==` and `!=`", help) } else { None }
}
