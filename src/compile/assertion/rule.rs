//! `assert`, `require` and `abort if` lines, and the slos that they name.

use std::collections::HashSet;
use std::time::Duration;

use super::context::{RuleContext, ScenarioParts, Within};
use crate::compile::expression::evaluate::{Evaluator, Mode};
use crate::compile::problems::Checked;
use crate::compile::schema::value_type as types;
use crate::compile::scope::Scope;
use crate::plan::Rule;
use crate::syntax::{Block, Expr, MAX_DEPTH, RuleLine, Statement, Verb, Word};

/// What a rule costs, in steps.
const RULE_STEPS: usize = 40;

/// Gathers the rules of one scenario.
pub struct Rules<'a> {
    scope: &'a Scope<'a>,
    parts: Option<&'a ScenarioParts<'a>>,
    pub found: Vec<(Verb, Rule)>,
    /// An slo that is reached twice in the same way adds its rules once.
    expanded: HashSet<Expansion<'a>>,
    open_slos: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct Expansion<'a> {
    slo: String,
    stage: Option<&'a str>,
    tenant: Option<&'a str>,
    verb: &'static str,
    window: Option<Duration>,
}

/// What a line that names an slo passes on to the lines of that slo.
#[derive(Clone, Copy)]
struct Usage<'a> {
    stage: Option<&'a str>,
    tenant: Option<&'a str>,
    verb: Verb,
    every: Option<&'a Expr>,
}

impl<'a> Rules<'a> {
    pub fn new(scope: &'a Scope<'a>, parts: Option<&'a ScenarioParts<'a>>) -> Self {
        Self { scope, parts, found: Vec::new(), expanded: HashSet::new(), open_slos: Vec::new() }
    }

    pub fn add(&mut self, line: &'a RuleLine, stage: Option<&'a str>, tenant: Option<&'a str>) {
        self.add_as(line, Usage { stage, tenant, verb: line.verb, every: None });
    }

    fn add_as(&mut self, line: &'a RuleLine, usage: Usage<'a>) {
        if !self.scope.compilation.should_stop() {
            let added = self.try_add(line, usage);
            self.scope.ok_or_report(added);
        }
    }

    fn try_add(&mut self, line: &'a RuleLine, usage: Usage<'a>) -> Checked<()> {
        let scope = self.scope;
        scope.compilation.spend(RULE_STEPS + self.parts.map_or(0, |parts| parts.stages.len() / 8), &line.span)?;
        let verb = if line.verb == Verb::Abort { Verb::Abort } else { usage.verb };
        let every = match (&line.every, usage.every.filter(|_| verb != Verb::Abort)) {
            (Some(inner), Some(outer)) => {
                let error = inner.span.error("this line has its own `every`, so its slo cannot be used under another");
                return Err(error.help(format!("the other is at {}", outer.span.place())).into());
            }
            (own, outer) => own.as_ref().or(outer),
        };
        let window = every.map(|every| types::WINDOW.read(scope, "the window of `every`", every)).transpose()?;
        if let Some(name) = line.condition.as_name()
            && let Some(slo) = scope.names.slos.get(&name.text)
        {
            return self.expand(name, &slo.item, Usage { verb, every, ..usage }, window);
        }
        let within = if window.is_some() { Within::Window } else { Within::Whole };
        let context = RuleContext { parts: self.parts, stage: usage.stage, tenant: usage.tenant, verb, within };
        let condition = Evaluator::new(scope, Mode::Rule(context)).condition(&line.condition)?;
        let prefix = every.map(|every| format!("every {}: ", every.span.one_line())).unwrap_or_default();
        let text = prefix + &line.condition.span.one_line();
        let quote = line.span.quote();
        scope.compilation.spend((text.len() + quote.lines.len()) / 8, &line.span)?;
        let (stage, tenant) = (usage.stage.map(String::from), usage.tenant.map(String::from));
        self.found.push((verb, Rule { text, quote, stage, tenant, every: window, condition }));
        Ok(())
    }

    fn expand(&mut self, name: &Word, slo: &'a Block, usage: Usage<'a>, window: Option<Duration>) -> Checked<()> {
        let refuse = |message: String| Err(name.span.error(message).into());
        if usage.verb == Verb::Abort {
            return refuse("`abort if` takes a comparison, not an slo".to_owned());
        }
        if self.open_slos.contains(&name.text) {
            return refuse(format!("the slo `{}` includes itself", name.text));
        }
        if self.open_slos.len() == MAX_DEPTH {
            return refuse(format!("slos nest deeper than the limit of {MAX_DEPTH} levels"));
        }
        if self.expanded.insert(Expansion {
            slo: name.text.clone(),
            stage: usage.stage,
            tenant: usage.tenant,
            verb: usage.verb.keyword(),
            window,
        }) {
            self.open_slos.push(name.text.clone());
            slo_lines(slo).for_each(|line| self.add_as(line, usage));
            self.open_slos.pop();
        }
        Ok(())
    }
}

pub fn slo_lines(slo: &Block) -> impl Iterator<Item = &RuleLine> {
    slo.body.iter().filter_map(|statement| match statement {
        Statement::Rule(line) if line.verb != Verb::Require => Some(line),
        _ => None,
    })
}
