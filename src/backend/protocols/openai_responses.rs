//! OpenAI's responses API: typed events, of which only the deltas are new output.

use serde::Deserialize;
use serde_json::{Value, json};

use super::usage::Usage;
use crate::backend::body::{ImageUrl, Object};
use crate::backend::error_body;
use crate::backend::hosted;
use crate::backend::json::{Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, RequestContext, Settings, role_name};
use crate::measure::{ErrorKind, Failure};
use crate::plan::Address;
use crate::workload::{self, Message};

pub const BACKEND: Backend = Backend::native("openai-responses", encode, |_| Box::new(decode))
    .under_v1("/v1/responses")
    .replaying("input", &["encoding_format", "dimensions"])
    .with_openai_fields()
    .fetching_images()
    .with_tools()
    .with_settings(SETTINGS, setting);

const SETTINGS: Settings = &[
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("tool_choice", "tool_choice"),
    ("parallel_tool_calls", "parallel_tool_calls"),
    ("response_format", "text.format"),
    ("reasoning_effort", "reasoning.effort"),
];

/// What chat has in an inner object stands beside the `type` here.
fn setting(_name: &str, value: &Value) -> Value {
    let inner = value["type"].as_str().and_then(|kind| value.get(kind)?.as_object());
    let Some(inner) = inner else { return value.clone() };
    let mut flat = json!({ "type": value["type"] });
    inner.iter().for_each(|(name, field)| flat[name] = field.clone());
    flat
}

/// A call and its result are items of their own.
fn add_items(list: Object, message: &Message) -> Object {
    if let Some(id) = &message.call_id {
        return list.item(|item| {
            item.field("type", "function_call_output").field("call_id", id).field("output", &message.text)
        });
    }
    let is_only_calls = message.text.is_empty() && !message.tool_calls.is_empty();
    let list = list.items((!is_only_calls).then_some(message), |item, message| {
        let item = item.field("type", "message").field("role", role_name(message.role));
        match message.images.is_empty() {
            true => item.field("content", &message.text),
            false => item.list("content", |parts| parts.items(message.parts(), part)),
        }
    });
    list.items(&message.tool_calls, |item, call| {
        let item = item.field("type", "function_call").field("call_id", &call.id);
        item.field("name", &call.name).field("arguments", &call.arguments)
    })
}

fn part(item: Object, part: workload::Part) -> Object {
    match part {
        workload::Part::Text(text) => item.field("type", "input_text").field("text", text),
        workload::Part::Image(image) => {
            item.field("type", "input_image").field("image_url", ImageUrl(image)).field("detail", "auto")
        }
    }
}

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let mut body = Object::for_request(request).optional("model", request.model);
    body = body.list("input", |list| request.prompt.messages.iter().fold(list, add_items));
    if let Some(functions) = request.functions() {
        body = body.list("tools", |list| {
            list.items(functions, |tool, function| {
                let names = ["name", "description", "parameters", "strict"].into_iter();
                names.fold(tool.field("type", "function"), |tool, name| tool.optional(name, function.get(name)))
            })
        });
    }
    let least_cap = hosted::least_response_cap(request.target.url.as_ref().map(Address::expose));
    body.field("max_output_tokens", request.max_tokens().max(least_cap))
        .field("stream", request.stream)
        .optional("ignore_eos", request.ignore_eos_if_on())
        .finish()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Raw<'a>,
    delta: Raw<'a>,
    item: Option<Item<'a>>,
    response: Option<Response<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Response<'a> {
    status: Raw<'a>,
    error: Raw<'a>,
    output: Raw<'a>,
    usage: Option<Usage<'a>>,
    incomplete_details: Option<Incomplete<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Incomplete<'a> {
    reason: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    r#type: Raw<'a>,
    content: Option<Vec<Part<'a>>>,
    summary: Option<Vec<Part<'a>>>,
    name: Raw<'a>,
    arguments: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    text: Raw<'a>,
    refusal: Raw<'a>,
}

fn decode(event: &str, state: &mut ReplyState) -> Result<(), Failure> {
    if !state.streamed {
        let response: Response = parse(event)?;
        response.output.each(|item: Item| item.report(state))?;
        return response.conclude(state);
    }
    let event: Event = parse(event)?;
    let delta = event.delta.text();
    match event.r#type.text().0.strip_prefix("response.").unwrap_or_default() {
        "output_text.delta" | "reasoning_text.delta" if delta.is_empty() => state.token_if_empty(event.delta),
        "output_text.delta" | "refusal.delta" => state.answer(delta),
        "reasoning_text.delta" | "reasoning.delta" => state.reasoning(delta),
        "reasoning_summary_text.delta" => state.reasoning_summary(delta),
        "function_call_arguments.delta" | "custom_tool_call_input.delta" => state.tool_arguments(delta),
        "output_item.added" => state.tool_name(event.item.unwrap_or_default().name.text()),
        "completed" | "incomplete" => event.response.unwrap_or_default().conclude(state)?,
        "failed" | "cancelled" => {
            Response { status: Raw("\"failed\""), ..event.response.unwrap_or_default() }.conclude(state)?
        }
        _ => {}
    }
    Ok(())
}

impl Response<'_> {
    /// `incomplete` is how a reply that reached its token cap ends.
    fn conclude(&self, state: &mut ReplyState) -> Result<(), Failure> {
        if self.error.is_set() {
            return Err(error_body::in_stream(self.error.0));
        }
        let status = self.status.text().0;
        if !["", "completed", "incomplete"].contains(&status) {
            return Err(Failure::new(ErrorKind::ServerError, format!("the response has the status `{status}`")));
        }
        let reason = self.incomplete_details.as_ref().map(|details| details.reason).filter(|reason| reason.is_set());
        let usual_reason = if status == "incomplete" { Raw("\"max_output_tokens\"") } else { self.status };
        state.finish_reason(reason.unwrap_or(usual_reason))?;
        self.usage.iter().for_each(|usage| usage.report(state));
        state.end();
        Ok(())
    }
}

impl Item<'_> {
    fn report(&self, state: &mut ReplyState) {
        let report = if self.r#type.text().0 == "reasoning" { ReplyState::reasoning } else { ReplyState::answer };
        for part in self.content.iter().chain(&self.summary).flatten() {
            report(state, part.text.text());
            report(state, part.refusal.text());
        }
        state.tool_name(self.name.text());
        state.tool_arguments(self.arguments.text());
    }
}
