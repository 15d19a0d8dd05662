//! The status of a `Benchmark`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outcome::Outcome;
use crate::verdict::Verdict;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BenchmarkStatus {
    /// `Pending`, `Running`, `Merging`, then `Finished`.
    #[serde(default)]
    pub phase: Phase,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// `Finished` and `Passed`.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Merging,
    Finished,
}

impl BenchmarkStatus {
    /// The next status. A condition's transition time changes only when its status does.
    pub fn updated(&self, phase: Phase, outcome: Outcome, generation: Option<i64>) -> Self {
        let (finished, passed, reason) = match outcome.verdict {
            None => ("False", "Unknown", format!("{phase:?}")),
            Some(Verdict::Pass) => ("True", "True", "Pass".into()),
            Some(verdict) => ("True", "False", format!("{verdict:?}")),
        };
        let condition = |name: &str, status: &str| {
            let unchanged = self.conditions.iter().find(|old| old.type_ == name && old.status == status);
            Condition {
                type_: name.into(),
                status: status.into(),
                reason: reason.clone(),
                message: outcome.message.clone(),
                observed_generation: generation,
                last_transition_time: unchanged.map_or(Time(Timestamp::now()), |old| old.last_transition_time.clone()),
            }
        };
        Self { phase, conditions: vec![condition("Finished", finished), condition("Passed", passed)], outcome }
    }
}
