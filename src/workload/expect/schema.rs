//! A compiled JSON schema. It may refer only to its own parts.

use jsonschema::Validator;
use serde_json::Value;

pub struct Schema(Validator);

impl Schema {
    /// The error completes a sentence about the schema.
    pub fn compile(json: &Value) -> Result<Self, String> {
        let validator = jsonschema::options().with_retriever(NoRetrieval).build(json);
        validator.map(Self).map_err(|error| format!("does not compile: {error}"))
    }

    /// The error completes a sentence about the value, and repeats none of it.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value).map_err(|error| format!("breaks the schema's `{}`", error.schema_path()))
    }
}

struct NoRetrieval;

impl jsonschema::Retrieve for NoRetrieval {
    fn retrieve(&self, _: &jsonschema::Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("references are never fetched; copy it into `$defs`".into())
    }
}
