//! The backend of a target that describes its own protocol.

use std::sync::Arc;

use minijinja::{Value, context};

use crate::backend::custom_protocol::CustomProtocol;
use crate::backend::framing::Framing;
use crate::backend::spec::{Backend, Decoder, RequestContext, role_name};
use crate::plan;
use crate::workload::{Message, ToolCall};

/// With no path of its own, the target's URL is the endpoint.
pub const BACKEND: Backend =
    Backend { path: "", echoes: true, ..Backend::native("custom", encode, decoder).seeing_images() };

/// Sets the properties of the backend that depend on the user's description.
pub fn complete(backend: &mut Backend, protocol: &CustomProtocol) {
    backend.framing = match protocol.framing {
        plan::Framing::Sse => Framing::Sse,
        plan::Framing::Ndjson => Framing::Lines,
        plan::Framing::Json => Framing::Whole,
    };
    backend.traits.streams = backend.framing != Framing::Whole;
    backend.marks_its_end = protocol.marks_its_end();
    backend.finds_own_errors = protocol.finds_own_errors();
    backend.needs_model = protocol.template.uses("model");
    backend.models = backend.needs_model.then_some("/v1/models");
}

fn encode(request: &RequestContext) -> Result<Vec<u8>, String> {
    let protocol = request.described.ok_or("backend `custom` needs a `request` template and a `text_pointer`")?;
    let message = |message: &Message| {
        let call = |call: &ToolCall| context! { id => &call.id, name => &call.name, arguments => &call.arguments };
        let plain = context! { role => role_name(message.role), content => &message.text };
        match (&message.call_id, message.tool_calls.is_empty()) {
            (Some(id), _) => context! { tool_call_id => id, ..plain },
            (None, false) => context! { tool_calls => message.tool_calls.iter().map(call).collect::<Value>(), ..plain },
            (None, true) => plain,
        }
    };
    let messages = request.prompt.messages.iter().map(message);
    protocol.template.render(context! {
        prompt => &*request.text(),
        messages => messages.collect::<Value>(),
        images => request.inline_images().into_iter().collect::<Value>(),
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
