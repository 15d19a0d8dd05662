//! A protocol that the user describes: a template for the request, and JSON pointers into the reply.

use super::error_body;
use super::json::Raw;
use super::pointer::Pointer;
use super::reply_state::ReplyState;
use super::template::RequestTemplate;
use crate::measure::Failure;
use crate::plan::{self, Custom};

pub struct CustomProtocol {
    pub template: RequestTemplate,
    pub framing: plan::Framing,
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

    pub fn marks_its_end(&self) -> bool {
        self.done.is_some()
    }

    pub fn finds_own_errors(&self) -> bool {
        self.error.is_some()
    }

    pub fn decode(&self, event: &str, reply: &mut ReplyState) -> Result<(), Failure> {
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
