//! A dataset's `template`, which makes a prompt from a row. The row is only data: no text in it is ever evaluated.

use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{UndefinedBehavior, context};
use serde_json::{Value, json};

use crate::workload::formats::{MAX_ROW_BYTES, RowError, fields};
use crate::workload::template::Template;

pub struct RowTemplate {
    template: Template,
    /// The fields of `row` that it names.
    pub field_names: Vec<String>,
    /// It may read other fields too, as in `row[name]`, `row | tojson` or `row.items()`.
    pub uses_whole_row: bool,
}

impl RowTemplate {
    pub fn new(source: &str) -> Result<Self, String> {
        let template = Template::compile(source, |environment| {
            environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        });
        let template = template.map_err(|error| format!("`template` does not compile: {error}"))?;
        if let Some(name) = template.variables().filter_map(|path| path.split('.').next()).find(|name| *name != "row") {
            return Err(format!("`template` uses `{name}`; a row's fields are written `row.{name}`"));
        }
        let field_names = template.variables().filter_map(|path| path.split('.').nth(1)).dedup();
        let field_names = field_names.map(String::from).collect();
        let uses_whole_row =
            template.variables().any(|path| ["row", "row.items", "row.values", "row.get"].contains(&path));
        Ok(Self { field_names, uses_whole_row, template })
    }

    pub fn render(&self, value: &Value) -> Result<String, RowError> {
        let mut row = if value.is_string() { json!({ "text": value }) } else { value.clone() };
        let mut lacks_a_field = false;
        if let Some(object) = row.as_object_mut() {
            // A null would be printed as `None`.
            object.retain(|_, field| !field.is_null());
            // The template may spell a name differently from the file.
            for name in &self.field_names {
                let field = fields::find(value, &[name]).map(|(_, field)| field).filter(|field| !field.is_null());
                object.extend(field.map(|field| (name.clone(), field.clone())));
                lacks_a_field |= !object.contains_key(name);
            }
        }
        match self.template.render(context! { row => Serde(row) }) {
            Ok(text) if text.len() <= MAX_ROW_BYTES => Ok(text),
            Ok(_) => Err(RowError::Malformed("`template` makes more than 64 MiB of it".into())),
            Err(error) if lacks_a_field && error.is_undefined_value() => {
                Err(RowError::Dropped("without a field that `template` uses"))
            }
            Err(error) => Err(RowError::Malformed(format!("`template` fails on it: {error}"))),
        }
    }
}
