//! Reads the keys of a target, wherever they were written.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value as Json};
use url::Url;

use super::resolve::{DEFAULT_BACKEND, Resolved, placeholder_url};
use crate::compile::expression::term::Dimension;
use crate::compile::expression::value::Value;
use crate::compile::keys::Keys;
use crate::compile::schema::{CUSTOM, SERVER, SIMULATOR};
use crate::compile::shape;
use crate::compile::shape::{MAX_EXACT, Shape};
use crate::plan::{Address, BackendTraits, Custom, Framing, Launch, Secret, Simulator, Target, Transport};
use crate::syntax::{MAX_DEPTH, Span};

/// Loading a model takes minutes.
const LAUNCH_READY_TIMEOUT: Duration = Duration::from_secs(600);

pub const URL: Shape<Address> = Shape {
    wanted: "an http or https URL, such as \"http://localhost:8000\"",
    convert: |value| {
        let url = Url::parse(value.text()?.trim()).ok()?;
        (matches!(url.scheme(), "http" | "https") && url.has_host()).then(|| Address::new(url))
    },
};

const URLS: Shape<Vec<Address>> = Shape {
    wanted: "an http or https URL, or a list of different ones",
    convert: |value| {
        let Value::List(items) = value else { return Some(vec![(URL.convert)(value)?]) };
        let urls: Vec<_> = items.iter().map(URL.convert).collect::<Option<_>>()?;
        (!urls.is_empty() && urls.iter().map(Address::expose).all_unique()).then_some(urls)
    },
};

const KEY: Shape<Secret> = Shape {
    wanted: "a string on one line, such as `env(\"API_KEY\")`",
    convert: |value| header_value(value.text()?).filter(|key| !key.expose().is_empty()),
};

const HEADERS: Shape<IndexMap<String, Secret>> = Shape {
    wanted: "a map of header names to strings on one line, such as `{ \"X-Team\": \"search\" }`",
    convert: |value| {
        let Value::Map(fields) = value else { return None };
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b))
        };
        let header = |(name, value): (&String, &Value)| {
            let is_scalar = value.text().is_some() || value.term().is_some();
            Some((name.clone(), header_value(&value.to_string()).filter(|_| is_scalar && is_name(name))?))
        };
        fields.iter().map(header).collect()
    },
};

const BODY: Shape<Map<String, Json>> = Shape {
    wanted: "a map of JSON values, such as `{ \"top_p\": 0.9 }`",
    convert: |value| match json(value, MAX_DEPTH)? {
        Json::Object(fields) => Some(fields),
        _ => None,
    },
};

const POINTER: Shape<String> = Shape {
    wanted: "a JSON pointer, such as \"/choices/0/text\"",
    convert: |value| value.text().filter(|text| text.is_empty() || text.starts_with('/')).map(String::from),
};

/// Keys come from files and secret stores with a newline at the end.
fn header_value(text: &str) -> Option<Secret> {
    Some(text.trim()).filter(|text| !text.contains(char::is_control)).map(Secret::new)
}

fn json(value: &Value, levels: usize) -> Option<Json> {
    let inner = |value| json(value, levels.checked_sub(1)?);
    Some(match value {
        Value::Null => Json::Null,
        // TOML has no null.
        Value::Loose(text) if text == "null" => Json::Null,
        Value::Text(text) | Value::Loose(text) => text.as_str().into(),
        Value::List(items) => Json::Array(items.iter().map(inner).collect::<Option<_>>()?),
        Value::Map(fields) => {
            Json::Object(fields.iter().map(|(name, value)| Some((name.clone(), inner(value)?))).collect::<Option<_>>()?)
        }
        Value::Term(term) => match (term.constant()?, term.dimension) {
            (_, Dimension::Time) => return None,
            (truth, Dimension::Truth) => (truth == 1.0).into(),
            (number, _) if number.fract() == 0.0 && number.abs() <= MAX_EXACT => (number as i64).into(),
            (number, _) => serde_json::Number::from_f64(number)?.into(),
        },
        Value::Word(_) | Value::Range(..) | Value::Distribution(..) => return None,
    })
}

pub fn read_target(keys: &Keys, name: &str, header: &Span) -> Option<Resolved> {
    let (traits, is_simulated) = backend(keys)?;
    let mut target = Target::new(name, traits.name);
    if is_simulated {
        keys.refuse(SERVER, "does not apply to a simulated target");
        let settings = simulator(keys);
        keys.scope.keep(settings.check().map_err(|message| header.error(message).into()));
        target.simulator = Some(settings);
    } else {
        keys.refuse(SIMULATOR, &format!("applies only to a simulated target, and `{name}` is a real one"));
        read_server(keys, &mut target, header);
    }
    match traits.name {
        "custom" => target.custom = Some(custom(keys, header)?),
        _ => keys.refuse(CUSTOM, "applies only to `backend = \"custom\"`"),
    }
    let can_stream = traits.streams && target.custom.as_ref().is_none_or(|custom| custom.framing != Framing::Json);
    let stream = keys.get("stream", &shape::TRUTH);
    if stream == Some(true) && !can_stream {
        let reason = if traits.streams { "`framing = json`".into() } else { format!("the backend `{}`", traits.name) };
        keys.refuse(&["stream"], &format!("cannot be true, since {reason} does not stream"));
    }
    target.stream = can_stream && stream != Some(false);
    read_requests(keys, &mut target);
    Some(Resolved { target, traits: Some(traits) })
}

/// The protocol, and whether it is the simulator that speaks it.
fn backend(keys: &Keys) -> Option<(BackendTraits, bool)> {
    let catalog = &keys.scope.options().backends;
    let spellings = |traits: &BackendTraits| [&[traits.name], traits.aliases].concat();
    let named = catalog.iter().flat_map(|traits| spellings(traits).into_iter().map(|name| (name, Some(*traits))));
    let choose = |key, choices: Vec<_>| match keys.has(key) {
        true => keys.choice(key, &choices),
        false => Some(catalog.iter().find(|traits| traits.name == DEFAULT_BACKEND).copied()),
    };
    match choose("backend", named.clone().chain([("sim", None)]).collect())? {
        Some(traits) => Some((traits, false)),
        None => Some((choose("protocol", named.filter(|(name, _)| *name != "custom").collect())??, true)),
    }
}

fn read_server(keys: &Keys, target: &mut Target, header: &Span) {
    if !keys.has("url") && keys.scope.sends() {
        let error = header.error(format!("the target `{}` has no `url`", target.name));
        keys.report_missing(error.help("give it one, or pass `--url`"));
    }
    target.url = keys.get("url", &URL).or_else(placeholder_url);
    target.metrics_urls = keys.get("metrics_url", &URLS).unwrap_or_default();
    target.transport = Transport {
        ca_cert: keys.path("ca_cert"),
        client_cert: keys.path("client_cert"),
        insecure: keys.get("insecure", &shape::TRUTH).unwrap_or(false),
        proxy: keys.get("proxy", &URL),
        http2: keys.get("http2", &shape::TRUTH).unwrap_or(false),
    };
    if let (Some(command), Some(entry)) = (keys.get("launch", &shape::TEXT), keys.entry("launch")) {
        let folder = &entry.value.span.source.folder;
        let folder = if folder.as_os_str().is_empty() { PathBuf::from(".") } else { folder.clone() };
        target.launch = Some(Launch { command: Secret::new(command), folder });
        target.ready_timeout = LAUNCH_READY_TIMEOUT;
    }
}

fn read_requests(keys: &Keys, target: &mut Target) {
    if keys.has("model") {
        keys.refuse(&["models"], "cannot be set beside `model`");
    }
    let model = keys.get("model", &shape::TEXT).map(|model| IndexMap::from([(model, 1.0)]));
    target.models = model.or_else(|| keys.get("models", &shape::WEIGHTS)).unwrap_or_default();
    target.path = keys.get("path", &shape::TEXT);
    target.ignore_eos = keys.get("ignore_eos", &shape::TRUTH);
    target.max_rate = keys.get("max_rate", &shape::POSITIVE);
    target.max_requests = keys.get("max_requests", &shape::REQUESTS);
    target.api_key = keys.get("api_key", &KEY);
    target.headers = keys.get("headers", &HEADERS).unwrap_or_default();
    target.body = keys.get("body", &BODY).unwrap_or_default();
    target.tokenizer = tokenizer(keys);
    target.timeout = keys.get("timeout", &shape::DURATION).unwrap_or(target.timeout);
    target.stall_timeout = keys.get("stall_timeout", &shape::DURATION).unwrap_or(target.stall_timeout);
    target.ready_timeout = keys.get("ready_timeout", &shape::WAIT).unwrap_or(target.ready_timeout);
}

/// `org/model` is a hub name unless there is such a folder.
fn tokenizer(keys: &Keys) -> Option<String> {
    let written = keys.get("tokenizer", &shape::TEXT)?;
    let path = keys.path("tokenizer")?;
    let is_path =
        path.exists() || written.starts_with('.') || written.ends_with(".json") || Path::new(&written).is_absolute();
    Some(if is_path { path.display().to_string() } else { written })
}

fn simulator(keys: &Keys) -> Simulator {
    let default = Simulator::default();
    if !keys.has("freeze_at") {
        keys.refuse(&["freeze_for"], "has no effect without `freeze_at`");
    }
    Simulator {
        slots: keys.get("slots", &shape::POSITIVE_COUNT).unwrap_or(default.slots),
        max_queue: keys.get("max_queue", &shape::COUNT).or(default.max_queue),
        prefill_rate: keys.get("prefill_rate", &shape::POSITIVE).unwrap_or(default.prefill_rate),
        step_time: keys.get("step_time", &shape::WAIT).unwrap_or(default.step_time),
        batch_cost: keys.get("batch_cost", &shape::WAIT).unwrap_or(default.batch_cost),
        kv_tokens: keys.get("kv_tokens", &shape::POSITIVE_COUNT).unwrap_or(default.kv_tokens),
        prefix_cache: keys.get("prefix_cache", &shape::TRUTH).unwrap_or(default.prefix_cache),
        fail_share: keys.get("fail_share", &shape::SHARE).unwrap_or(default.fail_share),
        reject_share: keys.get("reject_share", &shape::SHARE).unwrap_or(default.reject_share),
        error_event_share: keys.get("error_event_share", &shape::SHARE).unwrap_or(default.error_event_share),
        cut_share: keys.get("cut_share", &shape::SHARE).unwrap_or(default.cut_share),
        stall_share: keys.get("stall_share", &shape::SHARE).unwrap_or(default.stall_share),
        freeze_at: keys.get("freeze_at", &shape::WAIT).or(default.freeze_at),
        freeze_for: keys.get("freeze_for", &shape::DURATION).unwrap_or(default.freeze_for),
        fault_seed: keys.get("fault_seed", &shape::SEED).unwrap_or(default.fault_seed),
    }
}

fn custom(keys: &Keys, header: &Span) -> Option<Custom> {
    const OWNER: &str = "a `custom` target";
    let request = keys.required("request", &shape::TEXT, header, OWNER);
    let framings = [("sse", Framing::Sse), ("ndjson", Framing::Ndjson), ("json", Framing::Json)];
    let framing = keys.required("framing", &shape::NAME, header, OWNER).and_then(|_| keys.choice("framing", &framings));
    let text_pointer = keys.required("text_pointer", &POINTER, header, OWNER);
    Some(Custom {
        input_tokens_pointer: keys.get("input_tokens_pointer", &POINTER),
        output_tokens_pointer: keys.get("output_tokens_pointer", &POINTER),
        error_pointer: keys.get("error_pointer", &POINTER),
        done_pointer: keys.get("done_pointer", &POINTER),
        request: request?,
        framing: framing?,
        text_pointer: text_pointer?,
    })
}
