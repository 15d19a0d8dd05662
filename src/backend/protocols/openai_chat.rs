//! OpenAI's chat completions, with each server's field names for reasoning and tool calls.

use serde::Deserialize;

use super::completion;
use super::openai::finish_request;
use crate::backend::body::{ImageUrl, Object};
use crate::backend::hosted::wants_max_completion_tokens;
use crate::backend::json::Raw;
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, Decoder, RequestContext, Settings, role_name, unchanged};
use crate::measure::Failure;
use crate::plan::Address;
use crate::workload::{self, Message};

pub const BACKEND: Backend = Backend::native("openai-chat", encode, decoder)
    .under_v1("/v1/chat/completions")
    .replaying("messages", &["system"])
    .with_openai_fields()
    .fetching_images()
    .with_tools()
    .with_settings(SETTINGS, unchanged)
    .with_uniform_events();

const SETTINGS: Settings = &[
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("min_p", "min_p"),
    ("frequency_penalty", "frequency_penalty"),
    ("presence_penalty", "presence_penalty"),
    ("repetition_penalty", "repetition_penalty"),
    ("seed", "seed"),
    ("stop", "stop"),
    ("response_format", "response_format"),
    ("reasoning_effort", "reasoning_effort"),
    ("chat_template_kwargs", "chat_template_kwargs"),
    ("tool_choice", "tool_choice"),
    ("parallel_tool_calls", "parallel_tool_calls"),
];

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let body = Object::for_request(request).optional("model", request.model);
    let body = body.list("messages", |list| list.items(&request.prompt.messages, message));
    finish_request(
        body.optional("tools", request.prompt.tools.as_deref()).field(cap_name(request), request.max_tokens()),
        request,
    )
}

fn message(item: Object, message: &Message) -> Object {
    let item = item.field("role", role_name(message.role)).optional("tool_call_id", message.call_id.as_ref());
    let item = match message.images.is_empty() {
        true => item.field("content", &message.text),
        false => item.list("content", |parts| parts.items(message.parts(), part)),
    };
    item.when(!message.tool_calls.is_empty(), |item| {
        item.list("tool_calls", |calls| calls.items(&message.tool_calls, tool_call))
    })
}

fn part(item: Object, part: workload::Part) -> Object {
    match part {
        workload::Part::Text(text) => item.field("type", "text").field("text", text),
        workload::Part::Image(image) => {
            item.field("type", "image_url").object("image_url", |object| object.field("url", ImageUrl(image)))
        }
    }
}

fn tool_call(item: Object, call: &workload::ToolCall) -> Object {
    let item = item.field("id", &call.id).field("type", "function");
    item.object("function", |function| function.field("name", &call.name).field("arguments", &call.arguments))
}

/// A cap in the target's `body` must replace ours, not stand beside it under the other name.
fn cap_name(request: &RequestContext) -> &'static str {
    let is_given = |name: &str| request.target.body.get(name).is_some_and(|cap| !cap.is_null());
    let url = request.target.url.as_ref().map(Address::expose);
    if is_given("max_completion_tokens") || (!is_given("max_tokens") && wants_max_completion_tokens(url, request.model))
    {
        "max_completion_tokens"
    } else {
        "max_tokens"
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    index: Raw<'a>,
    delta: Option<Content<'a>>,
    message: Option<Content<'a>>,
    finish_reason: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Content<'a> {
    role: Raw<'a>,
    content: Raw<'a>,
    refusal: Raw<'a>,
    reasoning: Raw<'a>,
    reasoning_content: Raw<'a>,
    reasoning_details: Raw<'a>,
    tool_calls: Raw<'a>,
    function_call: Option<Function<'a>>,
}

/// An item of `content` or `reasoning_details`, where those are lists.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    text: Raw<'a>,
    summary: Raw<'a>,
    thinking: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct ToolCall<'a> {
    index: Raw<'a>,
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Raw<'a>,
    arguments: Raw<'a>,
}

fn decoder(request: &RequestContext) -> Decoder {
    let choices = request.choices;
    Box::new(move |event, state| completion::decode::<Choice>(event, choices, state))
}

impl<'a> completion::Choice<'a> for Choice<'a> {
    fn index(&self) -> Raw<'a> {
        self.index
    }

    fn report(&self, state: &mut ReplyState) -> Result<(), Failure> {
        if let Some(content) = self.delta.as_ref().or(self.message.as_ref()) {
            content.report(state)?;
        }
        state.finish_reason(self.finish_reason)
    }
}

impl Content<'_> {
    fn report(&self, state: &mut ReplyState) -> Result<(), Failure> {
        // Some servers send the same reasoning under several names.
        match [self.reasoning, self.reasoning_content].map(Raw::text).into_iter().find(|text| !text.is_empty()) {
            Some(text) => state.reasoning(text),
            None => report_reasoning_parts(self.reasoning_details, state)?,
        }
        state.answer(self.content.text());
        state.answer(self.refusal.text());
        // The event that opens a stream has a role and empty text, and may come before any token is made.
        if self.role.is_null() || state.has_output {
            [self.content, self.reasoning, self.reasoning_content].into_iter().for_each(|it| state.token_if_empty(it));
        }
        let mut outcome = Ok(());
        self.content.each(|part: Part| {
            state.reasoning(part.thinking.text());
            outcome = outcome.clone().and(report_reasoning_parts(part.thinking, state));
            state.answer(part.text.text());
        })?;
        self.tool_calls.each(|call: ToolCall| call.report(state))?;
        self.function_call.iter().for_each(|function| function.report(state));
        outcome
    }
}

fn report_reasoning_parts(parts: Raw, state: &mut ReplyState) -> Result<(), Failure> {
    parts.each(|part: Part| {
        state.reasoning(part.text.text());
        state.reasoning_summary(part.summary.text());
    })
}

impl ToolCall<'_> {
    pub fn report(&self, state: &mut ReplyState) {
        state.select_call(self.index);
        self.function.iter().for_each(|function| function.report(state));
    }
}

impl Function<'_> {
    fn report(&self, state: &mut ReplyState) {
        state.tool_name(self.name.text());
        state.tool_arguments(self.arguments.text());
        state.tool_arguments_object(self.arguments);
    }
}
