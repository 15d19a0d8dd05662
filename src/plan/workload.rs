//! Whether two plans send the same workload.
//!
//! Each struct is taken apart with no `..`, so a new field does not compile until it is compared or ignored here.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::dataset::{Dataset, Source};
use super::scenario::{Load, Scenario, Search, Stage};
use super::target::Target;
use super::tenant::Tenant;

/// A plan with what is known of the files that it read.
#[derive(Clone, Copy)]
pub struct SentLoad<'a> {
    pub plan: &'a Scenario,
    /// A hash of each file's rows, by the name of its dataset.
    pub digests: &'a BTreeMap<String, u64>,
}

impl SentLoad<'_> {
    /// The first way in which the loads differ, up to and including `stage`, or else the last measured stage.
    /// Earlier stages count, since they leave a backlog and a cache behind.
    pub fn difference(self, other: Self, stage: Option<&str>) -> Option<String> {
        let (ours, theirs) = (self.plan, other.plan);
        let Scenario {
            requests,
            pause,
            interleave,
            // These are compared stage by stage, and by `request_difference`.
            stages: _,
            datasets: _,
            targets: _,
            // Another seed draws from the same distributions, and the rest do not change what is sent.
            seed: _,
            name: _,
            case: _,
            quote: _,
            tags: _,
            confidence: _,
            drift: _,
            assertions: _,
            aborts: _,
        } = ours;
        let (our_stages, their_stages) = (stages_through(ours, stage), stages_through(theirs, stage));
        let lacks = |plan: &Scenario, among: &[Stage], name: &str| {
            plan.stages.position(name).is_none_or(|at| at >= among.len())
        };
        let mut names = our_stages.iter().chain(their_stages).map(|stage| &stage.name);
        if let Some(name) = names.find(|name| lacks(ours, our_stages, name) || lacks(theirs, their_stages, name)) {
            return Some(format!("only one of them has a stage `{name}` at that point"));
        }
        let keys = [
            ("requests", *requests == theirs.requests),
            ("pause", *pause == theirs.pause || our_stages.len() < 2),
            ("interleave", *interleave == theirs.interleave),
        ];
        if let Some(key) = first_unequal(keys) {
            return Some(format!("the scenario's `{key}` differs"));
        }
        our_stages.iter().zip(their_stages).find_map(|(our_stage, their_stage)| {
            let part = stage_difference((self, our_stage), (other, their_stage))?;
            Some(format!("the {part} of stage `{}` differs", our_stage.name))
        })
    }
}

/// The first way in which two targets turn the same prompt into different requests.
/// A model's name may differ, since a new model is often what is being tested.
pub fn request_difference(ours: &Target, theirs: &Target) -> Option<String> {
    let Target {
        backend,
        stream,
        ignore_eos,
        body,
        tokenizer,
        custom,
        models,
        // These say where a request goes and when it is given up, and not what it asks for.
        name: _,
        url: _,
        path: _,
        simulator: _,
        max_rate: _,
        max_requests: _,
        api_key: _,
        headers: _,
        session_header: _,
        timeout: _,
        stall_timeout: _,
        ready_timeout: _,
        metrics_urls: _,
        transport: _,
        launch: _,
        // Runs on different hardware are compared by these.
        deployment: _,
        // This follows from `backend`.
        task: _,
        // A saved plan has no secrets to compare.
        hidden: _,
    } = ours;
    let file_name = |name: &Option<String>| name.as_ref().and_then(|name| name.rsplit('/').next().map(String::from));
    let is_one_model = models.len() < 2 && theirs.models.len() < 2;
    let key = first_unequal([
        ("backend", *backend == theirs.backend),
        ("stream", *stream == theirs.stream),
        ("ignore_eos", (*ignore_eos == Some(false)) == (theirs.ignore_eos == Some(false))),
        // An earlier release saved the values that are now hidden.
        ("body", *body == theirs.body || ours.expose_body() == theirs.expose_body()),
        ("tokenizer", file_name(tokenizer) == file_name(&theirs.tokenizer)),
        ("request", custom.as_ref().map(|it| &it.request) == theirs.custom.as_ref().map(|it| &it.request)),
        ("models", is_one_model || models.values().eq(theirs.models.values())),
    ])?;
    Some(format!("the target's `{key}` differs"))
}

fn first_unequal<const N: usize>(parts: [(&'static str, bool); N]) -> Option<&'static str> {
    parts.into_iter().find(|(_, is_equal)| !is_equal).map(|(part, _)| part)
}

fn stages_through<'a>(plan: &'a Scenario, name: Option<&str>) -> &'a [Stage] {
    let last = name.map_or_else(|| plan.stages.iter().rposition(Stage::is_measured), |name| plan.stages.position(name));
    &plan.stages[..last.map_or(0, |last| last + 1)]
}

fn stage_difference(
    (our_load, ours): (SentLoad, &Stage),
    (their_load, theirs): (SentLoad, &Stage),
) -> Option<&'static str> {
    let Stage {
        name,
        load,
        duration,
        requests,
        max_in_flight,
        abandon,
        warmup,
        until_decided,
        dataset,
        tenant,
        quote: _,
    } = ours;
    let key = first_unequal([
        ("position", *name == theirs.name),
        ("load", same_load(load, &theirs.load)),
        ("`body`", tenant.as_ref().map(sent_body) == theirs.tenant.as_ref().map(sent_body)),
        ("`duration`", *duration == theirs.duration),
        ("`requests`", *requests == theirs.requests),
        ("`max_in_flight`", *max_in_flight == theirs.max_in_flight),
        ("`abandon`", *abandon == theirs.abandon),
        ("`warmup`", *warmup == theirs.warmup),
        ("`until`", *until_decided == theirs.until_decided),
    ]);
    key.or_else(|| match load {
        Load::Tenants(loads) => loads.iter().find_map(|ours| match theirs.load_of(ours.tenant_name()) {
            Some(theirs) => stage_difference((our_load, ours), (their_load, theirs)),
            None => Some("list of tenants"),
        }),
        _ => dataset_difference((our_load, *dataset), (their_load, theirs.dataset)),
    })
}

/// As of a target, the key, the headers and the model are not compared.
fn sent_body(tenant: &Tenant) -> &Map<String, Value> {
    let Tenant { body, name: _, api_key: _, headers: _, hidden_body: _, model: _ } = tenant;
    body
}

fn same_load(ours: &Load, theirs: &Load) -> bool {
    match (ours, theirs) {
        (Load::Rate { curve, arrival }, Load::Rate { curve: other, arrival: other_arrival }) => {
            curve.formula == other.formula && arrival == other_arrival
        }
        (Load::Concurrency { curve }, Load::Concurrency { curve: other }) => curve.formula == other.formula,
        // The range and the precision change how the capacity is found, and not what it is.
        (Load::Search(Search { variable, requirements, low: _, high: _, precision: _ }), Load::Search(other)) => {
            *variable == other.variable
                && requirements.len() == other.requirements.len()
                && requirements.iter().all(|rule| other.requirements.iter().any(|it| it.means_the_same(rule)))
        }
        // They are compared one by one.
        (Load::Tenants(ours), Load::Tenants(theirs)) => ours.len() == theirs.len(),
        _ => ours == theirs,
    }
}

fn dataset_difference(
    (our_load, ours): (SentLoad, usize),
    (their_load, theirs): (SentLoad, usize),
) -> Option<&'static str> {
    let (ours, theirs) = our_load.plan.datasets.get(ours).zip(their_load.plan.datasets.get(theirs))?;
    let Dataset { source, shuffle, salt, turns, think_time, expect, name, quote: _ } = ours;
    let digests = our_load.digests.get(name).zip(their_load.digests.get(&theirs.name));
    // Two checkouts keep a file in different folders. Its name matters only if its content is not known.
    let without_folder = |source: &Source| {
        let mut source = source.clone();
        if let Some(path) = source.path_mut() {
            *path = path.file_name().filter(|_| digests.is_none()).map(PathBuf::from).unwrap_or_default();
        }
        source
    };
    if let (Source::Mix { parts }, Source::Mix { parts: other_parts }) = (source, &theirs.source)
        && parts.iter().map(|part| part.1).eq(other_parts.iter().map(|part| part.1))
    {
        let mut pairs = parts.iter().zip(other_parts);
        return pairs.find_map(|(ours, theirs)| dataset_difference((our_load, ours.0), (their_load, theirs.0)));
    }
    first_unequal([
        ("dataset", without_folder(source) == without_folder(&theirs.source)),
        ("dataset", (*shuffle, *turns, *think_time) == (theirs.shuffle, theirs.turns, theirs.think_time)),
        ("dataset's `salt`", salt.unwrap_or(true) == theirs.salt.unwrap_or(true)),
        // It lets replies end by themselves.
        ("dataset's `expect`", expect.is_some() == theirs.expect.is_some()),
        ("content of the dataset's file", digests.is_none_or(|(ours, theirs)| ours == theirs)),
    ])
}
