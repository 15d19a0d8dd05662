//! A row's tools and request settings, brought into the form of OpenAI's chat.

use serde_json::{Map, Value, json};

use super::row::Row;
use crate::plan::BackendTraits;
use crate::workload::formats::{RowError, fields};

const MAX_DEPTH: usize = 64;

/// Gives `None` for a value that cannot be the setting. A table's cells are text, so each also reads that.
type Convert = fn(&Value) -> Option<Value>;

/// The first name of each is the one that is sent.
const SETTINGS: &[(&[&str], Convert)] = &[
    (&["temperature"], number),
    (&["top_p"], number),
    (&["top_k"], whole_number),
    (&["min_p"], number),
    (&["frequency_penalty"], number),
    (&["presence_penalty"], number),
    (&["repetition_penalty"], number),
    (&["seed"], whole_number),
    (&["stop", "stop_sequences"], texts),
    (&["response_format"], object),
    (&["reasoning_effort"], |value| value.is_string().then(|| value.clone())),
    (&["chat_template_kwargs"], object),
    (&["tool_choice"], tool_choice),
    (&["parallel_tool_calls"], |value| Some(parsed(value)).filter(Value::is_boolean)),
];
/// Servers refuse these in a request that has no tools.
const OF_TOOLS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];
const TOOLS_FIELDS: [&str; 2] = ["tools", "functions"];

/// Adds to `row` what the backend has a field for, and notes the rest.
pub fn add_to(row: &mut Row, value: &Value, backend: BackendTraits) -> Result<(), RowError> {
    let no_field = |name: &str| format!("with `{name}`, which the `{}` backend has no field for", backend.name);
    if let Some((name, tools)) = fields::filled(value, &TOOLS_FIELDS) {
        match fields::list(tools).or_else(|| tools.is_object().then(|| vec![tools.clone()].into())) {
            Some(tools) if tools.is_empty() => {}
            Some(tools) if backend.takes_tools => row.tools = Some(tools.iter().map(in_chat_form).collect()),
            Some(_) => row.unsent.push(no_field("tools")),
            None => row.unsent.push(format!("with `{}` that are not a JSON list", fields::excerpt(name))),
        }
    }
    for (names, convert) in SETTINGS {
        let (name, Some((_, written))) = (names[0], fields::filled(value, names)) else { continue };
        match convert(written) {
            _ if written.as_str().is_some_and(|text| text != "none" && fields::is_missing(text)) => {}
            None => row.unsent.push(format!("with a `{name}` that is not a valid setting")),
            Some(_) if !backend.settings.iter().any(|(known, _)| *known == name) => row.unsent.push(no_field(name)),
            Some(_) if OF_TOOLS.contains(&name) && row.tools.is_none() => {
                row.unsent.push(format!("with `{name}` and no tools"));
            }
            Some(setting) => drop(row.settings.insert(name.to_owned(), setting)),
        }
    }
    match row.tools.iter().chain(row.settings.values()).any(|value| depth(value) > MAX_DEPTH) {
        true => Err(RowError::Dropped("with `tools` or a setting nested more than 64 deep")),
        false => Ok(()),
    }
}

/// The fields that `add_to` reads.
pub fn field_names() -> impl Iterator<Item = &'static str> {
    SETTINGS.iter().flat_map(|(names, _)| *names).chain(&TOOLS_FIELDS).copied()
}

/// LLaMA-Factory, Anthropic and the responses API all write a function without the wrapper.
fn in_chat_form(tool: &Value) -> Value {
    let Some(fields) = tool.as_object().filter(|fields| fields.contains_key("name")) else { return tool.clone() };
    let rename = |name: &str| if name == "input_schema" { "parameters" } else { name }.to_owned();
    let function = fields.iter().filter(|(name, _)| !["type", "cache_control"].contains(&name.as_str()));
    let function: Map<_, _> = function.map(|(name, value)| (rename(name), value.clone())).collect();
    json!({ "type": "function", "function": function })
}

fn tool_choice(value: &Value) -> Option<Value> {
    let value = parsed(value);
    if let Some(name) = value["name"].as_str().or(value["function"]["name"].as_str()) {
        return Some(json!({ "type": "function", "function": { "name": name } }));
    }
    match value.get("type").unwrap_or(&value).as_str()? {
        "any" | "required" => Some("required".into()),
        mode @ ("auto" | "none") => Some(mode.into()),
        _ => None,
    }
}

fn parsed(value: &Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone())
}

fn number(value: &Value) -> Option<Value> {
    let with_point = value.as_str().map(|text| Value::from(text.replace(',', ".")));
    Some(parsed(with_point.as_ref().unwrap_or(value))).filter(Value::is_number)
}

fn whole_number(value: &Value) -> Option<Value> {
    let value = parsed(value);
    value.as_i64().or(value.as_f64().filter(|number| number.fract() == 0.0).map(|it| it as i64)).map(Value::from)
}

fn object(value: &Value) -> Option<Value> {
    Some(parsed(value)).filter(Value::is_object)
}

fn texts(value: &Value) -> Option<Value> {
    let texts = fields::list(value).map_or_else(|| vec![value.clone()], |list| list.to_vec());
    texts.iter().all(Value::is_string).then(|| texts.into())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
