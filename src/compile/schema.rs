//! The keys of each kind of block, and the names that cannot be declared.

use crate::syntax::{Diagnostic, Word};

pub const SCENARIO: &[&str] = &["tags", "seed", "requests", "pause", "confidence", "target", "targets", "dataset"];
pub const STAGE: &[&str] =
    &["rate", "concurrency", "replay", "duration", "requests", "arrival", "max_in_flight", "warmup", "dataset"];
pub const SEARCH: &[&str] =
    &["rate", "concurrency", "duration", "requests", "precision", "arrival", "max_in_flight", "dataset"];

pub const TARGET: &[&str] = &[
    "backend",
    "model",
    "models",
    "stream",
    "ignore_eos",
    "max_rate",
    "max_requests",
    "api_key",
    "headers",
    "body",
    "tokenizer",
    "timeout",
    "stall_timeout",
    "ready_timeout",
    "path",
    "params",
];
/// The keys of a target that is not simulated.
pub const SERVER: &[&str] = &["url", "metrics_url", "ca_cert", "client_cert", "insecure", "proxy", "http2", "launch"];
pub const SIMULATOR: &[&str] = &[
    "protocol",
    "slots",
    "max_queue",
    "prefill_rate",
    "step_time",
    "batch_cost",
    "kv_tokens",
    "prefix_cache",
    "fail_share",
    "reject_share",
    "error_event_share",
    "cut_share",
    "stall_share",
    "freeze_at",
    "freeze_for",
    "fault_seed",
];
pub const CUSTOM: &[&str] = &[
    "request",
    "framing",
    "text_pointer",
    "input_tokens_pointer",
    "output_tokens_pointer",
    "error_pointer",
    "done_pointer",
];

const CONVERSATION: &[&str] = &["turns", "think_time"];
const ROW_LIMITS: &[&str] = &["max_input_tokens", "max_output_tokens", "max_total_tokens"];
const LENGTHS: &[&str] = &["input_tokens", "output_tokens", "prefix_tokens"];

/// Each kind with its groups of keys. Those of a `mix` are the names of datasets.
pub const DATASETS: &[(&str, &[&[&str]])] = &[
    ("synthetic", &[LENGTHS, &["prefixes", "batch", "images", "image_size", "salt"], CONVERSATION]),
    ("sharegpt", &[&["path", "output_tokens", "shuffle", "salt"], ROW_LIMITS, CONVERSATION]),
    ("sonnet", &[&["path", "shuffle", "salt"], LENGTHS, CONVERSATION]),
    ("file", &[&["path", "prompt_field", "template", "output_tokens", "shuffle", "salt"], ROW_LIMITS, CONVERSATION]),
    ("trace", &[&["path", "block_tokens", "skip", "shuffle", "salt"], ROW_LIMITS]),
    ("mix", &[]),
];

const KEYWORDS: &[&str] = &[
    "import", "param", "dataset", "slo", "scenario", "stage", "search", "matrix", "target", "assert", "require",
    "abort", "every", "baseline", "if", "and", "or", "not", "true", "false", "null", "inf",
];

pub fn target_keys() -> Vec<&'static str> {
    [TARGET, SERVER, SIMULATOR, CUSTOM].concat()
}

pub fn dataset_kinds<'a>() -> impl Iterator<Item = &'a str> {
    DATASETS.iter().map(|&(kind, _)| kind)
}

/// Where a key does apply, as a message would put it.
pub fn home_of(key: &str) -> Option<String> {
    let kinds = DATASETS.iter().filter(|(_, groups)| groups.iter().any(|group| group.contains(&key)));
    let kinds: Vec<_> = kinds.map(|(kind, _)| format!("`{kind}`")).collect();
    let homes =
        [(SCENARIO, "a scenario"), (STAGE, "a stage"), (&["precision"], "a search"), (&target_keys(), "a target")];
    let mut homes: Vec<_> =
        homes.iter().filter(|(keys, _)| keys.contains(&key)).map(|(_, home)| home.to_string()).collect();
    homes.extend((!kinds.is_empty()).then(|| format!("a {} dataset", kinds.join(" or "))));
    (!homes.is_empty()).then(|| homes.join(" and of "))
}

/// The error for declaring a keyword. Any other built-in name may be declared, and the declaration then wins.
pub fn reserved(name: &Word) -> Option<Diagnostic> {
    let text = name.text.as_str();
    let meaning = match text {
        "t" => "the time in a stage",
        _ if KEYWORDS.contains(&text) => "a keyword",
        _ => return None,
    };
    Some(name.span.error(format!("`{text}` is {meaning}, so it cannot be declared")).help("choose another name"))
}
