//! Who sends one of a stage's loads, and what their requests have that the target's lack.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::secret::Secret;
use super::target::Target;

/// The headers in which backends send an `api_key`.
const KEY_HEADERS: [&str; 2] = ["authorization", "x-api-key"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tenant {
    pub name: String,
    pub api_key: Option<Secret>,
    pub headers: IndexMap<String, Secret>,
    /// Its secrets are `***`.
    pub body: Map<String, Value>,
    /// Each hidden string of `body`, with the JSON pointer to it. It is never saved.
    pub hidden_body: Vec<(String, Secret)>,
    pub model: Option<String>,
}

impl Tenant {
    /// The target as this tenant's requests use it. Each header and each field of `body` replaces the target's.
    pub fn applied_to(&self, target: &Target) -> Target {
        let mut target = target.clone();
        let key_headers = KEY_HEADERS.into_iter().filter(|_| self.api_key.is_some());
        for replaced in key_headers.chain(self.headers.keys().map(String::as_str)) {
            target.headers.retain(|name, _| !name.eq_ignore_ascii_case(replaced));
        }
        target.headers.extend(self.headers.clone());
        target.api_key = self.api_key.clone().or(target.api_key);

        target.hidden.body.retain(|(pointer, _)| !self.body.contains_key(&first_field(pointer)));
        target.hidden.body.extend(self.hidden_body.clone());
        target.body.extend(self.body.clone());
        if let Some(model) = &self.model {
            target.models = IndexMap::from([(model.clone(), 1.0)]);
        }
        target
    }

    /// The struct is taken apart with no `..`, so a new field does not compile until it is classed here.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let Self { api_key, headers, hidden_body, name: _, body: _, model: _ } = self;
        api_key.iter().chain(headers.values()).chain(hidden_body.iter().map(|(_, secret)| secret))
    }
}

fn first_field(pointer: &str) -> String {
    pointer.split('/').nth(1).unwrap_or_default().replace("~1", "/").replace("~0", "~")
}
