//! The flags that add fields to each request, and the fields that `vllm bench` adds by itself.

use serde_json::{Map, Value};

use super::parsers::number;
use crate::plan::{BackendTraits, Task};
use crate::syntax::Diagnostic;

/// The one backend whose `logprobs` is a number. In chat it is true or false.
const COMPLETIONS: &str = "openai";

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct BodyFlags {
    /// Ask for replies of the full length; random prompts always do
    #[arg(long)]
    pub ignore_eos: bool,
    #[arg(long, value_name = "X", value_parser = finite())]
    temperature: Option<f64>,
    #[arg(long, value_name = "X", value_parser = finite())]
    top_p: Option<f64>,
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    top_k: Option<i32>,
    #[arg(long, value_name = "X", value_parser = finite())]
    min_p: Option<f64>,
    #[arg(long, value_name = "X", value_parser = finite(), allow_negative_numbers = true)]
    frequency_penalty: Option<f64>,
    #[arg(long, value_name = "X", value_parser = finite(), allow_negative_numbers = true)]
    presence_penalty: Option<f64>,
    #[arg(long, value_name = "X", value_parser = finite())]
    repetition_penalty: Option<f64>,
    /// Ask for this many log probabilities with each token; only for --backend openai
    #[arg(long, value_name = "N")]
    logprobs: Option<u32>,
    /// A JSON object to merge into each request; null removes a field
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    extra_body: Option<Map<String, Value>>,
}

impl BodyFlags {
    pub fn has_sampling(&self) -> bool {
        self.sampling().next().is_some()
    }

    /// `is_strict` says that the server refuses a field that it does not know.
    pub fn fields(&self, backend: BackendTraits, is_strict: bool) -> Map<String, Value> {
        let own = added_by_vllm(backend).filter(|_| !is_strict);
        let asked = self.sampling().filter(|(name, _)| is_sent(name, backend));
        let mut fields: Map<_, _> = own.into_iter().chain(asked).map(|(name, value)| (name.into(), value)).collect();
        fields.extend(self.extra_body.clone().unwrap_or_default());
        fields
    }

    /// vLLM also leaves these fields out, so they are not an error.
    pub fn warnings(&self, backend: BackendTraits) -> Vec<Diagnostic> {
        let left_out = self.sampling().filter(|(name, _)| !is_sent(name, backend));
        let warning = |(name, _): (&str, Value)| {
            let message = format!("`--{}` has no effect on the `{}` backend", name.replace('_', "-"), backend.name);
            Diagnostic::warning(message).help("to send a field all the same, give it in `--extra-body`")
        };
        left_out.map(warning).collect()
    }

    fn sampling(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let fields = [
            ("temperature", Value::from(self.temperature)),
            ("top_p", self.top_p.into()),
            ("top_k", self.top_k.into()),
            ("min_p", self.min_p.into()),
            ("frequency_penalty", self.frequency_penalty.into()),
            ("presence_penalty", self.presence_penalty.into()),
            ("repetition_penalty", self.repetition_penalty.into()),
            ("logprobs", self.logprobs.into()),
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null())
    }
}

fn is_sent(field: &str, backend: BackendTraits) -> bool {
    if field == "logprobs" { backend.name == COMPLETIONS } else { backend.task == Task::Text }
}

fn added_by_vllm(backend: BackendTraits) -> Option<(&'static str, Value)> {
    match backend.task {
        // The server cuts a text to the model's length, so the default of 1024 tokens works on a model of 512.
        Task::Embedding | Task::Rerank => Some(("truncate_prompt_tokens", (-1).into())),
        // It turns off the penalty that a model's own settings may have, which costs time at each token.
        _ if backend.name == COMPLETIONS => Some(("repetition_penalty", 1.0.into())),
        _ => None,
    }
}

fn finite() -> impl Fn(&str) -> Result<f64, String> + Clone {
    number("a number", f64::is_finite)
}

fn json_object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
}
