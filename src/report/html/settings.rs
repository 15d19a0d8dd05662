//! A scenario's resolved settings as titled lists. Serialising a secret hides it.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::plan::{Arrival, Load, Scenario, SearchVariable, Stage, Tenant};
use crate::report::figure::{count, number, seconds, share};

#[derive(Serialize)]
pub struct Settings {
    title: String,
    entries: Vec<(String, String)>,
}

pub fn of(plan: &Scenario) -> Vec<Settings> {
    let mut all = vec![scenario(plan)];
    all.extend(plan.loads().map(|stage| self::stage(plan, stage)));
    all.extend(plan.datasets.iter().map(|dataset| flattened(format!("dataset {}", dataset.name), dataset)));
    all.extend(plan.targets.iter().map(|target| flattened(format!("target {}", target.name), target)));
    all
}

fn listed<'a>(title: String, entries: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Settings {
    Settings { title, entries: entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect() }
}

fn scenario(plan: &Scenario) -> Settings {
    let entries = [
        ("seed", Some(plan.seed.to_string())),
        ("tags", Some(plan.tags.join(", ")).filter(|tags| !tags.is_empty())),
        ("requests", plan.requests.map(count)),
        ("pause", plan.pause.map(|pause| seconds(pause.as_secs_f64()))),
        ("interleave", plan.interleave.map(|block| seconds(block.as_secs_f64()))),
        ("confidence", plan.confidence.map(share)),
    ];
    let case = plan.case.iter().map(|(key, value)| (key.as_str(), Some(value.clone())));
    let aborts = plan.aborts.iter().map(|rule| ("abort if", Some(rule.text.clone())));
    listed("scenario".to_owned(), case.chain(entries).chain(aborts))
}

fn stage(plan: &Scenario, stage: &Stage) -> Settings {
    let load = match &stage.load {
        Load::Rate { curve, arrival } => vec![("rate", curve.text.clone()), ("arrival", arrival_name(*arrival))],
        Load::Burst => vec![("rate", "inf".to_owned())],
        Load::Concurrency { curve } => vec![("concurrency", curve.text.clone())],
        Load::Replay { speed } => vec![("replay", number(*speed))],
        // Each tenant has a list of its own.
        Load::Tenants(_) => Vec::new(),
        Load::Search(search) => {
            let range = format!("{}..{}", search.low, search.high);
            let mut entries = match search.variable {
                SearchVariable::Rate(arrival) => vec![("rate", range), ("arrival", arrival_name(arrival))],
                SearchVariable::Concurrency => vec![("concurrency", range)],
            };
            entries.push(("precision", share(search.precision)));
            entries.extend(search.requirements.iter().map(|rule| ("require", rule.text.clone())));
            entries
        }
    };
    let entries = [
        ("duration", stage.duration.map(|duration| seconds(duration.as_secs_f64()))),
        ("requests", stage.requests.map(count)),
        ("max_in_flight", stage.max_in_flight.map(|cap| count(cap.into()))),
        ("abandon", stage.abandon.map(|abandon| share(abandon.share))),
        ("abandon_after", stage.abandon.map(|abandon| seconds(abandon.after.as_secs_f64()))),
        ("until", stage.until_decided.then(|| "decided".to_owned())),
        ("warmup", stage.warmup.then(|| "true".to_owned())),
        ("dataset", plan.datasets.get(stage.dataset).map(|dataset| dataset.name.clone())),
    ];
    let kind = if matches!(stage.load, Load::Search(_)) { "search" } else { "stage" };
    let title = format!("{kind} {}", stage.name);
    let mut settings = listed(title, load.into_iter().map(|(key, value)| (key, Some(value))).chain(entries));
    if let Some(Tenant { name, api_key, headers, body, model, hidden_body: _ }) = &stage.tenant {
        settings.title += &format!(", tenant {name}");
        let own = json!({ "api_key": api_key, "headers": headers, "body": body, "model": model });
        flatten("", &own, &mut settings.entries);
    }
    settings
}

fn arrival_name(arrival: Arrival) -> String {
    match arrival {
        Arrival::Poisson => "poisson".to_owned(),
        Arrival::Even => "even".to_owned(),
        Arrival::Gamma { shape } => format!("gamma({shape})"),
    }
}

/// It goes by the serialised form, so a new setting of the plan needs no change here.
fn flattened(title: String, settings: &impl Serialize) -> Settings {
    let mut entries = Vec::new();
    flatten("", &serde_json::to_value(settings).unwrap_or_default(), &mut entries);
    Settings { title, entries }
}

fn flatten(key: &str, value: &Value, entries: &mut Vec<(String, String)>) {
    match (key, value) {
        ("name" | "quote", _) | (_, Value::Null) => {}
        (_, Value::Object(fields)) if fields.is_empty() => {}
        (_, Value::Array(items)) if items.is_empty() => {}
        ("" | "source" | "limits" | "simulator" | "transport" | "custom" | "launch", Value::Object(fields)) => {
            fields.iter().for_each(|(key, value)| flatten(key, value, entries));
        }
        ("body" | "headers" | "models", _) => entries.push((key.to_owned(), value.to_string())),
        _ => entries.push((key.to_owned(), shown(value))),
    }
}

fn shown(value: &Value) -> String {
    if let Ok(duration) = serde_json::from_value::<std::time::Duration>(value.clone())
        && value.is_object()
    {
        return seconds(duration.as_secs_f64());
    }
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => {
            number.as_f64().filter(|_| number.is_f64()).map_or(number.to_string(), |real| real.to_string())
        }
        Value::Array(items) => format!("[{}]", items.iter().map(shown).join(", ")),
        // A length: `{"fixed": 512}` or `{"uniform": {"low": 1, "high": 9}}`.
        Value::Object(fields) => {
            let length = |(kind, inner): (&String, &Value)| match inner.as_object() {
                Some(arguments) => format!("{kind}({})", arguments.values().map(shown).join(", ")),
                None if kind == "fixed" => shown(inner),
                None => format!("{kind} = {}", shown(inner)),
            };
            fields.iter().map(length).join(", ")
        }
        Value::Bool(_) | Value::Null => value.to_string(),
    }
}
