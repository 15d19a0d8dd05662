//! OpenAI's responses API: typed events, of which only the deltas are new output.

use serde::Deserialize;

use super::usage::Usage;
use crate::backend::body::{Object, PngUrl};
use crate::backend::error_body;
use crate::backend::hosted;
use crate::backend::json::{Raw, parse};
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, RequestContext, role_name};
use crate::measure::{ErrorKind, Failure};
use crate::plan::Address;

pub const BACKEND: Backend = Backend::native("openai-responses", encode, |_| Box::new(decode))
    .under_v1("/v1/responses")
    .with_openai_fields()
    .seeing_images();

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let mut body = Object::for_request(request).optional("model", request.model).list("input", |list| {
        list.items(request.messages(), |item, (message, images)| {
            let item = item.field("type", "message").field("role", role_name(message.role));
            if images.is_empty() {
                return item.field("content", &message.text);
            }
            item.list("content", |parts| {
                parts.item(|part| part.field("type", "input_text").field("text", &message.text)).items(
                    images,
                    |part, png| {
                        part.field("type", "input_image").field("image_url", PngUrl(png)).field("detail", "auto")
                    },
                )
            })
        })
    });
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
        "function_call_arguments.delta" | "custom_tool_call_input.delta" => state.tool_call(delta),
        "output_item.added" => state.tool_call(event.item.unwrap_or_default().name.text()),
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
        state.tool_call(self.name.text());
        state.tool_call(self.arguments.text());
    }
}
