//! Finds the places where a scenario reads an environment variable or a file.
//!
//! Only the pods have those, so the controller's sandboxed compiler reports an error at each such place. These errors
//! say nothing about the scenario, and the workers check the same places again before any load.

use std::path::Path;

use super::source::SCENARIO_FILE;
use crate::syntax::{self, Entry, Expr, ExprKind, Quote, Source, Statement};

/// The keys whose value names a file.
const FILE_KEYS: [&str; 4] = ["path", "ca_cert", "client_cert", "tokenizer"];

/// `params` are the names and values of `--set`.
pub fn places(text: &str, params: &[(String, String)]) -> Vec<Quote> {
    let mut places = Vec::new();
    let statements = syntax::parse(&Source::new(SCENARIO_FILE, Path::new(""), text)).unwrap_or_default();
    in_statements(&statements, &mut places);
    for (name, value) in params {
        if let Ok(expr) = syntax::parse_expression(&Source::new(&format!("--set {name}"), Path::new(""), value.trim()))
        {
            in_expr(&expr, &mut places);
        }
    }
    places
}

fn in_statements(statements: &[Statement], places: &mut Vec<Quote>) {
    for statement in statements {
        match statement {
            Statement::Entry(Entry { key, value }) => {
                places.extend(FILE_KEYS.contains(&key.text.as_str()).then(|| value.span.quote()));
                in_expr(value, places);
            }
            Statement::Param(entry) => in_expr(&entry.value, places),
            Statement::Block(block) => in_statements(&block.body, places),
            Statement::Rule(rule) => rule.every.iter().chain([&rule.condition]).for_each(|expr| in_expr(expr, places)),
            Statement::Import(_) | Statement::Mention { .. } => {}
        }
    }
}

fn in_expr(expr: &Expr, places: &mut Vec<Quote>) {
    let children: Vec<&Expr> = match &expr.form {
        ExprKind::Path(segments) => {
            let is_env_call = matches!(&segments[..], [call] if call.name.text == "env" && call.arguments.is_some());
            places.extend(is_env_call.then(|| expr.span.quote()));
            segments.iter().flat_map(|segment| segment.arguments.iter().flatten()).collect()
        }
        ExprKind::List(items) => items.iter().collect(),
        ExprKind::Map(entries) => entries.iter().map(|entry| &entry.value).collect(),
        ExprKind::Negative(inner) | ExprKind::Not(inner) => vec![inner],
        ExprKind::Chain(first, rest) => rest.iter().map(|(_, operand)| operand).chain([&**first]).collect(),
        ExprKind::Number(_) | ExprKind::Text(_) | ExprKind::Setting(_) | ExprKind::Argument(_) => Vec::new(),
    };
    children.into_iter().for_each(|child| in_expr(child, places));
}
