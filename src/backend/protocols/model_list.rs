//! A server's list of models, in OpenAI's form or Ollama's.

use serde::Deserialize;

#[derive(Debug, PartialEq)]
pub struct ModelList {
    pub names: Vec<String>,
    /// Servers name themselves as a model's owner. A gateway such as LiteLLM names OpenAI.
    pub is_of_a_gateway: bool,
}

#[derive(Deserialize)]
struct Listing {
    data: Option<Vec<Model>>,
    models: Option<Vec<Model>>,
}

#[derive(Deserialize)]
struct Model {
    id: Option<String>,
    name: Option<String>,
    #[serde(default)]
    owned_by: serde_json::Value,
}

impl ModelList {
    pub fn parse(body: &[u8]) -> Option<Self> {
        let listing: Listing = serde_json::from_slice(body).ok()?;
        let models = listing.data.or(listing.models)?;
        Some(Self {
            is_of_a_gateway: models.iter().any(|model| model.owned_by == "openai"),
            names: models.into_iter().map(|model| model.id.or(model.name)).collect::<Option<_>>()?,
        })
    }
}
