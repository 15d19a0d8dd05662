//! What a backend's file must say about its protocol, and what it is told about a request.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::custom_protocol::CustomProtocol;
use super::framing::Framing;
use super::reply_state::ReplyState;
use crate::measure::Failure;
use crate::plan::{BackendTraits, RecordedForm, Target, Task};
use crate::workload::{Message, Prompt, Role};

pub const MODELS_PATH: &str = "/v1/models";

#[derive(Clone, Copy)]
pub struct Backend {
    pub traits: BackendTraits,
    /// What is left of `traits` at one of its `other_paths`.
    pub traits_at: fn(&str, BackendTraits) -> BackendTraits,
    /// The endpoint. A leading `/v1` gives way to the version in the target's URL, and `{model}` is filled in.
    pub path: &'static str,
    /// The endpoint for streamed replies, where it differs.
    pub stream_path: Option<&'static str>,
    /// Other endpoints that it speaks, when the target's URL ends in one.
    pub other_paths: &'static [&'static str],
    pub health: &'static str,
    /// With this in place of the endpoint's last segment, a GET tells whether that model is ready.
    pub model_health: Option<&'static str>,
    /// What its health routes answer while it loads, if that is not 503.
    pub not_ready_status: Option<u16>,
    pub models: Option<&'static str>,
    /// Whether the body must name a model.
    pub needs_model: bool,
    /// For `{model}` when the target names none; empty if there is no usual name.
    pub default_model: &'static str,
    pub key: Key,
    pub headers: &'static [(&'static str, &'static str)],
    pub framing: Framing,
    /// Whether a stream says that it is complete. If not, only the end of the body does.
    pub marks_its_end: bool,
    /// Whether the reply may begin with the prompt.
    pub echoes: bool,
    /// Whether the decoder alone decides what an error looks like.
    pub finds_own_errors: bool,
    /// Whether events that differ only in their text are decoded alike, so that an `EventTemplate` can skip the parse.
    pub has_uniform_events: bool,
    /// Gives a row's setting, by its name and value in OpenAI's chat, in this protocol's form.
    pub convert_setting: fn(&str, &Value) -> Value,
    pub encode: fn(&RequestContext) -> Result<Vec<u8>, String>,
    pub decoder: fn(&RequestContext) -> Decoder,
}

pub type Settings = &'static [(&'static str, &'static str)];

pub fn unchanged(_name: &str, setting: &Value) -> Value {
    setting.clone()
}

/// Takes each event of one reply, or the whole of a reply that is not streamed.
pub type Decoder = Box<dyn FnMut(&str, &mut ReplyState) -> Result<(), Failure> + Send>;

#[derive(Clone, Copy)]
pub enum Key {
    Bearer,
    Header(&'static str),
}

impl Backend {
    /// A server with an API of its own that streams text as server-sent events.
    pub const fn native(
        name: &'static str,
        encode: fn(&RequestContext) -> Result<Vec<u8>, String>,
        decoder: fn(&RequestContext) -> Decoder,
    ) -> Self {
        Self {
            traits: BackendTraits {
                name,
                aliases: &[],
                streams: true,
                task: Task::Text,
                takes_images: false,
                takes_image_urls: false,
                takes_tools: false,
                settings: &[],
                recorded_form: None,
                takes_openai_fields: false,
                is_user_defined: false,
            },
            traits_at: |_, traits| traits,
            path: "/generate",
            stream_path: None,
            other_paths: &[],
            health: "/health",
            model_health: None,
            not_ready_status: None,
            models: None,
            needs_model: false,
            default_model: "",
            key: Key::Bearer,
            headers: &[],
            framing: Framing::Sse,
            marks_its_end: true,
            echoes: false,
            finds_own_errors: false,
            has_uniform_events: false,
            convert_setting: unchanged,
            encode,
            decoder,
        }
    }

    /// An endpoint under `/v1`. The model list is the health check: not every server has `/health`,
    /// and SGLang's generates a token.
    pub const fn under_v1(self, path: &'static str) -> Self {
        Self { path, health: MODELS_PATH, models: Some(MODELS_PATH), needs_model: true, ..self }
    }

    pub const fn unstreamed(self, task: Task) -> Self {
        Self { traits: BackendTraits { streams: false, task, ..self.traits }, framing: Framing::Whole, ..self }
    }

    pub const fn seeing_images(self) -> Self {
        Self { traits: BackendTraits { takes_images: true, ..self.traits }, ..self }
    }

    pub const fn fetching_images(self) -> Self {
        Self { traits: BackendTraits { takes_image_urls: true, ..self.traits }, ..self }.seeing_images()
    }

    pub const fn with_tools(self) -> Self {
        Self { traits: BackendTraits { takes_tools: true, ..self.traits }, ..self }
    }

    pub const fn with_settings(self, settings: Settings, convert_setting: fn(&str, &Value) -> Value) -> Self {
        Self { traits: BackendTraits { settings, ..self.traits }, convert_setting, ..self }
    }

    /// Recorded bodies can be sent to its endpoint, which must be set before this.
    pub const fn replaying(self, prompt_field: &'static str, foreign_fields: &'static [&'static str]) -> Self {
        let recorded_form =
            Some(RecordedForm { endpoint: self.path, prompt_field, foreign_fields, foreign_roles: &[] });
        Self { traits: BackendTraits { recorded_form, ..self.traits }, ..self }
    }

    /// A recorded body with a message of one of these roles is of another protocol.
    pub const fn without_roles(mut self, roles: &'static [&'static str]) -> Self {
        if let Some(form) = &mut self.traits.recorded_form {
            form.foreign_roles = roles;
        }
        self
    }

    pub const fn with_openai_fields(self) -> Self {
        Self { traits: BackendTraits { takes_openai_fields: true, ..self.traits }, ..self }
    }

    /// Its requests and replies are described by the target's keys.
    pub const fn user_defined(self) -> Self {
        Self { traits: BackendTraits { is_user_defined: true, ..self.traits }, ..self }
    }

    pub const fn with_uniform_events(self) -> Self {
        Self { has_uniform_events: true, ..self }
    }

    pub const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { traits: BackendTraits { aliases, ..self.traits }, ..self }
    }
}

/// What an encoder and a decoder need to know of one request.
pub struct RequestContext<'a> {
    pub prompt: &'a Prompt,
    pub model: Option<&'a str>,
    pub stream: bool,
    pub ignore_eos: bool,
    pub target: &'a Target,
    /// The endpoint's path.
    pub path: &'a str,
    /// How many choices the target's `body` asks for.
    pub choices: u32,
    /// The template and pointers of a `custom` target.
    pub described: Option<&'a Arc<CustomProtocol>>,
}

impl<'a> RequestContext<'a> {
    pub fn max_tokens(&self) -> u32 {
        self.prompt.output_tokens
    }

    /// `true`, or nothing at all for the sake of servers that reject a field they do not know.
    pub fn ignore_eos_if_on(&self) -> Option<bool> {
        self.ignore_eos.then_some(true)
    }

    /// Whether the target's `body` or a recorded one sets this field, so that the prompt does not show it.
    pub fn is_overridden(&self, name: &str) -> bool {
        self.target.body.contains_key(name) || self.prompt.own_fields().contains_key(name)
    }

    /// The prompt as one text: a lone user message as it is, and anything else as a labelled transcript.
    pub fn text(&self) -> Cow<'a, str> {
        if let [Message { role: Role::User, text, .. }] = self.prompt.messages.as_slice() {
            return Cow::Borrowed(text);
        }
        let mut transcript = String::new();
        for message in &self.prompt.messages {
            let label = match message.role {
                Role::System => "System: ",
                Role::User => "User: ",
                Role::Assistant => "Assistant: ",
                Role::Tool => "Tool: ",
            };
            transcript.extend([label, &message.text]);
            for call in &message.tool_calls {
                let space = if transcript.ends_with(' ') { "" } else { " " };
                transcript.extend([space, &call.name, "(", &call.arguments, ")"]);
            }
            transcript.push_str("\n\n");
        }
        Cow::Owned(transcript + "Assistant:")
    }

    /// The images of all its messages, as base64.
    pub fn inline_images(&self) -> Vec<&'a str> {
        self.prompt.messages.iter().flat_map(inline_images).collect()
    }

    /// The tools in OpenAI's chat form, each without its `function` wrapper.
    pub fn functions(&self) -> Option<impl Iterator<Item = &'a Value>> {
        Some(self.prompt.tools.as_ref()?.as_array()?.iter().map(|tool| tool.get("function").unwrap_or(tool)))
    }
}

pub fn inline_images(message: &Message) -> Vec<&str> {
    message.images.iter().filter_map(|image| image.source.base64()).collect()
}

pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool => "tool",
    }
}

/// For trying a target's request before any load.
pub fn sample_prompt() -> Prompt {
    let messages = vec![Message::new(Role::User, "Say \"hello\".\n")];
    Prompt { messages, input_tokens: 5, output_tokens: 16, ..Prompt::default() }
}
