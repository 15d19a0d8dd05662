//! Takes the request out of a log's row, and leaves out the log's own fields, headers and keys.

use serde_json::{Map, Value};

use crate::plan::{RecordedForm, Task};
use crate::workload::datasets::times::TIME_FIELDS;
use crate::workload::formats::{RowError, fields};

pub const BODY_FIELDS: [&str; 3] = ["body", "request_body", "request"];
pub const SESSION_FIELDS: [&str; 2] = ["session_id", "conversation_id"];
const LENGTH_FIELDS: [&str; 2] = ["completion_tokens", "output_tokens"];
const CAP_FIELDS: [&str; 3] = ["max_completion_tokens", "max_tokens", "max_output_tokens"];
const URL_FIELDS: [&str; 3] = ["url", "path", "endpoint"];
const USAGE_POINTERS: [&str; 4] = ["", "/usage", "/response/usage", "/response/body/usage"];
/// What a log adds to a row that is itself the body.
const LOG_FIELDS: [&str; 14] = [
    "id",
    "custom_id",
    "request_id",
    "method",
    "status",
    "status_code",
    "response",
    "usage",
    "prompt_tokens",
    "input_tokens",
    "total_tokens",
    "end_time",
    "latency_ms",
    "duration_ms",
];
/// A field whose name has one of these holds a credential, or tells a gateway which host to call.
const PRIVATE_WORDS: [&str; 14] = [
    "header",
    "apikey",
    "authorization",
    "cookie",
    "secret",
    "password",
    "credential",
    "accesskey",
    "accesstoken",
    "authtoken",
    "sessiontoken",
    "adtoken",
    "apibase",
    "baseurl",
];
/// The prompt and schemas, in which any name is the user's own.
const CONTENT_FIELDS: [&str; 12] = [
    "messages",
    "input",
    "documents",
    "function",
    "functions",
    "parameters",
    "input_schema",
    "response_format",
    "structured_outputs",
    "guided_json",
    "json_schema",
    "format",
];
/// A longer ending comes before the one that it ends with.
const ENDPOINTS: [&str; 7] =
    ["/chat/completions", "/completions", "/responses", "/messages", "/embeddings", "/rerank", "/images/generations"];

pub struct RecordedRow {
    pub body: Map<String, Value>,
    pub session: Option<String>,
    /// Of each choice of the recorded reply.
    pub length: Option<u32>,
    pub cap: Option<u32>,
    /// The names of the fields that were left out of the body because they are private.
    pub removed: Vec<String>,
}

pub fn read(row: &Value, form: RecordedForm, task: Task) -> Result<RecordedRow, RowError> {
    let url = fields::filled(row, &URL_FIELDS).and_then(|(_, url)| url.as_str()?.split('?').next());
    let endpoint = ENDPOINTS.iter().find(|ending| url.is_some_and(|url| url.trim_end_matches('/').ends_with(**ending)));
    if endpoint.is_some_and(|ending| form.endpoint.strip_prefix("/v1") != Some(ending)) {
        return Err(RowError::Dropped("recorded for another endpoint than the backend's"));
    }
    let mut body = body(row)?;
    check(&body, form, task)?;
    let mut removed = Vec::new();
    remove_private(&mut body, &mut removed);

    let mut counts = USAGE_POINTERS.iter().filter_map(|pointer| row.pointer(pointer));
    let length = counts.find_map(|usage| fields::count(usage, &LENGTH_FIELDS).transpose()).transpose()?;
    let choices = body.get("n").and_then(Value::as_u64).map_or(1, |choices| choices.clamp(1, 1 << 16) as u32);
    let cap = CAP_FIELDS.iter().find_map(|name| u32::try_from(body.get(*name)?.as_u64()?).ok());
    Ok(RecordedRow {
        body,
        session: fields::id(row, &SESSION_FIELDS),
        length: length.filter(|tokens| *tokens > 0 && task == Task::Text).map(|tokens| tokens.div_ceil(choices)),
        cap,
        removed,
    })
}

fn body(row: &Value) -> Result<Map<String, Value>, RowError> {
    let not_json = || RowError::Dropped("with a `body` that is not a JSON object");
    let Some((_, body)) = fields::filled(row, &BODY_FIELDS) else {
        let names =
            || [&LOG_FIELDS[..], &TIME_FIELDS, &SESSION_FIELDS, &LENGTH_FIELDS, &URL_FIELDS].into_iter().flatten();
        let own = row.as_object().ok_or_else(not_json)?.iter();
        let own = own.filter(|(name, _)| !names().any(|known| fields::same_name(name, known)));
        return Ok(own.map(|(name, value)| (name.clone(), value.clone())).collect());
    };
    let body = match body {
        Value::String(text) => fields::object(text).ok_or_else(not_json)?,
        _ => body.as_object().ok_or_else(not_json)?.clone(),
    };
    match body.get("body") {
        // A log may keep the whole request, with its headers and its body.
        Some(_) => self::body(&body.into()),
        None => Ok(body),
    }
}

fn check(body: &Map<String, Value>, form: RecordedForm, task: Task) -> Result<(), RowError> {
    let is_set = |name: &str| body.get(name).is_some_and(|value| !value.is_null() && *value != false);
    let prompt = body.get(form.prompt_field).unwrap_or(&Value::Null);
    let items = prompt.as_array().map_or(&[][..], Vec::as_slice);
    let has_role = |role: &&str| items.iter().any(|message| message["role"] == *role);
    let is_foreign = form.foreign_fields.iter().any(|name| is_set(name)) || form.foreign_roles.iter().any(has_role);
    Err(RowError::Dropped(match prompt {
        Value::Null => "with no prompt in the form of the backend's API",
        _ if is_foreign => "in the form of another API than the backend's",
        _ if items.is_empty() && (form.prompt_field == "messages" || prompt.as_str().is_none_or(str::is_empty)) => {
            "with a prompt that is empty or of the wrong type"
        }
        _ if task == Task::Text && items.len() > 1 && !items[0].is_object() && !items[0].is_number() => {
            "with several prompts in one request"
        }
        _ if is_set("previous_response_id") => "with a `previous_response_id`, which only the first server knew",
        _ if is_set("echo") => "with `echo`, whose reply cannot be timed",
        _ => return Ok(()),
    }))
}

fn remove_private(fields: &mut Map<String, Value>, removed: &mut Vec<String>) {
    fields.retain(|name, value| {
        let letters = name.to_ascii_lowercase().replace(['_', '-'], "");
        if PRIVATE_WORDS.iter().any(|word| letters.contains(word)) || ["key", "token"].contains(&letters.as_str()) {
            removed.push(fields::excerpt(name));
            return false;
        }
        match value {
            _ if CONTENT_FIELDS.contains(&name.as_str()) => {}
            Value::Object(inner) => remove_private(inner, removed),
            Value::Array(items) => {
                items.iter_mut().filter_map(Value::as_object_mut).for_each(|inner| remove_private(inner, removed));
            }
            _ => {}
        }
        true
    });
    removed.dedup();
}
