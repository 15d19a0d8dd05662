//! Ollama's own API: `/api/chat`, or `/api/generate` when the target names that endpoint.

use serde::Deserialize;
use serde_json::Value;

use super::openai_chat::ToolCall;
use crate::backend::body::Object;
use crate::backend::framing::Framing;
use crate::backend::json::{Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, RequestContext, Settings, inline_images, role_name};
use crate::measure::{ErrorKind, Failure};
use crate::plan::BackendTraits;
use crate::workload;

const GENERATE: &str = "/api/generate";

pub const BACKEND: Backend = Backend {
    path: "/api/chat",
    other_paths: &[GENERATE],
    health: "/api/version",
    models: Some("/api/tags"),
    needs_model: true,
    framing: Framing::Lines,
    traits_at,
    ..Backend::native("ollama", encode, |_| Box::new(decode))
        .seeing_images()
        .with_tools()
        .with_settings(SETTINGS, setting)
};

const SETTINGS: Settings = &[
    ("temperature", "options.temperature"),
    ("top_p", "options.top_p"),
    ("top_k", "options.top_k"),
    ("min_p", "options.min_p"),
    ("frequency_penalty", "options.frequency_penalty"),
    ("presence_penalty", "options.presence_penalty"),
    ("seed", "options.seed"),
    ("stop", "options.stop"),
    ("repetition_penalty", "options.repeat_penalty"),
    ("response_format", "format"),
];

/// Its `format` is a schema, or `json` for any object.
fn setting(name: &str, value: &Value) -> Value {
    match (name, value["type"].as_str()) {
        ("response_format", Some("json_schema")) => value["json_schema"]["schema"].clone(),
        ("response_format", Some("json_object")) => "json".into(),
        ("response_format", _) => Value::Null,
        _ => value.clone(),
    }
}

fn message(item: Object, message: &workload::Message) -> Object {
    let call = |item: Object, call: &workload::ToolCall| {
        let function = |object: Object| object.field("name", &call.name).field("arguments", call.parsed_arguments());
        item.field("id", &call.id).object("function", function)
    };
    item.field("role", role_name(message.role))
        .field("content", &message.text)
        .optional("tool_call_id", message.call_id.as_ref())
        .when(!message.images.is_empty(), |item| item.field("images", inline_images(message)))
        .when(!message.tool_calls.is_empty(), |item| {
            item.list("tool_calls", |list| list.items(&message.tool_calls, call))
        })
}

/// `/api/generate` has no field for tools.
fn traits_at(path: &str, traits: BackendTraits) -> BackendTraits {
    BackendTraits { takes_tools: traits.takes_tools && !path.trim_end_matches('/').ends_with(GENERATE), ..traits }
}

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let body = Object::for_request(request).optional("model", request.model);
    let body = if request.path.ends_with(GENERATE) {
        let images = request.inline_images();
        body.field("prompt", request.text()).when(!images.is_empty(), |body| body.field("images", images))
    } else {
        body.list("messages", |list| list.items(&request.prompt.messages, message))
            .optional("tools", request.prompt.tools.as_deref())
    };
    body.object("options", |options| options.field("num_predict", request.max_tokens()))
        .field("stream", request.stream)
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    message: Option<Message<'a>>,
    response: Raw<'a>,
    thinking: Raw<'a>,
    done: Option<bool>,
    done_reason: Raw<'a>,
    prompt_eval_count: Raw<'a>,
    prompt_eval_cached_count: Raw<'a>,
    eval_count: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    content: Raw<'a>,
    thinking: Raw<'a>,
    tool_calls: Raw<'a>,
}

fn decode(event: &str, state: &mut ReplyState) -> Result<(), Failure> {
    let event: Event = parse(event)?;
    state.reasoning(event.thinking.text());
    state.answer(event.response.text());
    if let Some(message) = &event.message {
        state.reasoning(message.thinking.text());
        state.answer(message.content.text());
        message.tool_calls.each(|call: ToolCall| call.report(state))?;
    }
    match event.done {
        Some(true) => {
            state.finish_reason(event.done_reason)?;
            state.usage(event.prompt_eval_count.count(), event.eval_count.count());
            state.cached(event.prompt_eval_cached_count.count());
            state.end();
        }
        Some(false) if !state.streamed => {
            return Err(Failure::new(ErrorKind::Disconnected, "the server sent a reply that it marked as not done"));
        }
        _ => state.token_if_empty(event.message.map_or(event.response, |message| message.content)),
    }
    Ok(())
}
