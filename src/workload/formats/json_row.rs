//! Parses one JSON row, and passes over the fields that are not used. A decoded number takes forty times its text.

use std::fmt;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};

use super::fields::{self, ExpectedFields};

/// The value at the start of `text`, if there is one, and its length.
pub fn parse(text: &str, expected: &ExpectedFields, may_hold_rows: bool) -> (Option<serde_json::Result<Value>>, usize) {
    if expected.used.is_none() || !text.starts_with('{') {
        return first::<Value>(text);
    }
    let (raw, length) = first::<&RawValue>(text);
    let decoded = raw.map(|raw| {
        let raw = raw?.get();
        let row = Deserializer::from_str(raw).deserialize_map(UsedFields(expected))?;
        // An object around the rows, or a table in one of pandas' layouts, needs all its fields.
        let is_a_row = fields::find(&row, &expected.names).is_some_and(|(_, field)| !field.is_object());
        if may_hold_rows && !is_a_row { serde_json::from_str(raw) } else { Ok(row) }
    });
    (decoded, length)
}

fn first<'a, T: serde::Deserialize<'a>>(text: &'a str) -> (Option<serde_json::Result<T>>, usize) {
    let mut values = Deserializer::from_str(text).into_iter();
    (values.next(), values.byte_offset())
}

struct UsedFields<'e>(&'e ExpectedFields<'e>);

impl<'de> Visitor<'de> for UsedFields<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut row = Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            let value = match self.0.uses(&name) {
                true => fields.next_value()?,
                false if ["null", "\"\""].contains(&fields.next_value::<&RawValue>()?.get()) => Value::Null,
                false => ExpectedFields::NOT_DECODED,
            };
            row.insert(name, value);
        }
        Ok(row.into())
    }
}
