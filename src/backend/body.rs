//! Writes a request's JSON straight to bytes, and merges the target's `body` into it.

use serde::Serialize;
use serde_json::{Map, Value};

use super::spec::{Backend, RequestContext};
use crate::workload::ImageSource;

/// A JSON object that is being written.
pub struct Object {
    bytes: Vec<u8>,
    error: Option<serde_json::Error>,
}

impl Object {
    /// With room for the prompt, so that a long one is not copied as it grows.
    pub fn for_request(request: &RequestContext) -> Self {
        let text: usize = request.prompt.messages.iter().map(|message| message.text.len() + 64).sum();
        let images: usize = request.inline_images().iter().map(|image| image.len() + 128).sum();
        let mut bytes = Vec::with_capacity(text + text / 16 + images + 256);
        bytes.push(b'{');
        Self { bytes, error: None }
    }

    pub fn field(mut self, name: &str, value: impl Serialize) -> Self {
        self.name(name);
        if let Err(error) = serde_json::to_writer(&mut self.bytes, &value) {
            self.error = Some(error);
        }
        self
    }

    pub fn optional(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    pub fn when(self, condition: bool, fill: impl FnOnce(Self) -> Self) -> Self {
        if condition { fill(self) } else { self }
    }

    pub fn object(mut self, name: &str, fill: impl FnOnce(Self) -> Self) -> Self {
        self.name(name);
        self.enclose(*b"{}", fill)
    }

    /// A list of objects, which `fill` adds with `item` and `items`.
    pub fn list(mut self, name: &str, fill: impl FnOnce(Self) -> Self) -> Self {
        self.name(name);
        self.enclose(*b"[]", fill)
    }

    pub fn item(mut self, fill: impl FnOnce(Self) -> Self) -> Self {
        self.separate();
        self.enclose(*b"{}", fill)
    }

    pub fn items<T>(self, values: impl IntoIterator<Item = T>, fill: impl Fn(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, |list, value| list.item(|item| fill(item, value)))
    }

    pub fn finish(mut self) -> Result<Vec<u8>, String> {
        self.bytes.push(b'}');
        self.error.map_or(Ok(self.bytes), |error| Err(format!("cannot write the request: {error}")))
    }

    fn enclose(mut self, [open, close]: [u8; 2], fill: impl FnOnce(Self) -> Self) -> Self {
        self.bytes.push(open);
        self = fill(self);
        self.bytes.push(close);
        self
    }

    /// Names are the backends' own literals, which need no escaping.
    fn name(&mut self, name: &str) {
        self.separate();
        self.bytes.push(b'"');
        self.bytes.extend_from_slice(name.as_bytes());
        self.bytes.extend_from_slice(b"\":");
    }

    fn separate(&mut self) {
        if !matches!(self.bytes.last(), Some(b'{' | b'[')) {
            self.bytes.push(b',');
        }
    }
}

/// An image as a URL, written without a copy.
pub struct ImageUrl<'a>(pub &'a ImageSource);

impl Serialize for ImageUrl<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0)
    }
}

/// A row's settings as fields of the backend's request. A dot in a path leads into an object.
pub fn settings(backend: &Backend, settings: &Map<String, Value>) -> Map<String, Value> {
    let mut fields = Value::Object(Map::new());
    for (name, path) in backend.traits.settings {
        if let Some(setting) = settings.get(*name) {
            *path.split('.').fold(&mut fields, |parent, name| &mut parent[name]) =
                (backend.convert_setting)(name, setting);
        }
    }
    fields.as_object_mut().map(std::mem::take).unwrap_or_default()
}

pub fn merged(request: Vec<u8>, extra: &Map<String, Value>) -> Result<Vec<u8>, String> {
    if extra.is_empty() {
        return Ok(request);
    }
    let mut fields = serde_json::from_slice(&request)
        .map_err(|_| "`body` cannot be merged into a request that is not a JSON object".to_owned())?;
    merge(&mut fields, extra);
    serde_json::to_vec(&fields).map_err(|error| format!("cannot write the request: {error}"))
}

/// Objects merge at every depth, a null removes a field, and anything else replaces it.
pub fn merge(fields: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (value, fields.get_mut(name)) {
            (Value::Null, _) => drop(fields.shift_remove(name)),
            (Value::Object(inner), Some(Value::Object(existing))) => merge(existing, inner),
            // Copied as it is, since a null inside a new object, such as a JSON schema, is the user's data.
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}
