//! Runs the pest grammar and turns its pairs into statements.

use std::rc::Rc;

use pest::Parser;
use pest::error::Error;
use pest::iterators::{Pair, Pairs};

use super::ast::{Block, Expr, RuleLine, Statement, Verb};
use super::diagnostic::Diagnostic;
use super::expression::{entry, expression};
use super::grammar::{Grammar, Parsed, Rule, child, children, span, word};
use super::parse_error::{check_nesting, explain, separable_line};
use super::source::Source;

pub fn parse(source: &Rc<Source>) -> Result<Vec<Statement>, Vec<Diagnostic>> {
    check_nesting(source).map_err(|error| vec![*error])?;
    let pairs = Grammar::parse(Rule::file, &source.text).map_err(|error| syntax_errors(source, error))?;
    let mut errors = Vec::new();
    let statements = statements(source, pairs, &mut errors);
    if errors.is_empty() { Ok(statements) } else { Err(errors) }
}

/// pest stops at the first error. To find more, its line is blanked and the text is parsed again.
fn syntax_errors(source: &Rc<Source>, mut error: Error<Rule>) -> Vec<Diagnostic> {
    const MAX_ERRORS: usize = 10;
    let mut text = source.text.clone();
    let mut errors = vec![explain(source, &error)];
    while let Some(line) = separable_line(&text, &error).filter(|_| errors.len() < MAX_ERRORS) {
        text.replace_range(line.clone(), &" ".repeat(line.len()));
        let Err(next) = Grammar::parse(Rule::file, &text) else { break };
        errors.push(explain(source, &next));
        error = next;
    }
    errors
}

/// Parses a text that is one expression, such as the value of a `--set`.
pub fn parse_expression(source: &Rc<Source>) -> Parsed<Expr> {
    expression(source, child(&mut run(Rule::lone_expression, source)?))
}

pub(super) fn run(rule: Rule, source: &Rc<Source>) -> Parsed<Pairs<'_, Rule>> {
    check_nesting(source)?;
    Grammar::parse(rule, &source.text).map_err(|error| Box::new(explain(source, &error)))
}

fn statements(source: &Rc<Source>, pairs: Pairs<Rule>, errors: &mut Vec<Diagnostic>) -> Vec<Statement> {
    let mut found = Vec::new();
    for pair in pairs {
        let statement = match pair.as_rule() {
            Rule::import => word(source, &child(&mut children(pair))).map(Statement::Import),
            Rule::param => entry(source, pair).map(Statement::Param),
            Rule::assignment => entry(source, pair).map(Statement::Entry),
            Rule::assert => rule(source, Verb::Assert, pair),
            Rule::require => rule(source, Verb::Require, pair),
            Rule::abort => rule(source, Verb::Abort, pair),
            Rule::block => block(source, pair, errors),
            Rule::mention => mention(source, pair),
            _ => continue,
        };
        match statement {
            Ok(statement) => found.push(statement),
            Err(error) => errors.push(*error),
        }
    }
    found
}

fn mention(source: &Rc<Source>, pair: Pair<Rule>) -> Parsed<Statement> {
    let mut parts = children(pair);
    Ok(Statement::Mention { keyword: word(source, &child(&mut parts))?, name: word(source, &child(&mut parts))? })
}

fn rule(source: &Rc<Source>, verb: Verb, pair: Pair<Rule>) -> Parsed<Statement> {
    let start = span(source, &pair);
    let mut parts = children(pair).peekable();
    let every = parts.next_if(|part| part.as_rule() == Rule::every);
    let every = every.map(|every| expression(source, child(&mut children(every)))).transpose()?;
    let condition = expression(source, child(&mut parts))?;
    Ok(Statement::Rule(RuleLine { verb, every, span: start.to(&condition.span), condition }))
}

fn block(source: &Rc<Source>, pair: Pair<Rule>, errors: &mut Vec<Diagnostic>) -> Parsed<Statement> {
    let mut parts = pair.into_inner();
    let keyword = word(source, &child(&mut parts))?;
    let (mut name, mut kind) = (None, None);
    for part in parts.by_ref().take_while(|part| part.as_rule() != Rule::open_brace) {
        match part.as_rule() {
            Rule::kind => kind = Some(word(source, &child(&mut children(part)))?),
            _ => name = Some(word(source, &part)?),
        }
    }
    let header = keyword.span.to(&kind.as_ref().or(name.as_ref()).unwrap_or(&keyword).span);
    Ok(Statement::Block(Block { keyword, name, kind, header, body: statements(source, parts, errors) }))
}
