//! Asks a server what it is. Only listed fields are kept, since some servers tell their key among their settings.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;
use url::Url;

use super::exposition;
use super::readiness::Checks;
use crate::engine::transport::client;
use crate::measure::Series;

/// For all the questions together. The load does not wait longer for them.
const TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_VALUE: usize = 200;

struct KnownServer {
    name: &'static str,
    /// The owner that it gives its models, and the backend that only it speaks.
    signs: &'static [&'static str],
    /// A GET that answers with JSON. The first that answers is used.
    routes: &'static [&'static str],
    /// Our name for each value, and a JSON pointer to it.
    fields: &'static [(&'static str, &'static str)],
    /// A metric whose labels are settings, and those labels.
    settings_metric: Option<(&'static str, &'static [&'static str])>,
}

const KNOWN_SERVERS: [KnownServer; 6] = [
    KnownServer {
        name: "vLLM",
        signs: &["vllm"],
        routes: &["/version"],
        fields: &[("version", "/version")],
        settings_metric: Some((
            "vllm:cache_config_info",
            &["enable_prefix_caching", "block_size", "num_gpu_blocks", "cache_dtype", "gpu_memory_utilization"],
        )),
    },
    KnownServer {
        name: "SGLang",
        signs: &["sglang"],
        routes: &["/server_info", "/get_server_info"],
        fields: &[
            ("version", "/version"),
            ("weights", "/model_path"),
            ("dtype", "/dtype"),
            ("quantization", "/quantization"),
            ("kv_cache_dtype", "/kv_cache_dtype"),
            ("tp_size", "/tp_size"),
            ("dp_size", "/dp_size"),
            ("max_running_requests", "/max_running_requests"),
            ("max_total_num_tokens", "/max_total_num_tokens"),
            ("chunked_prefill_size", "/chunked_prefill_size"),
            ("disable_radix_cache", "/disable_radix_cache"),
        ],
        settings_metric: None,
    },
    KnownServer {
        name: "llama.cpp",
        signs: &["llamacpp"],
        routes: &["/props"],
        fields: &[
            ("version", "/build_info"),
            ("total_slots", "/total_slots"),
            ("n_ctx", "/default_generation_settings/n_ctx"),
        ],
        settings_metric: None,
    },
    KnownServer {
        name: "Ollama",
        signs: &["library", "ollama"],
        routes: &["/api/version"],
        fields: &[("version", "/version")],
        settings_metric: None,
    },
    KnownServer {
        name: "TGI",
        signs: &["tgi"],
        routes: &["/info"],
        fields: &[
            ("version", "/version"),
            ("model", "/model_id"),
            ("max_total_tokens", "/max_total_tokens"),
            ("max_concurrent_requests", "/max_concurrent_requests"),
        ],
        settings_metric: None,
    },
    KnownServer {
        name: "Triton",
        signs: &["triton"],
        routes: &["/v2"],
        fields: &[("version", "/version")],
        settings_metric: None,
    },
];
const MODEL_FIELDS: [(&str, &str); 3] = [("model", "/id"), ("weights", "/root"), ("max_model_len", "/max_model_len")];

type Settings = IndexMap<String, String>;

pub async fn read(checks: &Checks<'_>, model: Option<&str>) -> Settings {
    let mut settings = Settings::new();
    // What it has found by then is kept.
    let _ = tokio::time::timeout(TIMEOUT, ask(checks, model, &mut settings)).await;
    for value in settings.values_mut() {
        *value = checks.codec.redactor().redact(value).chars().take(LONGEST_VALUE).collect();
    }
    settings
}

async fn ask(checks: &Checks<'_>, model: Option<&str>, settings: &mut Settings) {
    let listed = listed_model(checks, model).await.unwrap_or_default();
    let is_it = |server: &&KnownServer| {
        server.signs.iter().any(|sign| listed["owned_by"] == *sign || checks.target.backend == *sign)
    };
    let known = KNOWN_SERVERS.iter().find(is_it);
    if let Some(known) = known {
        for route in known.routes {
            if let Some(about) = json(checks, checks.codec.beside_api(route)).await {
                settings.insert("name".into(), known.name.into());
                copy_fields(&about, known.fields, settings);
                break;
            }
        }
    }
    copy_fields(&listed, &MODEL_FIELDS, settings);
    if let Some((metric, labels)) = known.and_then(|known| known.settings_metric)
        && let Some(series) = series_named(checks, metric).await
    {
        settings.extend(labels.iter().filter_map(|&label| Some((label.to_owned(), series.label(label)?.to_owned()))));
    }
}

/// llama.cpp answers to any name, so a lone model is the one in use.
async fn listed_model(checks: &Checks<'_>, model: Option<&str>) -> Option<Value> {
    let list = json(checks, checks.codec.models_url()?).await?;
    let models = list["data"].as_array()?;
    models.iter().find(|listed| models.len() == 1 || listed["id"].as_str() == model).cloned()
}

async fn series_named(checks: &Checks<'_>, name: &str) -> Option<Series> {
    let [url, _] = checks.codec.metrics_urls();
    let page = exposition::parse(&String::from_utf8_lossy(&body(checks, url).await?), checks.codec.redactor());
    Series::parse(&page.series.iter().find(|(series, _)| series.starts_with(name))?.0)
}

fn copy_fields(json: &Value, fields: &[(&str, &str)], settings: &mut Settings) {
    for (name, pointer) in fields {
        match json.pointer(pointer) {
            Some(Value::String(text)) => settings.insert(name.to_string(), text.clone()),
            Some(scalar @ (Value::Number(_) | Value::Bool(_))) => settings.insert(name.to_string(), scalar.to_string()),
            _ => None,
        };
    }
}

async fn json(checks: &Checks<'_>, url: Url) -> Option<Value> {
    serde_json::from_slice(&body(checks, url).await?).ok()
}

async fn body(checks: &Checks<'_>, url: Url) -> Option<Vec<u8>> {
    client::small_body(checks.get(url).await.ok().filter(|response| response.status().is_success())?).await.ok()
}
