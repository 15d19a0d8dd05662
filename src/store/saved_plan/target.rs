//! The saved form of a target.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::mirror::{Saved, mirror, unchanged};
use crate::backend;
use crate::plan::{self, Address, HiddenParts, Secret, Task};

// These hide their secrets when they are serialised.
unchanged!(Address, Secret, IndexMap<String, Secret>);

#[derive(Serialize, Deserialize)]
pub struct Target {
    name: String,
    backend: String,
    url: Option<Address>,
    path: Option<String>,
    simulator: Option<Simulator>,
    models: IndexMap<String, f64>,
    stream: bool,
    ignore_eos: Option<bool>,
    max_rate: Option<f64>,
    max_requests: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gpus: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    price_per_hour: Option<f64>,
    api_key: Option<Secret>,
    headers: IndexMap<String, Secret>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session_header: Option<String>,
    body: serde_json::Map<String, serde_json::Value>,
    tokenizer: Option<String>,
    timeout: Duration,
    stall_timeout: Duration,
    ready_timeout: Duration,
    #[serde(rename = "metrics_url")]
    metrics_urls: MetricsUrls,
    transport: Transport,
    launch: Option<Launch>,
    custom: Option<Custom>,
}

impl Saved<plan::Target> for Target {
    fn save(target: plan::Target) -> Self {
        Self {
            name: Saved::save(target.name),
            backend: Saved::save(target.backend),
            url: Saved::save(target.url),
            path: Saved::save(target.path),
            simulator: Saved::save(target.simulator),
            models: Saved::save(target.models),
            stream: Saved::save(target.stream),
            ignore_eos: Saved::save(target.ignore_eos),
            max_rate: Saved::save(target.max_rate),
            max_requests: Saved::save(target.max_requests),
            gpus: target.deployment.gpus,
            price_per_hour: target.deployment.price_per_hour,
            api_key: Saved::save(target.api_key),
            headers: Saved::save(target.headers),
            session_header: Saved::save(target.session_header),
            body: Saved::save(target.body),
            tokenizer: Saved::save(target.tokenizer),
            timeout: Saved::save(target.timeout),
            stall_timeout: Saved::save(target.stall_timeout),
            ready_timeout: Saved::save(target.ready_timeout),
            metrics_urls: Saved::save(target.metrics_urls),
            transport: Saved::save(target.transport),
            launch: Saved::save(target.launch),
            custom: Saved::save(target.custom),
        }
    }

    fn load(self) -> plan::Target {
        let traits = backend::catalog().into_iter().find(|traits| traits.name == self.backend);
        plan::Target {
            task: traits.map_or(Task::Text, |traits| traits.task),
            hidden: HiddenParts::default(),
            name: Saved::load(self.name),
            backend: Saved::load(self.backend),
            url: Saved::load(self.url),
            path: Saved::load(self.path),
            simulator: Saved::load(self.simulator),
            models: Saved::load(self.models),
            stream: Saved::load(self.stream),
            ignore_eos: Saved::load(self.ignore_eos),
            max_rate: Saved::load(self.max_rate),
            max_requests: Saved::load(self.max_requests),
            deployment: plan::Deployment { gpus: self.gpus, price_per_hour: self.price_per_hour },
            api_key: Saved::load(self.api_key),
            headers: Saved::load(self.headers),
            session_header: Saved::load(self.session_header),
            body: Saved::load(self.body),
            tokenizer: Saved::load(self.tokenizer),
            timeout: Saved::load(self.timeout),
            stall_timeout: Saved::load(self.stall_timeout),
            ready_timeout: Saved::load(self.ready_timeout),
            metrics_urls: Saved::load(self.metrics_urls),
            transport: Saved::load(self.transport),
            launch: Saved::load(self.launch),
            custom: Saved::load(self.custom),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tenant {
    name: String,
    api_key: Option<Secret>,
    headers: IndexMap<String, Secret>,
    body: serde_json::Map<String, serde_json::Value>,
    model: Option<String>,
}

impl Saved<plan::Tenant> for Tenant {
    fn save(plan::Tenant { name, api_key, headers, body, model, hidden_body: _ }: plan::Tenant) -> Self {
        Self { name, api_key, headers, body, model }
    }

    fn load(self) -> plan::Tenant {
        let Self { name, api_key, headers, body, model } = self;
        plan::Tenant { name, api_key, headers, body, model, hidden_body: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum MetricsUrls {
    List(Vec<Address>),
    /// Format 1.
    AtMostOne(Option<Address>),
}

impl Saved<Vec<Address>> for MetricsUrls {
    fn save(urls: Vec<Address>) -> Self {
        Self::List(urls)
    }

    fn load(self) -> Vec<Address> {
        match self {
            Self::List(urls) => urls,
            Self::AtMostOne(url) => url.into_iter().collect(),
        }
    }
}

mirror!(struct Transport for plan::Transport {
    ca_cert: Option<PathBuf>,
    client_cert: Option<PathBuf>,
    insecure: bool,
    proxy: Option<Address>,
    http2: bool,
});

mirror!(struct Launch for plan::Launch { command: Secret, folder: PathBuf });

mirror!(struct Custom for plan::Custom {
    request: String,
    framing: Framing,
    text_pointer: String,
    input_tokens_pointer: Option<String>,
    output_tokens_pointer: Option<String>,
    error_pointer: Option<String>,
    done_pointer: Option<String>,
});

mirror!(enum Framing for plan::Framing { Sse, Ndjson, Json });

mirror!(struct Simulator for plan::Simulator {
    slots: u32,
    max_queue: Option<u32>,
    prefill_rate: f64,
    step_time: Duration,
    batch_cost: Duration,
    kv_tokens: u32,
    prefix_cache: bool,
    fail_share: f64,
    reject_share: f64,
    error_event_share: f64,
    cut_share: f64,
    stall_share: f64,
    freeze_at: Option<Duration>,
    freeze_for: Duration,
    fault_seed: u64,
});
