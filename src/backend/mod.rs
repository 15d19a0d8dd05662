//! Wire protocols, with no I/O: a backend builds a request and decodes bytes into output.

use url::Url;

use crate::measure::Failure;
use crate::plan::{BackendTraits, Secret, Target};
use crate::workload::Prompt;

pub fn catalog() -> Vec<BackendTraits> {
    todo!()
}

/// A backend set up for one target, whose `url` must be known. It is shared between threads.
pub struct Codec {}

impl Codec {
    /// Fails on what only a backend can check, such as a `custom` template that does not compile.
    pub fn new(target: &Target) -> Result<Self, String> {
        todo!()
    }

    pub fn traits(&self) -> BackendTraits {
        todo!()
    }

    /// For every request to the target: content type, the key in the backend's form, then the user's headers.
    pub fn headers(&self) -> Vec<(String, Secret)> {
        todo!()
    }

    /// Where requests for `model` are posted. It keeps the credentials and query of the target's URL.
    pub fn endpoint(&self, model: Option<&str>) -> Url {
        todo!()
    }

    /// A GET that generates nothing and tells whether the server is ready.
    pub fn health_url(&self) -> Url {
        todo!()
    }

    /// `/metrics` beside the API.
    pub fn metrics_url(&self) -> Url {
        todo!()
    }

    /// A GET that lists the server's models, if the protocol has one.
    pub fn models_url(&self) -> Option<Url> {
        todo!()
    }

    pub fn parse_models(&self, body: &[u8]) -> Option<Vec<String>> {
        todo!()
    }

    /// Whether a request must name a model.
    pub fn needs_model(&self) -> bool {
        todo!()
    }

    /// The body to post, and the reader for its reply. With `keep_text`, the reply's text is collected.
    pub fn request(&self, prompt: &Prompt, model: Option<&str>, keep_text: bool) -> Result<(Vec<u8>, Reader), String> {
        todo!()
    }
}

/// Decodes one reply. It is small and `Send`, and allocates nothing for an ordinary token.
pub struct Reader {}

/// The streamed output that one piece of a body completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// Events with text, reasoning or a tool call. Always 0 for a reply that is not streamed.
    pub events: u32,
    /// Whether any of them was not reasoning.
    pub answer: bool,
    /// The protocol's last event has been read, so nothing that follows, not even a cut, changes the outcome.
    pub ended: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// As the server counted them.
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    /// For when the server gave no count. `None` if the backend generates no text.
    pub estimated_output_tokens: Option<u32>,
    /// With `keep_text`: the answer, and the reasoning and tool calls apart from it.
    pub text: String,
    pub other_text: String,
}

impl Reader {
    /// Called once, before `feed`. A status that is not 2xx makes `finish` fail with the body's message.
    pub fn begin(&mut self, status: u16, content_type: Option<&str>) {
        todo!()
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<Output, Failure> {
        todo!()
    }

    /// Called when the body has ended. Success needs real output and a proper ending.
    pub fn finish(self) -> Result<Reply, Failure> {
        todo!()
    }
}
