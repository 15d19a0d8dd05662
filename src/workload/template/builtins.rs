//! Replaces the built-ins whose work minijinja does not charge for, or charges for only after it is done.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

use super::metering;

const MAX_JSON_INDENT: usize = 8;

pub fn replace_unbounded(environment: &mut Environment) {
    environment.add_filter("batch", batch);
    environment.add_filter("format", format);
    environment.add_filter("tojson", to_json);
    // The originals convert any value to text, once for each item that `select` gives them.
    environment.add_test("startingwith", |text: &str, prefix: &str| text.starts_with(prefix));
    environment.add_test("endingwith", |text: &str, suffix: &str| text.ends_with(suffix));
    environment.remove_filter("pprint");
    environment.remove_global("debug");
}

/// The last batch may be filled up to `size`.
fn batch(state: &State, items: Value, size: usize, filler: Option<Value>) -> Result<Value, Error> {
    state.consume_fuel(size as u64)?;
    filters::batch(state, items, size, filler)
}

/// Each `%(name)s` may print the same large argument again.
fn format(state: &mut State, pattern: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let named_fields = pattern.as_str().map_or(0, |pattern| pattern.matches("%(").count()) as u64;
    let arguments_cost: u64 = arguments.iter().map(|argument| metering::cost(argument)).sum();
    state.consume_fuel(named_fields * arguments_cost)?;
    filters::format(state, pattern, arguments)
}

fn to_json(value: &Value, indent: Option<Value>, options: Kwargs) -> Result<Value, Error> {
    let spaces = indent.clone().or(options.peek("indent")?).and_then(|indent| usize::try_from(indent).ok());
    if spaces.is_some_and(|spaces| spaces > MAX_JSON_INDENT) {
        return Err(Error::new(ErrorKind::InvalidOperation, format!("`tojson` indents by at most {MAX_JSON_INDENT}")));
    }
    filters::tojson(value, indent, options)
}
