//! The words for what came with a failure, and for a server's identity. Backticks mark the text of users and servers.

use itertools::Itertools;

use crate::measure::figure::{in_unit, seconds};
use crate::summary::{Against, ScenarioResult, ServerIdentity, WhatChanged, WorstRequest};

/// A heading and its lines.
#[derive(serde::Serialize)]
pub struct List {
    pub heading: String,
    pub lines: Vec<String>,
}

pub fn lists(what_changed: Option<&WhatChanged>, worst_requests: &[WorstRequest]) -> Vec<List> {
    let worst = List { heading: "Worst requests".into(), lines: worst_requests.iter().map(request).collect() };
    what_changed.map(changes).into_iter().chain([worst]).filter(|list| !list.lines.is_empty()).collect()
}

fn changes(WhatChanged { against, figures }: &WhatChanged) -> List {
    let heading = match against {
        Against::Baseline => "What changed against the baseline".into(),
        Against::Target { name } => format!("What changed against target {}", quoted(name)),
        Against::OtherWindows { from_s, to_s } => {
            format!("What changed in the worst window ({} to {}) against the rest", seconds(*from_s), seconds(*to_s))
        }
    };
    let lines = figures.iter().map(|figure| {
        let direction = if figure.to > figure.from { "rose" } else { "fell" };
        format!(
            "{} {direction} from {} to {}",
            figure.name,
            in_unit(figure.from, figure.unit),
            in_unit(figure.to, figure.unit)
        )
    });
    List { heading, lines: lines.collect() }
}

/// ``ttft 612ms at 2026-03-01 02:30:12.345 UTC: `peak` request 41, row 7, id `cmpl-1` ``
fn request(request: &WorstRequest) -> String {
    let outcome = match (request.error, request.metric.as_ref().zip(request.value)) {
        (Some(kind), _) => kind.name().to_owned(),
        (None, Some((metric, value))) => format!("{metric} {}", in_unit(value, request.unit)),
        (None, None) => "sent".into(),
    };
    let places = [
        Some(format!("{} request {}", quoted(&request.stage), request.index)),
        (request.turn > 1).then(|| format!("turn {}", request.turn)),
        request.row.map(|row| format!("row {row}")),
        request.request_id.as_deref().map(|id| format!("id {}", quoted(id))),
    ];
    format!("{outcome} at {}: {}", request.at.format("%F %T%.3f UTC"), places.into_iter().flatten().join(", "))
}

/// For each target, what its server is, and how it differs from the baseline's.
pub fn server_notes(scenario: &ScenarioResult) -> Vec<String> {
    let notes = |identity @ ServerIdentity { target, settings, in_baseline }: &ServerIdentity| {
        let subject =
            if scenario.targets.is_empty() { "the server".into() } else { format!("the server of {}", quoted(target)) };
        let value = |value: Option<&String>| value.map_or("none".into(), |value| quoted(value));
        let differences = in_baseline.iter().map(|(name, earlier)| {
            format!(
                "{subject} has {name} {}, and the baseline's had {}",
                value(settings.get(name)),
                value(earlier.as_ref())
            )
        });
        server(identity).map(|told| format!("{subject} is {told}")).into_iter().chain(differences).collect_vec()
    };
    scenario.servers.iter().flat_map(notes).collect()
}

/// `` `vllm`, version `0.30.0`, model `qwen` ``
pub fn server(identity: &ServerIdentity) -> Option<String> {
    let told = identity.settings.iter().filter(|(name, _)| ["name", "version", "model"].contains(&name.as_str()));
    let told =
        told.map(|(name, value)| if name == "name" { quoted(value) } else { format!("{name} {}", quoted(value)) });
    told.reduce(|all, next| format!("{all}, {next}"))
}

fn quoted(text: &str) -> String {
    format!("`{}`", text.replace('`', "'"))
}
