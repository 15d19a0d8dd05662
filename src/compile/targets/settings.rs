//! Reads the keys of a target, wherever they were written.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;

use super::resolved::{ResolvedTarget, placeholder_url};
use crate::compile::expression::value::Text;
use crate::compile::keys::Keys;
use crate::compile::schema::target::{self as key, SIM};
use crate::plan::{
    BackendTraits, Custom, Deployment, Framing, HIDDEN, HiddenParts, Launch, Secret, Simulator, Target, Transport,
    query_secrets,
};
use crate::syntax::Span;

/// Loading a model takes minutes.
const LAUNCH_READY_TIMEOUT: Duration = Duration::from_secs(600);

pub fn read_target(keys: &Keys, name: &str, header: &Span) -> Option<ResolvedTarget> {
    let (traits, is_simulated) = backend(keys)?;
    let mut target = Target { task: traits.task, ..Target::new(name, traits.name) };
    if is_simulated {
        keys.refuse_all(key::SERVER, "does not apply to a simulated target");
        let settings = simulator(keys);
        keys.scope.ok_or_report(settings.check().map_err(|message| header.error(message).into()));
        target.simulator = Some(settings);
    } else {
        keys.refuse_all(key::SIMULATOR, &format!("applies only to a simulated target, and `{name}` is a real one"));
        read_server(keys, &mut target, header);
    }
    if traits.is_user_defined {
        target.custom = Some(custom(keys, header, &mut target.hidden)?);
    } else {
        keys.refuse_all(key::CUSTOM, "applies only to `backend = \"custom\"`");
    }
    let can_stream = traits.streams && target.custom.as_ref().is_none_or(|custom| custom.framing != Framing::Json);
    let stream = keys.get(&key::STREAM);
    if stream == Some(true) && !can_stream {
        let reason = if traits.streams { "`framing = json`".into() } else { format!("the backend `{}`", traits.name) };
        keys.refuse(&key::STREAM, &format!("cannot be true, since {reason} does not stream"));
    }
    target.stream = can_stream && stream != Some(false);
    read_requests(keys, &mut target);
    Some(ResolvedTarget { target, traits: Some(traits) })
}

/// The protocol, and whether it is the simulator that speaks it.
fn backend(keys: &Keys) -> Option<(BackendTraits, bool)> {
    let mut by_name = Vec::new();
    for traits in &keys.scope.options().backends {
        by_name.extend([traits.name].iter().chain(traits.aliases).map(|name| (*name, *traits)));
    }
    let backends: Vec<_> = by_name.iter().map(|&(name, traits)| (name, Some(traits))).chain([(SIM, None)]).collect();
    if let Some(traits) = keys.choose(&key::BACKEND, &keys.valid(&key::BACKEND)?, &backends)? {
        return Some((traits, false));
    }
    by_name.retain(|(_, traits)| !traits.is_user_defined);
    Some((keys.choose(&key::PROTOCOL, &keys.valid(&key::PROTOCOL)?, &by_name)?, true))
}

fn read_server(keys: &Keys, target: &mut Target, header: &Span) {
    if !keys.has(&key::URL) && keys.scope.sends() {
        let error = header.error(format!("the target `{}` has no `url`", target.name));
        keys.report_missing(error.help("give it one, or pass `--url`"));
    }
    target.url = keys.get(&key::URL).or_else(placeholder_url);
    target.metrics_urls = keys.get(&key::METRICS_URL).unwrap_or_default();
    target.transport = Transport {
        ca_cert: keys.path(&key::CA_CERT),
        client_cert: keys.path(&key::CLIENT_CERT),
        insecure: keys.value(&key::INSECURE),
        proxy: keys.get(&key::PROXY),
        http2: keys.value(&key::HTTP2),
    };
    if let (Some(command), Some(entry)) = (keys.get(&key::LAUNCH), keys.entry(&key::LAUNCH)) {
        let folder = &entry.value.span.source.folder;
        let folder = if folder.as_os_str().is_empty() { PathBuf::from(".") } else { folder.clone() };
        target.launch = Some(Launch { command: Secret::new(command), folder });
        target.ready_timeout = LAUNCH_READY_TIMEOUT;
    }
}

fn read_requests(keys: &Keys, target: &mut Target) {
    if keys.has(&key::MODEL) {
        keys.refuse(&key::MODELS, "cannot be set beside `model`");
    }
    let model = keys.get(&key::MODEL).map(|model| IndexMap::from([(model, 1.0)]));
    target.models = model.or_else(|| keys.get(&key::MODELS)).unwrap_or_default();
    target.path = keys.get(&key::PATH).map(|path| hide_query(path, &mut target.hidden));
    target.ignore_eos = keys.get(&key::IGNORE_EOS);
    target.max_rate = keys.get(&key::MAX_RATE);
    target.max_requests = keys.get(&key::MAX_REQUESTS);
    target.deployment = Deployment { gpus: keys.get(&key::GPUS), price_per_hour: keys.get(&key::PRICE_PER_HOUR) };
    target.api_key = keys.get(&key::API_KEY);
    target.headers = keys.get(&key::HEADERS).unwrap_or_default();
    target.session_header = keys.get(&key::SESSION_HEADER);
    let body = keys.get(&key::BODY).unwrap_or_default();
    (target.body, target.hidden.body) = (body.fields, body.secrets);
    target.tokenizer = tokenizer(keys);
    target.timeout = keys.value(&key::TIMEOUT);
    target.stall_timeout = keys.value(&key::STALL_TIMEOUT);
    target.ready_timeout = keys.get(&key::READY_TIMEOUT).unwrap_or(target.ready_timeout);
}

fn hide_query(path: String, hidden: &mut HiddenParts) -> String {
    let Some((before, query)) = path.split_once('?') else { return path };
    let (values, shown) = query_secrets(query);
    (hidden.path, hidden.path_values) = (Some(Secret::new(&path)), values);
    format!("{before}?{shown}")
}

/// A variable that holds a number is a setting of the template, and hiding it would leave no valid JSON to show.
fn hide_variables(template: Text, hidden: &mut HiddenParts) -> String {
    let Text { content, mut variables, .. } = template;
    variables.retain(|value| value.expose().parse::<f64>().is_err());
    variables.sort_by_key(|value| std::cmp::Reverse(value.expose().len()));
    let shown = variables.iter().fold(content.clone(), |shown, value| shown.replace(value.expose(), HIDDEN));
    hidden.request = (!variables.is_empty()).then(|| Secret::new(content));
    hidden.request_variables = variables;
    shown
}

/// `org/model` is a hub name unless there is such a folder.
fn tokenizer(keys: &Keys) -> Option<String> {
    let written = keys.get(&key::TOKENIZER)?.display().to_string();
    let path = keys.path(&key::TOKENIZER)?;
    let is_path =
        path.exists() || written.starts_with('.') || written.ends_with(".json") || Path::new(&written).is_absolute();
    Some(if is_path { path.display().to_string() } else { written })
}

fn simulator(keys: &Keys) -> Simulator {
    keys.refuse_without(&key::FREEZE_FOR, &key::FREEZE_AT);
    Simulator {
        slots: keys.value(&key::SLOTS),
        max_queue: keys.get(&key::MAX_QUEUE),
        prefill_rate: keys.value(&key::PREFILL_RATE),
        step_time: keys.value(&key::STEP_TIME),
        batch_cost: keys.value(&key::BATCH_COST),
        kv_tokens: keys.value(&key::KV_TOKENS),
        prefix_cache: keys.value(&key::PREFIX_CACHE),
        fail_share: keys.value(&key::FAIL_SHARE),
        reject_share: keys.value(&key::REJECT_SHARE),
        error_event_share: keys.value(&key::ERROR_EVENT_SHARE),
        cut_share: keys.value(&key::CUT_SHARE),
        stall_share: keys.value(&key::STALL_SHARE),
        freeze_at: keys.get(&key::FREEZE_AT),
        freeze_for: keys.value(&key::FREEZE_FOR),
        fault_seed: keys.value(&key::FAULT_SEED),
    }
}

fn custom(keys: &Keys, header: &Span, hidden: &mut HiddenParts) -> Option<Custom> {
    const FRAMINGS: [(&str, Framing); 3] =
        [("sse", Framing::Sse), ("ndjson", Framing::Ndjson), ("json", Framing::Json)];
    for required in [key::REQUEST.info, key::FRAMING.info, key::TEXT_POINTER.info] {
        keys.require(&required, header, "a `custom` target");
    }
    // Each key is read before any `?`, so that all their errors are reported.
    let request = keys.get(&key::REQUEST).map(|template| hide_variables(template, hidden));
    let framing = keys.get(&key::FRAMING).and_then(|written| keys.choose(&key::FRAMING, &written, &FRAMINGS));
    let text_pointer = keys.get(&key::TEXT_POINTER);
    Some(Custom {
        input_tokens_pointer: keys.get(&key::INPUT_TOKENS_POINTER),
        output_tokens_pointer: keys.get(&key::OUTPUT_TOKENS_POINTER),
        error_pointer: keys.get(&key::ERROR_POINTER),
        done_pointer: keys.get(&key::DONE_POINTER),
        request: request?,
        framing: framing?,
        text_pointer: text_pointer?,
    })
}
