//! What the cluster's operator decides about a benchmark's pods. A spec can change none of it.

use serde_json::{Value, json};

/// The label by which the controller finds its Jobs, and its value.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "benchrun";

/// benchrun and the Job controller set these.
const RESERVED_KEYS: [&str; 3] = [MANAGED_BY, "controller-uid", "job-name"];
const RESERVED_PREFIXES: [&str; 2] = ["benchrun.dev/", "batch.kubernetes.io/"];

#[derive(clap::Args, Clone)]
pub struct PodSettings {
    /// The image that the pods run, with `benchrun` on its PATH
    #[arg(long)]
    pub image: String,
    /// The pods' service account, such as one that may write to the bucket [default: the namespace's]
    #[arg(long, value_name = "NAME")]
    pub service_account: Option<String>,
    /// Add a label to the pods, such as azure.workload.identity/use=true
    #[arg(long = "pod-label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<KeyValue>,
    /// Add an annotation to the pods, such as linkerd.io/inject=disabled
    #[arg(long = "pod-annotation", value_name = "KEY=VALUE", value_parser = key_value)]
    annotations: Vec<KeyValue>,
}

#[derive(Clone)]
struct KeyValue {
    key: String,
    value: String,
}

impl PodSettings {
    /// A pod's metadata: its Job's labels, and the operator's labels and annotations.
    pub fn metadata(&self, job_labels: &Value) -> Value {
        let mut metadata = json!({ "labels": job_labels });
        for (field, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            for KeyValue { key, value } in entries {
                metadata[field][key] = value.as_str().into();
            }
        }
        metadata
    }
}

/// The API server would refuse these too, but only when a benchmark starts.
fn key_value(text: &str) -> Result<KeyValue, String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    let is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_label_name(name),
        None => is_label_name(key),
    };
    if !is_valid {
        return Err(format!("`{key}` is not a valid key; write it as in `team` or `example.com/team`"));
    }
    if RESERVED_KEYS.contains(&key) || RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
        return Err(format!("`{key}` is reserved for benchrun and the Job controller"));
    }
    Ok(KeyValue { key: key.into(), value: value.into() })
}

fn label(text: &str) -> Result<KeyValue, String> {
    let label = key_value(text)?;
    if !label.value.is_empty() && !is_label_name(&label.value) {
        return Err("a label's value has up to 63 letters and digits, with `-`, `_` or `.` between them".into());
    }
    Ok(label)
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && is_alphanumeric_with(text, "-_.")
}

pub fn is_dns_name(text: &str) -> bool {
    let is_lower_case = !text.contains(|c: char| c.is_ascii_uppercase());
    text.len() <= 253 && is_lower_case && text.split('.').all(|part| is_alphanumeric_with(part, "-"))
}

/// Letters and digits, with any of `separators` between them.
fn is_alphanumeric_with(text: &str, separators: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || separators.contains(c))
}
