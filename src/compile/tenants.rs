//! Reads a stage whose load is its tenants', and refuses what cannot go with tenants.

use std::collections::HashMap;

use super::keys::{Keys, repeated};
use super::schema::key::KeyInfo;
use super::schema::scenario as key;
use super::scope::Scope;
use super::stage::{CompiledStage, read_load, read_name};
use super::statements::Statements;
use crate::plan::{Load, Scenario, Source, Stage, Tenant};
use crate::syntax::{Block, Diagnostic};

/// A tenant that does not set one of these has its stage's.
const INHERITED: [KeyInfo; 3] = [key::DURATION.info, key::ABANDON.info, key::ABANDON_AFTER.info];
const OF_EACH_TENANT: [KeyInfo; 6] = [
    key::RATE.info,
    key::CONCURRENCY.info,
    key::REPLAY.info,
    key::ARRIVAL.info,
    key::MAX_IN_FLIGHT.info,
    key::REQUESTS.info,
];

/// `datasets` has one for each tenant. `None` is one whose error has been reported.
pub fn read_stage(
    scope: &Scope,
    block: &Block,
    body: &Statements,
    datasets: &[Option<usize>],
) -> Option<CompiledStage> {
    let keys = Keys::new(scope, body.entries.iter().copied(), "a stage", key::STAGE);
    keys.refuse_all(&OF_EACH_TENANT, "cannot be set beside tenants; set it in each `tenant`");
    keys.refuse(&key::UNTIL, "cannot stop a stage with tenants");
    let (name, duration, warmup) = (read_name(scope, block), keys.get(&key::DURATION), keys.value(&key::WARMUP));

    let (mut names, mut tenants) = (HashMap::new(), Vec::new());
    for ((block, body), dataset) in body.tenants.iter().zip(datasets).take_while(|_| !scope.compilation.should_stop()) {
        if let Some(name) = &block.name
            && let Some(first) = names.insert(&name.text, &name.span)
        {
            scope.report(repeated(&format!("two tenants are named `{}`", name.text), &name.span, first));
        }
        let compiled = read_tenant(&keys, block, body);
        if duration.is_some() && compiled.as_ref().is_some_and(|it| it.stage.duration > duration) {
            scope.report(block.header.error("this tenant's `duration` is longer than its stage's"));
        }
        tenants.push(compiled.zip(*dataset).zip(name.clone()).map(|((compiled, dataset), name)| CompiledStage {
            stage: Stage { name, warmup, dataset, ..compiled.stage },
            ..compiled
        }));
    }
    let tenants: Vec<_> = tenants.into_iter().collect::<Option<_>>()?;
    let stage = Stage {
        name: name?,
        quote: block.header.quote(),
        load: Load::Tenants(tenants.iter().map(|tenant| tenant.stage.clone()).collect()),
        duration,
        requests: None,
        max_in_flight: None,
        abandon: None,
        warmup,
        until_decided: false,
        dataset: tenants.first()?.stage.dataset,
        tenant: None,
    };
    Some(CompiledStage { stage, load_span: block.header.clone(), survey: None, tenants })
}

fn read_tenant(of_stage: &Keys, block: &Block, body: &Statements) -> Option<CompiledStage> {
    let inherited = INHERITED.iter().filter(|key| body.entry(key).is_none()).filter_map(|key| of_stage.entry(key));
    let mut keys = Keys::new(of_stage.scope, body.entries.iter().copied().chain(inherited), "a tenant", key::TENANT);
    let compiled = read_load(&keys, block, None);
    keys.skips_unset_variables = !of_stage.scope.sends();
    let (api_key, headers) = (keys.get(&key::API_KEY), keys.get(&key::HEADERS).unwrap_or_default());
    let (body, model) = (keys.get(&key::BODY).unwrap_or_default(), keys.get(&key::MODEL));
    let mut compiled = compiled?;
    let name = compiled.stage.name.clone();
    compiled.stage.tenant =
        Some(Tenant { name, api_key, headers, body: body.fields, hidden_body: body.secrets, model });
    Some(compiled)
}

/// Lets each target's filter know the secrets of every tenant.
pub fn share_secrets(plan: &mut Scenario) {
    let secrets: Vec<_> = plan.loads().flat_map(|load| &load.tenant).flat_map(Tenant::secrets).cloned().collect();
    plan.targets.iter_mut().for_each(|target| target.hidden.of_tenants.clone_from(&secrets));
}

pub fn problems(plan: &Scenario) -> Vec<Diagnostic> {
    let Some(stage) = plan.stages.iter().find(|stage| matches!(stage.load, Load::Tenants(_))) else {
        return Vec::new();
    };
    let errors = [
        plan.requests.map(|_| {
            Diagnostic::error("the scenario's `requests` cannot cap tenants, since each would take from the others")
                .help("set `requests` in each tenant, or `max_requests` in the target")
        }),
        plan.interleave.map(|_| {
            Diagnostic::error("a stage with tenants cannot be interleaved")
                .help("leave out `interleave`, and the targets run one after another")
        }),
    ];
    errors.into_iter().flatten().map(|error| error.at(stage.quote.clone())).chain(repeated_rows(plan)).collect()
}

/// Each tenant draws a file's rows from the first, and only the salt tells them apart.
fn repeated_rows(plan: &Scenario) -> Vec<Diagnostic> {
    let (mut first_users, mut warnings) = (HashMap::new(), Vec::new());
    for load in plan.loads() {
        let parts = match &plan.datasets[load.dataset].source {
            Source::Mix { parts } => parts.iter().map(|(part, _)| *part).collect(),
            _ => vec![load.dataset],
        };
        for dataset in parts.into_iter().map(|part| &plan.datasets[part]) {
            let repeats = dataset.salt == Some(false) && dataset.source.clone().path_mut().is_some();
            if repeats && *first_users.entry(&dataset.name).or_insert(load.tenant_name()) != load.tenant_name() {
                let message = format!(
                    "each tenant sends the same rows of `{}`, and repeats can hit the server's cache",
                    dataset.name
                );
                warnings.push(Diagnostic::warning(message).at(load.quote.clone()).help("remove `salt = false`"));
            }
        }
    }
    warnings
}
