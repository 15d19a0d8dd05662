//! The combinations of a scenario's `matrix`.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::expression::evaluate::constant;
use super::expression::value::Value;
use super::keys::{only_entries, repeated};
use super::problems::Checked;
use super::schema::lookup::reserved;
use super::scope::Scope;
use crate::syntax::{Block, Entry, without_credentials};

const MAX_CASES: usize = 10_000;

/// Each name with its values.
#[derive(Default)]
pub struct Matrix(Vec<(String, Vec<Value>)>);

impl Matrix {
    pub fn read(scope: &Scope, block: &Block) -> Option<Self> {
        let mut seen = HashMap::new();
        let axes = only_entries(scope, &block.body, "a matrix").into_iter().map(|entry| {
            let key = &entry.key;
            if let Some(first) = seen.insert(&key.text, &key.span) {
                scope.report(repeated(&format!("`{}` is set twice", key.text), &key.span, first));
            }
            Some((key.text.clone(), scope.ok_or_report(axis(scope, entry))?))
        });
        let matrix = Self(axes.collect_vec().into_iter().collect::<Option<_>>()?);
        let message = match matrix.len() {
            _ if block.body.is_empty() => "this matrix is empty; give it a list such as `users = [1, 8]`",
            ..=MAX_CASES => return Some(matrix),
            _ => "this matrix has more cases than the limit of 10,000",
        };
        scope.report(block.header.error(message));
        None
    }

    pub fn len(&self) -> usize {
        self.0.iter().fold(1, |count, (_, values)| count.saturating_mul(values.len()))
    }

    /// The last name changes fastest.
    pub fn case(&self, index: usize) -> IndexMap<String, Value> {
        let mut stride = self.len();
        let pick = |(name, values): &(String, Vec<Value>)| {
            stride /= values.len();
            (name.clone(), values[index / stride % values.len()].clone())
        };
        self.0.iter().map(pick).collect()
    }
}

/// How a value appears in the name of its case.
pub fn label(value: &Value) -> String {
    without_credentials(&value.to_string()).replace(char::is_control, " ")
}

fn axis(scope: &Scope, entry: &Entry) -> Checked<Vec<Value>> {
    let name = &entry.key.text;
    if let Some(error) = reserved(&entry.key) {
        return Err(error.into());
    }
    if scope.names.datasets.contains_key(name) {
        return Err(entry.key.span.error(format!("`{name}` already names a dataset")).into());
    }
    let set = scope.set_by_flag(entry)?;
    let expr = set.as_ref().unwrap_or(&entry.value);
    let values = match constant(scope, expr)? {
        Value::List(values) if !values.is_empty() => values,
        Value::List(_) => return Err(expr.span.error(format!("`{name}` has no values, so no case would run")).into()),
        single if set.is_some() => vec![single],
        Value::Word(word) => return Err(scope.unknown_name(&word, false)),
        other => {
            let message = format!("`{name}` must be a list, such as `[1, 8]`, found {}", other.describe());
            return Err(expr.span.error(message).into());
        }
    };
    match values.iter().map(label).duplicates().next() {
        Some(twice) => Err(expr.span.error(format!("`{name}` has the value `{twice}` twice")).into()),
        None => Ok(values),
    }
}
