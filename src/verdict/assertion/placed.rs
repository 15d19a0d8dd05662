//! A rule with the scope that it stands in.

use crate::plan::{Condition, Measure, Rule, Scenario};
use crate::query::Scope;

/// The scope is that of its operands, unless they name another.
#[derive(Clone)]
pub struct Placed<'a> {
    pub rule: &'a Rule,
    pub scope: Scope,
}

/// Each assertion once for each target, or just once if it names the target of every operand.
pub fn place(plan: &Scenario) -> Vec<Placed<'_>> {
    let mut placed = Vec::new();
    for rule in &plan.assertions {
        let count = if leaves_target_open(&rule.condition) { plan.targets.len() } else { 1 };
        let scopes = plan.targets.iter().take(count).map(|target| Scope::new(&target.name, rule.stage.as_deref()));
        placed.extend(scopes.map(|scope| Placed { rule, scope }));
    }
    placed
}

impl Placed<'_> {
    /// The target that it is judged for, if it is judged for each.
    pub fn own_target(&self) -> Option<&str> {
        leaves_target_open(&self.rule.condition).then_some(&self.scope.target)
    }
}

fn leaves_target_open(condition: &Condition) -> bool {
    condition.outer_operands().any(|operand| match &operand.measure {
        _ if operand.selector.target.is_some() => false,
        Measure::Recovery { condition, .. } => leaves_target_open(condition),
        _ => true,
    })
}
