//! Sorts the statements of a scenario, a stage, a tenant or a search by what they are.

use super::dataset::Choice;
use super::keys::{out_of_place, repeated};
use super::schema::key::KeyInfo;
use super::schema::scenario::{DATASET, STAGE_DATASET};
use super::scope::Scope;
use crate::syntax::{Block, Entry, Expr, RuleLine, Span, Statement, Verb};

#[derive(Default)]
pub struct Statements<'a> {
    pub entries: Vec<&'a Entry>,
    pub dataset: Option<Choice<'a>>,
    pub rules: Vec<&'a RuleLine>,
    /// Only a stage has these.
    pub tenants: Vec<(&'a Block, Statements<'a>)>,
    /// Only a scenario has these.
    pub stages: Vec<(&'a Block, Statements<'a>)>,
    pub matrix: Option<&'a Block>,
    pub target: Option<&'a Block>,
}

impl<'a> Statements<'a> {
    pub fn of(scope: &Scope, block: &'a Block) -> Self {
        let kind = block.keyword.text.as_str();
        let mut body = Self::default();
        let mut dataset_span: Option<Span> = None;
        for statement in &block.body {
            match body.take(scope, kind, statement) {
                Some(_) if let Some(first) = &dataset_span => {
                    let error = repeated(&format!("this {kind} already has a dataset"), &statement.span(), first);
                    scope.report(error.help("to use several, make a `mix`"));
                }
                Some(choice) => (body.dataset, dataset_span) = (Some(choice), Some(statement.span())),
                None => {}
            }
        }
        body
    }

    /// Adds a statement to its group. One that chooses a dataset is returned instead.
    fn take(&mut self, scope: &Scope, kind: &str, statement: &'a Statement) -> Option<Choice<'a>> {
        let report_misplaced = || scope.report(out_of_place(statement, &format!("a {kind}")));
        let dataset_key = if kind == "scenario" { DATASET.name } else { STAGE_DATASET.name };
        match statement {
            Statement::Entry(entry) if entry.key.text == dataset_key => {
                return Some(Choice::Named(entry.value.clone()));
            }
            Statement::Entry(entry) => self.entries.push(entry),
            Statement::Mention { keyword, name } if keyword.text == dataset_key => {
                return Some(Choice::Named(Expr::name(name.clone())));
            }
            Statement::Rule(line) if line.verb != Verb::Require || kind == "search" => self.rules.push(line),
            Statement::Block(block) => match (block.keyword.text.as_str(), kind) {
                ("dataset", _) => return Some(Choice::Inline(block)),
                ("stage" | "search", "scenario") => self.stages.push((block, Self::of(scope, block))),
                ("tenant", "stage") => self.tenants.push((block, Self::of(scope, block))),
                ("matrix", "scenario") => set_once(scope, &mut self.matrix, block),
                ("target", "scenario") => set_once(scope, &mut self.target, block),
                _ => report_misplaced(),
            },
            _ => report_misplaced(),
        }
        None
    }

    pub fn entry(&self, key: &KeyInfo) -> Option<&'a Entry> {
        self.entries.iter().copied().find(|entry| entry.key.text == key.name)
    }
}

fn set_once<'a>(scope: &Scope, slot: &mut Option<&'a Block>, block: &'a Block) {
    let keyword = &block.keyword.text;
    if block.name.is_some() || block.kind.is_some() {
        scope.report(block.header.error(format!("expected `{keyword} {{ ... }}`, with no name")));
    }
    match slot {
        Some(first) => {
            scope.report(repeated(
                &format!("this scenario already has a `{keyword}` block"),
                &block.header,
                &first.header,
            ));
        }
        None => *slot = Some(block),
    }
}
