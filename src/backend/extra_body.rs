//! What a target's `body` asks for that changes how replies are requested and read.

use serde_json::{Map, Value};

/// Each server's fields that constrain the output.
const GRAMMAR_FIELDS: &[&str] = &[
    "ebnf",
    "format",
    "grammar",
    "guided_choice",
    "guided_grammar",
    "guided_json",
    "guided_regex",
    "json_schema",
    "regex",
    "response_format",
    "structural_tag",
    "structured_outputs",
    "tool_choice",
];
/// The values of those fields that constrain nothing.
const UNCONSTRAINED: [&str; 3] = ["text", "auto", "none"];
/// Objects that may hold such fields.
const PARENT_FIELDS: [&str; 4] = ["sampling_params", "parameters", "text", "output_config"];

/// A grammar must be able to end the reply. With `ignore_eos` beside one, llama.cpp aborts.
pub fn has_grammar(body: &Map<String, Value>) -> bool {
    let constrains = |value: &Value| {
        let kind = value.get("type").unwrap_or(value).as_str();
        !value.is_null() && !kind.is_some_and(|kind| UNCONSTRAINED.contains(&kind))
    };
    let mut parents = PARENT_FIELDS.iter().filter_map(|name| body.get(*name)?.as_object());
    GRAMMAR_FIELDS.iter().filter_map(|name| body.get(*name)).any(constrains) || parents.any(has_grammar)
}

/// OpenAI's `n`. A variable in `body` is sent as a string.
pub fn choices(body: &Map<String, Value>) -> u32 {
    let count = body.get("n").and_then(|n| n.as_f64().or_else(|| n.as_str()?.parse().ok()));
    count.map_or(1, |count| (count as u32).max(1))
}
