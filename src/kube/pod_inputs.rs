//! Finds the places where a scenario reads an environment variable or a file.
//!
//! Only the pods have those, so the controller's sandboxed compiler reports an error at each such place. These errors
//! say nothing about the scenario, and the workers check the same places again before any load.

use std::path::Path;

use super::source::SCENARIO_FILE;
use crate::compile::names_file;
use crate::syntax::{self, Entry, Expr, ExprKind, Quote, Source, Statement};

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
                places.extend(names_file(&key.text).then(|| value.span.quote()));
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
            let reads_input = matches!(&segments[..], [call]
                if ["env", "json_schema"].contains(&call.name.text.as_str()) && call.arguments.is_some());
            places.extend(reads_input.then(|| expr.span.quote()));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_keys_that_name_a_file_are_left_to_the_pods() {
        let text = r#"scenario a {
            target { model = "m"; tokenizer = "t"; ca_cert = "ca"; client_cert = "me" }
            dataset file { path = "rows"; prompt_field = "text" }
        }"#;
        let quoted: Vec<_> = places(text, &[]).iter().map(|it| it.lines[it.start + 1..it.end - 1].to_owned()).collect();
        assert_eq!(quoted, ["t", "ca", "me", "rows"]);
    }
}
