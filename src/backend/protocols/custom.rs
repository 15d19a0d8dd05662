//! A protocol that the user describes: a template for the request, and JSON pointers into the reply.

use std::sync::Arc;

use minijinja::{Value, context};

use crate::backend::error_body;
use crate::backend::framing::Framing;
use crate::backend::json::Raw;
use crate::backend::pointer::Pointer;
use crate::backend::reply_state::ReplyState;
use crate::backend::spec::{Backend, Decoder, RequestContext, role_name};
use crate::backend::template::RequestTemplate;
use crate::measure::Failure;
use crate::plan::{self, Custom};

/// With no path of its own, the target's URL is the endpoint.
pub const BACKEND: Backend =
    Backend { path: "", echoes: true, ..Backend::native("custom", encode, decoder).seeing_images() };

pub struct CustomProtocol {
    template: RequestTemplate,
    framing: plan::Framing,
    text: Pointer,
    input_tokens: Option<Pointer>,
    output_tokens: Option<Pointer>,
    error: Option<Pointer>,
    done: Option<Pointer>,
}

impl CustomProtocol {
    pub fn new(custom: &Custom) -> Result<Self, String> {
        let optional = |key, written: &Option<String>| written.as_ref().map(|path| Pointer::new(key, path)).transpose();
        Ok(Self {
            template: RequestTemplate::new(&custom.request)?,
            framing: custom.framing,
            text: Pointer::new("text_pointer", &custom.text_pointer)?,
            input_tokens: optional("input_tokens_pointer", &custom.input_tokens_pointer)?,
            output_tokens: optional("output_tokens_pointer", &custom.output_tokens_pointer)?,
            error: optional("error_pointer", &custom.error_pointer)?,
            done: optional("done_pointer", &custom.done_pointer)?,
        })
    }

    /// Sets the properties of the backend that depend on the user's description.
    pub fn complete(&self, backend: &mut Backend) {
        backend.framing = match self.framing {
            plan::Framing::Sse => Framing::Sse,
            plan::Framing::Ndjson => Framing::Lines,
            plan::Framing::Json => Framing::Whole,
        };
        backend.traits.streams = backend.framing != Framing::Whole;
        backend.marks_its_end = self.done.is_some();
        backend.finds_own_errors = self.error.is_some();
        backend.needs_model = self.template.uses("model");
        backend.models = backend.needs_model.then_some("/v1/models");
    }

    fn decode(&self, event: &str, reply: &mut ReplyState) -> Result<(), Failure> {
        let find =
            |pointer: &Option<Pointer>| pointer.as_ref().map_or(Ok(Raw::default()), |path| path.find_rare(event));
        let error = find(&self.error)?;
        if error.is_set() {
            return Err(error_body::in_stream(if error.0 == "true" { event } else { error.0 }));
        }
        reply.answer(self.text.find(event)?.text());
        reply.usage(find(&self.input_tokens)?.count(), find(&self.output_tokens)?.count());
        reply.finish_reason(find(&self.done)?)
    }
}

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let protocol = request.described.ok_or("backend `custom` needs a `request` template and a `text_pointer`")?;
    let messages = request.prompt.messages.iter();
    let messages = messages.map(|message| context! { role => role_name(message.role), content => &message.text });
    protocol.template.render(context! {
        prompt => &*request.text(),
        messages => messages.collect::<Value>(),
        images => request.prompt.images.iter().cloned().collect::<Value>(),
        model => request.model.map_or(Value::UNDEFINED, Value::from),
        input_tokens => request.prompt.input_tokens,
        max_tokens => request.max_tokens(),
        stream => request.stream,
        ignore_eos => request.ignore_eos,
    })
}

fn decoder(request: &RequestContext) -> Decoder {
    let protocol = request.described.map(Arc::clone);
    Box::new(move |event, reply| protocol.as_ref().map_or(Ok(()), |protocol| protocol.decode(event, reply)))
}
