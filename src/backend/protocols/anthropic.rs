//! Anthropic's messages API, which vLLM, SGLang, llama.cpp and Ollama also serve.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::backend::body::Object;
use crate::backend::json::{Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, Decoder, Key, RequestContext, Settings};
use crate::measure::Failure;
use crate::workload::{ImageSource, Message, Part, Role};

pub const BACKEND: Backend = Backend {
    key: Key::Header("x-api-key"),
    headers: &[("anthropic-version", "2023-06-01")],
    ..Backend::native("anthropic", encode, decoder)
        .under_v1("/v1/messages")
        .replaying("messages", &["response_format", "max_completion_tokens"])
        .without_roles(&["tool", "developer"])
        .fetching_images()
        .with_tools()
        .with_settings(SETTINGS, setting)
};

const SETTINGS: Settings = &[
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("tool_choice", "tool_choice"),
    ("stop", "stop_sequences"),
];

fn setting(name: &str, value: &Value) -> Value {
    match (name, value.as_str()) {
        ("tool_choice", Some("required")) => json!({ "type": "any" }),
        ("tool_choice", Some(mode)) => json!({ "type": mode }),
        ("tool_choice", None) => json!({ "type": "tool", "name": value["function"]["name"] }),
        _ => value.clone(),
    }
}

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let system = request.prompt.messages.iter().filter(|message| message.role == Role::System);
    let system = Some(system.map(|message| &message.text).join("\n\n")).filter(|text| !text.is_empty());
    // The results of one message's calls must come in one message.
    let turns = request.prompt.messages.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool);
    let mut body = Object::for_request(request).optional("model", request.model).optional("system", system);
    body = body.list("messages", |list| list.items(turns.filter(|turn| turn[0].role != Role::System), turn));
    if let Some(functions) = request.functions() {
        body = body.list("tools", |list| list.items(functions, tool));
    }
    // The API has no such field and refuses those it does not know, so only the user can ask for it.
    let ignore_eos = request.target.ignore_eos.filter(|_| request.ignore_eos);
    body.field("max_tokens", request.max_tokens())
        .field("stream", request.stream)
        .optional("ignore_eos", ignore_eos)
        .finish()
}

fn turn(item: Object, messages: &[Message]) -> Object {
    let first = &messages[0];
    let item = item.field("role", if first.role == Role::Assistant { "assistant" } else { "user" });
    if first.role == Role::Tool {
        return item.list("content", |blocks| blocks.items(messages, tool_result));
    }
    if first.images.is_empty() && first.tool_calls.is_empty() {
        return item.field("content", &first.text);
    }
    item.list("content", |blocks| {
        blocks.items(first.parts(), part).items(&first.tool_calls, |block, call| {
            let block = block.field("type", "tool_use").field("id", &call.id);
            block.field("name", &call.name).field("input", call.parsed_arguments())
        })
    })
}

fn tool_result(block: Object, result: &Message) -> Object {
    block.field("type", "tool_result").field("tool_use_id", &result.call_id).field("content", &result.text)
}

fn part(block: Object, part: Part) -> Object {
    match part {
        Part::Text(text) => block.field("type", "text").field("text", text),
        Part::Image(image) => block.field("type", "image").object("source", |source| match image {
            ImageSource::Inline { media_type, base64 } => {
                source.field("type", "base64").field("media_type", media_type).field("data", base64)
            }
            ImageSource::Url(url) => source.field("type", "url").field("url", url),
        }),
    }
}

fn tool(tool: Object, function: &Value) -> Object {
    let tool = tool.optional("name", function.get("name")).optional("description", function.get("description"));
    match function.get("parameters") {
        Some(schema) => tool.field("input_schema", schema),
        None => tool.object("input_schema", |schema| schema.field("type", "object")),
    }
}

/// An event, the message inside `message_start`, or a whole reply.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Raw<'a>,
    delta: Option<Block<'a>>,
    content_block: Option<Block<'a>>,
    content: Raw<'a>,
    stop_reason: Raw<'a>,
    message: Option<Box<Event<'a>>>,
    usage: Option<Usage<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Raw<'a>,
    text: Raw<'a>,
    thinking: Raw<'a>,
    name: Raw<'a>,
    partial_json: Raw<'a>,
    input: Raw<'a>,
    stop_reason: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Usage<'a> {
    input_tokens: Raw<'a>,
    cache_creation_input_tokens: Raw<'a>,
    cache_read_input_tokens: Raw<'a>,
    output_tokens: Raw<'a>,
}

/// The prompt is counted in three parts, and a later event may repeat only some of them.
#[derive(Default)]
struct PromptParts([Option<u32>; 3]);

fn decoder(_: &RequestContext) -> Decoder {
    let mut parts = PromptParts::default();
    Box::new(move |event, state| decode(&parse(event)?, &mut parts, state))
}

fn decode(event: &Event, parts: &mut PromptParts, state: &mut ReplyState) -> Result<(), Failure> {
    // The output count of `message_start` is a placeholder.
    if let Some(usage) = event.message.as_ref().and_then(|message| message.usage.as_ref()) {
        parts.update(usage, state);
    }
    if let Some(usage) = &event.usage {
        parts.update(usage, state);
        state.usage(None, usage.output_tokens.count());
    }
    event.content.each(|block: Block| block.report(state))?;
    state.finish_reason(event.stop_reason)?;
    for block in event.content_block.iter().chain(&event.delta) {
        block.report(state);
        state.finish_reason(block.stop_reason)?;
    }
    if let Some(delta) = &event.delta {
        [delta.text, delta.thinking].into_iter().for_each(|field| state.token_if_empty(field));
    }
    if event.r#type.text().0 == "message_stop" {
        state.end();
    }
    Ok(())
}

impl Block<'_> {
    fn report(&self, state: &mut ReplyState) {
        state.ledger.announced_reasoning |= ["thinking", "redacted_thinking"].contains(&self.r#type.text().0);
        state.reasoning(self.thinking.text());
        state.answer(self.text.text());
        state.tool_name(self.name.text());
        state.tool_arguments(self.partial_json.text());
        state.tool_arguments_object(self.input);
    }
}

impl PromptParts {
    fn update(&mut self, usage: &Usage, state: &mut ReplyState) {
        let counts = [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
        for (part, count) in self.0.iter_mut().zip(counts) {
            *part = count.count().filter(|&count| count > 0 || part.is_none()).or(*part);
        }
        state.usage(self.0.into_iter().flatten().reduce(u32::saturating_add), None);
        state.cached(self.0[2]);
    }
}
