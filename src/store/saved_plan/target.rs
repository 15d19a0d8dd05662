//! The saved form of a target.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::mirror::{Saved, mirror, unchanged};
use crate::plan::{self, Address, Secret};

// These hide their secrets when they are serialised.
unchanged!(Address, Secret, IndexMap<String, Secret>);

mirror!(struct Target for plan::Target {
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
    api_key: Option<Secret>,
    headers: IndexMap<String, Secret>,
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
});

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
