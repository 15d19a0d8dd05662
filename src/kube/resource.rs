//! The spec of a `Benchmark`. Its field names are a public API, and `kubectl explain` prints its comments.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::BenchmarkStatus;

pub const MOST_WORKERS: u32 = 1_000;

/// One run of a load test, from one pod or many, with one verdict.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "benchrun.dev", version = "v1alpha1", kind = "Benchmark", namespaced, status = "BenchmarkStatus")]
#[kube(doc = "A load test of an inference server, which benchrun runs once.")]
#[kube(printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#)]
#[kube(printcolumn = r#"{"name": "Verdict", "type": "string", "jsonPath": ".status.verdict"}"#)]
#[kube(printcolumn = r#"{"name": "Requests", "type": "integer", "jsonPath": ".status.scenarios[0].requests"}"#)]
#[kube(printcolumn = r#"{"name": "Errors", "type": "integer", "jsonPath": ".status.scenarios[0].errors"}"#)]
#[kube(printcolumn = r#"{"name": "TTFT-p99-ms", "type": "number", "jsonPath": ".status.scenarios[0].ttftP99Ms"}"#)]
#[kube(printcolumn = r#"{"name": "Results", "type": "string", "jsonPath": ".status.resultsURL", "priority": 1}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = [
    { "rule": "self == oldSelf", "message": "a Benchmark runs once, so its spec cannot change; create another" },
    { "rule": "has(self.scenario) != has(self.traffic)", "message": "give either scenario or traffic" },
    { "rule": "has(self.server) || !has(self.traffic)", "message": "traffic needs a server" },
]))]
pub struct BenchmarkSpec {
    /// Scenarios in benchrun's language. Give this or `traffic`.
    pub scenario: Option<ScenarioSource>,
    /// The server under test. With `scenario`, it acts as `--url`, `--backend` and `--model` do.
    pub server: Option<Server>,
    /// The short form of a scenario. Give this or `scenario`.
    pub traffic: Option<Traffic>,
    /// Conditions such as `ttft.p99 < 500ms`, which are added to every scenario.
    #[serde(default)]
    pub assertions: Vec<String>,
    /// How many pods share the load. More pods do not send more.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = MOST_WORKERS))]
    pub workers: u32,
    /// Secrets whose keys become the pods' environment: the bucket's settings, and what `env()` reads.
    #[serde(default)]
    pub secret_refs: Vec<SecretRef>,
    /// The compute resources of each pod.
    pub resources: Option<Resources>,
    /// Ends the workers, and then the merge, after this long. Pulling images counts. There is no limit by default.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub timeout_seconds: Option<u32>,
    /// Where the results go.
    pub results: Results,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = [
    { "rule": "has(self.inline) != has(self.configMapKeyRef)", "message": "give either inline or configMapKeyRef" },
]))]
pub struct ScenarioSource {
    /// The text of a .bench file.
    pub inline: Option<String>,
    /// A key that holds the text of a .bench file. It is read once, when the workers are created.
    pub config_map_key_ref: Option<KeyRef>,
    /// Values for its params, as `--set` gives them.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Server {
    /// A host name, which is reached over http, or a URL.
    pub endpoint: String,
    /// Replaces the endpoint's port.
    #[schemars(range(min = 1, max = 65_535))]
    pub port: Option<u16>,
    /// The wire protocol, such as `openai-chat` or `tgi`. The default follows from `modelType`.
    pub backend: Option<String>,
    /// The model to ask for. The default is the server's, if it lists just one.
    pub model: Option<String>,
    /// `InstructionTuned` generates text and means `openai-chat`; `Diffusion` generates images and means `openai-images`.
    pub model_type: Option<ModelType>,
    /// The API key, for `traffic`. A `scenario` reads its own with `env()`.
    pub api_key_secret_ref: Option<KeyRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ModelType {
    InstructionTuned,
    Diffusion,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Traffic {
    /// Requests a second from all workers together, with Poisson arrivals.
    pub request_rate: f64,
    /// How many requests to send in all, those of the spike included.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub total_prompts: u32,
    /// Where prompts come from. They are synthetic by default.
    pub dataset: Option<Dataset>,
    /// Tokens in a prompt. For `ShareGPT` and `File`, longer rows are left out.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub input_length: Option<u32>,
    /// Tokens asked for in a reply. For `ShareGPT`, rows with longer replies are left out.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_output_length: Option<u32>,
    /// The size of a diffusion model's images, such as `512x512`.
    pub image_size: Option<String>,
    /// A period at another rate. With it, the stages are `before`, `spike` and `after`; without it, `load`.
    pub spike: Option<Spike>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Dataset {
    /// The kind of dataset, as in the language.
    pub kind: DatasetKind,
    /// The file's URL in a bucket. Every kind but `Synthetic` needs one.
    pub path: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DatasetKind {
    Synthetic,
    #[serde(rename = "ShareGPT")]
    ShareGpt,
    Sonnet,
    File,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Spike {
    /// Requests a second during the spike.
    pub request_rate: f64,
    /// How long it lasts.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub duration_seconds: u32,
    /// When it begins. The default is once half of the other prompts are due.
    #[schemars(range(max = i32::MAX))]
    pub after_seconds: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Results {
    /// An s3://, gs:// or az:// URL. Each run gets a folder of its own under it.
    pub url: String,
    /// The URL of the earlier run that `baseline.` refers to.
    pub baseline: Option<String>,
    /// Skips assertions on a baseline that does not exist yet.
    #[serde(default)]
    pub allow_missing_baseline: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct SecretRef {
    /// The name of a Secret in the same namespace.
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct KeyRef {
    /// The name of an object in the same namespace.
    pub name: String,
    /// One of its keys.
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Resources {
    /// As in a container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    /// As in a container. A CPU limit throttles a worker, which shows as lag.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

/// A whole number, or a string such as `500m`. It is passed on for Kubernetes to check.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-int-or-string" = true))]
pub struct Quantity(serde_json::Value);

fn one() -> u32 {
    1
}
