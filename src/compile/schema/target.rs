//! The keys of a target. Each one is classed as `Public`, `Secret` or a `Credential`.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

use super::key::{Defaulted, Key, Table, defaulted, derived, optional, target_keys};
use super::value_type::{self as types, Body};
use crate::compile::expression::value::Text;
use crate::plan::{Address, Secret};

/// The name of the built-in simulated server, as a `backend`.
pub const SIM: &str = "sim";

pub const ALL: &[Table] = &[COMMON, SERVER, SIMULATOR, CUSTOM];

target_keys!(COMMON {
    Public BACKEND: Defaulted<String> = defaulted("backend", &types::NAME, "openai-chat",
        "The wire protocol (see [backends](backends.md), also for the keys of `custom`), or `sim` (see \
         [the simulator](simulator.md) for its keys)");
    Secret PATH: Key<String> = derived("path", &types::TEXT, "the backend's", "Replaces the endpoint");
    Public MODEL: Key<String> = derived("model", &types::TEXT, "the server's, if it lists just one",
        "The model that requests name");
    Public MODELS: Key<IndexMap<String, f64>> = optional("models", &types::WEIGHTS,
        "In place of `model`: `{ \"base\": 9, \"lora-a\": 1 }` splits traffic by weight");
    Public STREAM: Key<bool> = derived("stream", &types::TRUTH, "`true` where the backend can",
        "Asks for a streamed reply");
    Public IGNORE_EOS: Key<bool> = derived("ignore_eos", &types::TRUTH,
        "`true` for generated text, but not beside a grammar, nor on hosted APIs known to refuse it", "Asks for replies of the full length");
    Public MAX_RATE: Key<f64> = optional("max_rate", &types::POSITIVE, "Requests a second: see [guards](#guards)");
    Public MAX_REQUESTS: Key<u64> = optional("max_requests", &types::REQUESTS,
        "Requests in a whole run: see [guards](#guards)");
    Public GPUS: Key<f64> = optional("gpus", &types::POSITIVE,
        "The accelerators of the whole deployment: see [cost](metrics.md#cost)");
    Public PRICE_PER_HOUR: Key<f64> = optional("price_per_hour", &types::POSITIVE,
        "The price of the whole deployment, in any currency");
    Credential API_KEY: Key<Secret> = optional("api_key", &types::API_KEY,
        "Sent in the backend's form. Inline, write `api_key = env(\"LLM_KEY\")`");
    Credential HEADERS: Key<IndexMap<String, Secret>> = optional("headers", &types::HEADERS,
        "Such as `{ \"X-Team\": \"search\" }`");
    Public SESSION_HEADER: Key<String> = optional("session_header", &types::SESSION_HEADER,
        "A header, such as `\"x-session-id\"`, that is sent with one fresh UUID for each conversation or session");
    Secret BODY: Key<Body> = optional("body", &types::BODY,
        "Merged into each request. `null` removes a field; TOML has no null, so write `\"null\"` there");
    Public TOKENIZER: Key<PathBuf> = optional("tokenizer", &types::PATH,
        "A hub name, a folder or a `tokenizer.json`. Never needed, and never fetched unless named");
    Public TIMEOUT: Defaulted<Duration> = defaulted("timeout", &types::DURATION, "10m",
        "For a whole request, from when it was due");
    Public STALL_TIMEOUT: Defaulted<Duration> = defaulted("stall_timeout", &types::DURATION, "60s",
        "For silence after a request's first token");
    Public READY_TIMEOUT: Key<Duration> = derived("ready_timeout", &types::WAIT, "`0s`, or `10m` with `launch`",
        "How long to wait for the server to come up");
    Public PARAMS: Key<()> = optional("params", &types::EXPRESSION,
        "Values for the scenarios' params. A string is read as `--set` would read it. Not allowed inline");
});

target_keys!(
    /// The keys of a target that is not simulated.
    SERVER {
    Secret URL: Key<Address> = optional("url", &types::URL,
        "A base URL, with or without `/v1`, a trailing slash or a gateway's path prefix, or the endpoint's whole URL");
    Credential METRICS_URL: Key<Vec<Address>> = derived("metrics_url", &types::URLS,
        "`/metrics` of `url`, else `/prometheus/metrics`, if one answers",
        "Prometheus text, scraped each second. A list has one address for each replica");
    Public CA_CERT: Key<PathBuf> = optional("ca_cert", &types::PATH, "The path of a PEM file with a CA, or a self-signed certificate, to trust");
    Credential CLIENT_CERT: Key<PathBuf> = optional("client_cert", &types::PATH,
        "The path of a PEM file with a certificate and its key");
    Public INSECURE: Defaulted<bool> = defaulted("insecure", &types::TRUTH, "false", "Accepts any certificate");
    Secret PROXY: Key<Address> = optional("proxy", &types::URL, "An http or https URL");
    Public HTTP2: Defaulted<bool> = defaulted("http2", &types::TRUTH, "false", "Uses HTTP/2 in place of HTTP/1.1");
    Secret LAUNCH: Key<String> = optional("launch", &types::TEXT,
        "A server command to start, wait for and stop. It runs beside `benchrun.toml`. Not allowed inline");
});

target_keys!(SIMULATOR {
    Public PROTOCOL: Defaulted<String> = defaulted("protocol", &types::NAME, "openai-chat", "The backend to speak");
    Public SLOTS: Defaulted<u32> = defaulted("slots", &types::POSITIVE_COUNT, "64", "Requests that run at once");
    Public MAX_QUEUE: Key<u32> = optional("max_queue", &types::COUNT, "Requests past this queue length are refused");
    Public PREFILL_RATE: Defaulted<f64> = defaulted("prefill_rate", &types::POSITIVE, "50000",
        "Prompt tokens a second");
    Public STEP_TIME: Defaulted<Duration> = defaulted("step_time", &types::WAIT, "5ms", "One step of a batch of one");
    Public BATCH_COST: Defaulted<Duration> = defaulted("batch_cost", &types::WAIT, "50us",
        "What each further request in the batch adds to a step");
    Public KV_TOKENS: Defaulted<u32> = defaulted("kv_tokens", &types::POSITIVE_COUNT, "500000",
        "The size of the KV cache");
    Public PREFIX_CACHE: Defaulted<bool> = defaulted("prefix_cache", &types::TRUTH, "true",
        "Whether prompts reuse cached prefixes");
    Public FAIL_SHARE: Defaulted<f64> = defaulted("fail_share", &types::SHARE, "0", "Requests that get status 500");
    Public REJECT_SHARE: Defaulted<f64> = defaulted("reject_share", &types::SHARE, "0", "Requests that get status 429");
    Public ERROR_EVENT_SHARE: Defaulted<f64> = defaulted("error_event_share", &types::SHARE, "0",
        "Replies with an error inside the stream");
    Public CUT_SHARE: Defaulted<f64> = defaulted("cut_share", &types::SHARE, "0", "Replies that are cut halfway");
    Public STALL_SHARE: Defaulted<f64> = defaulted("stall_share", &types::SHARE, "0", "Replies that stall halfway");
    Public FREEZE_AT: Key<Duration> = optional("freeze_at", &types::WAIT,
        "The server freezes this long after its first request");
    Public FREEZE_FOR: Defaulted<Duration> = defaulted("freeze_for", &types::DURATION, "1s", "How long it freezes");
    Public FAULT_SEED: Defaulted<u64> = defaulted("fault_seed", &types::SEED, "0", "Fixes which requests meet a fault");
});

target_keys!(CUSTOM {
    Secret REQUEST: Key<Text> = optional("request", &types::TEMPLATE,
        "The template of the body. Its variables are `prompt`, `messages` (each with `role` and `content`), `images` \
         (base64 PNG), `model`, `max_tokens`, `input_tokens`, `stream` and `ignore_eos`");
    Public FRAMING: Key<String> = optional("framing", &types::NAME,
        "`sse`, `ndjson` (line feed or NUL) or `json` (one document, not streamed)");
    Public TEXT_POINTER: Key<String> = optional("text_pointer", &types::POINTER,
        "A JSON pointer to the new text in each event");
    Public INPUT_TOKENS_POINTER: Key<String> = optional("input_tokens_pointer", &types::POINTER,
        "The count of input tokens. The last count wins");
    Public OUTPUT_TOKENS_POINTER: Key<String> = optional("output_tokens_pointer", &types::POINTER,
        "The count of output tokens. The last count wins");
    Public ERROR_POINTER: Key<String> = derived("error_pointer", &types::POINTER, "a top-level `error`",
        "A value here fails the request");
    Public DONE_POINTER: Key<String> = optional("done_pointer", &types::POINTER,
        "A stream must have a value here, or `[DONE]`, before it stops. Without it, a clean close is an ending");
});
