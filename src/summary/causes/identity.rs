//! What each target's server said it is, and how that differs from the baseline's.

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::query::Case;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerIdentity {
    pub target: String,
    /// Its `name`, `version`, `model` and main settings, as far as it tells them.
    pub settings: IndexMap<String, String>,
    /// The baseline's value of each setting that differs, or `null` where it had none.
    pub in_baseline: IndexMap<String, Option<String>>,
}

pub fn identities(case: Case, baseline: Option<Case>) -> Vec<ServerIdentity> {
    let identity = |(target, settings): (&String, &IndexMap<String, String>)| {
        let earlier = baseline.and_then(|baseline| baseline.recording.servers.get(baseline.target_name(target)));
        let differences = earlier.into_iter().flat_map(|earlier| {
            let names = settings.keys().chain(earlier.keys()).unique();
            let differing = names.filter(|name| settings.get(*name) != earlier.get(*name));
            differing.map(|name| (name.clone(), earlier.get(name).cloned()))
        });
        ServerIdentity { target: target.clone(), settings: settings.clone(), in_baseline: differences.collect() }
    };
    case.recording.servers.iter().map(identity).collect()
}
