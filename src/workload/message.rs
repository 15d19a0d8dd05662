//! One message of a prompt, with its images and tool calls.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub text: String,
    /// In the order in which they stand in the text. Only the user sends them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// For a tool's result, the id of the call that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub source: ImageSource,
    /// The bytes of the message's text that follow it. They are counted from the end, since a salt goes at the start.
    pub text_after: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ImageSource {
    Inline {
        media_type: String,
        base64: Arc<str>,
    },
    /// The server fetches it. benchrun never does.
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The text of a JSON object.
    pub arguments: String,
}

pub enum Part<'a> {
    Text(&'a str),
    Image(&'a ImageSource),
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), images: Vec::new(), tool_calls: Vec::new(), call_id: None }
    }

    /// Its text and images in order, with no empty text.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (mut parts, mut rest) = (Vec::new(), self.text.as_str());
        for image in &self.images {
            let (before, after) = rest.split_at(rest.len() - image.text_after);
            parts.extend([Part::Text(before), Part::Image(&image.source)]);
            rest = after;
        }
        parts.push(Part::Text(rest));
        parts.retain(|part| !matches!(part, Part::Text("")));
        parts
    }

    /// All that a model reads of it as text.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let calls = self.tool_calls.iter().flat_map(|call| [call.name.as_str(), &call.arguments]);
        [self.text.as_str()].into_iter().chain(calls)
    }

    /// Adds a later message of the same role, after `separator` if both have text.
    pub fn append(&mut self, separator: &str, later: Self) {
        let separator = if self.text.is_empty() || later.text.is_empty() { "" } else { separator };
        self.images.iter_mut().for_each(|image| image.text_after += separator.len() + later.text.len());
        self.text.extend([separator, &later.text]);
        self.images.extend(later.images);
        self.tool_calls.extend(later.tool_calls);
    }
}

impl ImageSource {
    pub fn base64(&self) -> Option<&str> {
        if let Self::Inline { base64, .. } = self { Some(base64) } else { None }
    }
}

/// As a URL, which for an inline image is a `data:` URL.
impl fmt::Display for ImageSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Inline { media_type, base64 } => write!(formatter, "data:{media_type};base64,{base64}"),
            Self::Url(url) => formatter.write_str(url),
        }
    }
}

impl ToolCall {
    pub fn parsed_arguments(&self) -> Value {
        serde_json::from_str(&self.arguments).expect("a row's arguments are checked when it is read")
    }
}
