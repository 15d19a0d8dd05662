//! The text in a recorded body, in whichever API's form it is.

use serde_json::{Map, Value, json};

use crate::workload::tokenizer::estimate_tokens;

/// In the order in which a model reads them.
const TEXT_FIELDS: [&str; 7] = ["system", "instructions", "messages", "input", "prompt", "query", "documents"];
const TOOLS_FIELDS: [&str; 2] = ["tools", "functions"];
/// The fields of a message or a part that a model reads as text. Ids, images and earlier reasoning are not.
const READ_FIELDS: [&str; 8] =
    ["content", "text", "tool_calls", "function", "function_call", "name", "arguments", "output"];

pub enum Piece<'a> {
    Text(&'a str),
    /// Something that identifies an image.
    Image(&'a str),
}

/// Visits all that a model reads, in the order of usual chat templates: the system prompt, the tools as JSON, the rest.
pub fn visit_pieces(body: &Map<String, Value>, visit: &mut dyn FnMut(Piece)) {
    let fields = TEXT_FIELDS.into_iter().filter_map(|name| Some((name, body.get(name)?)));
    let items = fields.flat_map(|(name, value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
        items.map(move |item| (TEXT_FIELDS[..2].contains(&name) || item["role"] == "system", item))
    });
    let mut items = items.peekable();
    while let Some((_, system)) = items.next_if(|(is_system, _)| *is_system) {
        visit_value(system, visit);
    }
    let tools = TOOLS_FIELDS.iter().filter_map(|name| body.get(*name)).filter(|tools| tools.get(0).is_some());
    tools.for_each(|tools| visit(Piece::Text(&tools.to_string())));
    items.for_each(|(_, item)| visit_value(item, visit));
}

fn visit_value(value: &Value, visit: &mut dyn FnMut(Piece)) {
    match value {
        Value::String(text) => visit(Piece::Text(text)),
        // A token's id.
        Value::Number(id) => visit(Piece::Text(&id.to_string())),
        Value::Array(items) => items.iter().for_each(|item| visit_value(item, visit)),
        Value::Object(fields) => {
            READ_FIELDS.iter().filter_map(|name| fields.get(*name)).for_each(|field| visit_value(field, visit));
            // The arguments of a call in Anthropic's form.
            fields.get("input").into_iter().for_each(|arguments| visit(Piece::Text(&arguments.to_string())));
            fields
                .get("image_url")
                .or(fields.get("source"))
                .into_iter()
                .for_each(|it| visit(Piece::Image(&it.to_string())));
        }
        _ => {}
    }
}

pub fn estimate_input(body: &Map<String, Value>) -> u32 {
    if let Some(ids) = token_ids(body) {
        return ids as u32;
    }
    let mut tokens = 0_u32;
    visit_pieces(body, &mut |piece| {
        if let Piece::Text(text) = piece {
            tokens = tokens.saturating_add(estimate_tokens(text));
        }
    });
    tokens
}

/// How many ids the prompt has, if it is ids and not text.
pub fn token_ids(body: &Map<String, Value>) -> Option<usize> {
    let items = body.get("prompt").or(body.get("input"))?.as_array()?;
    let ids = |item: &Value| if item.is_number() { Some(1) } else { item.as_array().map(Vec::len) };
    items.iter().map(ids).sum()
}

/// The field that a model reads first.
fn first_text_field(body: &Map<String, Value>) -> Option<&'static str> {
    let has_text = |value: &Value| !value.is_null() && *value != "" && *value != json!([]);
    TEXT_FIELDS.into_iter().find(|name| body.get(*name).is_some_and(has_text))
}

/// How many texts `salt` changes.
pub fn salts(body: &Map<String, Value>) -> u32 {
    let batch = first_text_field(body).and_then(|name| body[name].as_array()).filter(|texts| texts[0].is_string());
    batch.map_or(1, |texts| texts.len() as u32)
}

/// Puts a salt above the first text, or above each of a batch.
pub fn salt(body: &mut Map<String, Value>, salted: &dyn Fn(&str) -> String) {
    let Some(name) = first_text_field(body) else { return };
    match &mut body[name] {
        Value::Array(texts) if texts[0].is_string() => texts.iter_mut().for_each(|text| salt_content(text, salted)),
        Value::Array(messages) if name != "system" => {
            let first = messages.iter_mut().find_map(|message| message.get_mut("content"));
            first.into_iter().for_each(|content| salt_content(content, salted));
        }
        content => salt_content(content, salted),
    }
}

/// `content` is a text or a list of parts. An image that comes first would be cached, so the salt goes before it.
fn salt_content(content: &mut Value, salted: &dyn Fn(&str) -> String) {
    let Value::Array(parts) = content else {
        *content = salted(content.as_str().unwrap_or_default()).into();
        return;
    };
    let kind = parts.first().and_then(|part| part["type"].as_str()).unwrap_or_default();
    let kind = if kind.starts_with("input_") { "input_text" } else { "text" };
    match parts.first_mut().and_then(|part| part.get_mut("text")) {
        Some(text) => salt_content(text, salted),
        None => parts.insert(0, json!({ "type": kind, "text": salted("") })),
    }
}
