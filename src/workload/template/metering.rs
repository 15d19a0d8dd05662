//! The filters that make a template pay fuel for the values that it uses.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, Tuple, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};

/// Charges for every item at every depth, and makes a plain copy. A copy cannot be lazy or contain itself.
pub const COPY: &str = "_copy";
/// Charges for the length of a string or a list that is about to be indexed, as minijinja does for any filter's result.
pub const INDEX: &str = "_index";
/// Refuses a large argument of a filter that reads it again for each item.
pub const SMALL: &str = "_small";

const MAX_DEPTH: usize = 64;
const MAX_SMALL_BYTES: usize = 1024;
const BYTES_PER_FUEL: usize = 64;

pub fn add_filters(environment: &mut Environment) {
    environment.add_filter(COPY, |state: &State, value: &Value| copy(state, value, 0));
    environment.add_filter(INDEX, |value: &Value| value.clone());
    environment.add_filter(SMALL, small);
}

fn copy(state: &State, value: &Value, depth: usize) -> Result<Value, Error> {
    if !is_collection(value) {
        return Ok(value.clone());
    }
    if depth == MAX_DEPTH {
        let problem = format!("a value nests deeper than the limit of {MAX_DEPTH} levels");
        return Err(Error::new(ErrorKind::InvalidOperation, problem));
    }
    let copy_item = |item: &Value| {
        state.consume_fuel(own_cost(item))?;
        copy(state, item, depth + 1)
    };
    let items = value.try_iter()?.checked();
    if value.kind() == ValueKind::Map {
        let copy_entry = |key: Value| Ok((copy_item(&key)?, copy_item(&value.get_item(&key)?)?));
        let entries: Result<_, Error> = items.map(|key| copy_entry(key?)).collect();
        return Ok(Value::from_object(OrderedMap(entries?)));
    }
    let items: Vec<_> = items.map(|item| copy_item(&item?)).collect::<Result<_, _>>()?;
    // A group from `groupby` is a pair with named fields, which a copy would lose. It holds only values that were copied.
    let is_group = value.get_attr("list").is_ok_and(|list| !list.is_undefined());
    if is_group {
        return Ok(value.clone());
    }
    Ok(if value.is_tuple() { Value::from(Tuple::from(items)) } else { Value::from(items) })
}

/// minijinja's own map would sort the keys.
#[derive(Debug)]
struct OrderedMap(IndexMap<Value, Value>);

impl Object for OrderedMap {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.keys().cloned().collect())
    }
}

fn small(value: &Value) -> Result<Value, Error> {
    if cost(value) as usize > 1 + MAX_SMALL_BYTES / BYTES_PER_FUEL {
        return Err(Error::new(ErrorKind::InvalidOperation, "an argument of this filter is too large"));
    }
    Ok(value.clone())
}

/// The fuel that one pass over a value takes. It must be plain data, as variables and copies are.
pub fn cost(value: &Value) -> u64 {
    let Some(items) = is_collection(value).then(|| value.try_iter().ok()).flatten() else { return own_cost(value) };
    let item_cost = |item: Value| match value.kind() {
        ValueKind::Map => cost(&item) + value.get_item(&item).map_or(0, |field| cost(&field)),
        _ => cost(&item),
    };
    1 + items.map(item_cost).sum::<u64>()
}

/// Without the items of a collection.
fn own_cost(value: &Value) -> u64 {
    1 + (value.as_str().map_or(0, str::len) / BYTES_PER_FUEL) as u64
}

fn is_collection(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map)
}
