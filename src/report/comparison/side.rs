//! One run of a comparison, as a page describes it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;

use crate::measure::Metrics;
use crate::plan::{Scenario, Target};
use crate::report::{figure, wording};
use crate::summary::ScenarioResult;

#[derive(Default)]
pub struct Side {
    pub name: String,
    pub started_at: Option<DateTime<Utc>>,
    pub labels: BTreeMap<String, String>,
    pub scenarios: Vec<(ScenarioResult, Scenario)>,
    /// For another tool's file, which has no scenarios.
    pub external: Option<Metrics>,
}

impl Side {
    pub fn scenario(&self, name: &str) -> Option<&ScenarioResult> {
        self.scenarios.iter().map(|(result, _)| result).find(|result| result.name == name)
    }

    /// What its servers are, what they run on, its labels and its date.
    pub fn facts(&self) -> Vec<String> {
        let servers = self.scenarios.iter().flat_map(|(result, _)| &result.servers).filter_map(wording::causes::server);
        let targets = self.scenarios.iter().flat_map(|(_, plan)| &plan.targets).unique_by(|target| &target.name);
        let targets = targets.collect_vec();
        let deployments = targets.iter().filter_map(|target| deployment(target, targets.len() > 1));
        let labels = self.labels.iter().filter(|(key, _)| *key != "name").map(|(key, value)| format!("{key}={value}"));
        let tool = self.external.iter().map(|_| "another tool's result file".to_owned());
        tool.chain(servers.unique())
            .chain(deployments)
            .chain(labels)
            .chain(self.started_at.map(wording::time))
            .collect()
    }
}

/// `2 GPUs at 5 an hour`
fn deployment(target: &Target, is_named: bool) -> Option<String> {
    let gpus =
        target.deployment.gpus.map(|it| format!("{} GPU{}", figure::number(it), if it == 1.0 { "" } else { "s" }));
    let price = target.deployment.price_per_hour.map(|price| format!("{} an hour", figure::number(price)));
    let both = gpus.into_iter().chain(price).reduce(|gpus, price| format!("{gpus} at {price}"))?;
    Some(if is_named { format!("{}: {both}", target.name) } else { both })
}
