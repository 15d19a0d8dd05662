//! The saved form of a scenario and its stages.

use std::time::Duration;

use indexmap::IndexMap;

use super::dataset::Dataset;
use super::mirror::{Saved, mirror};
use super::rule::{Formula, Quote, Rule};
use super::target::{Target, Tenant};
use crate::plan;

mirror!(struct SavedPlan for plan::Scenario {
    name: String,
    case: IndexMap<String, String>,
    quote: Quote,
    tags: Vec<String>,
    seed: u64,
    requests: Option<u64>,
    pause: Option<Duration>,
    #[serde(default)]
    interleave: Option<Duration>,
    confidence: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    drift: Option<f64>,
    targets: Vec<Target>,
    datasets: Vec<Dataset>,
    stages: Vec<Stage>,
    assertions: Vec<Rule>,
    aborts: Vec<Rule>,
});

impl From<plan::Scenario> for SavedPlan {
    fn from(plan: plan::Scenario) -> Self {
        Self::save(plan)
    }
}

impl From<SavedPlan> for plan::Scenario {
    fn from(saved: SavedPlan) -> Self {
        saved.load()
    }
}

mirror!(struct Stage for plan::Stage {
    name: String,
    quote: Quote,
    load: Load,
    duration: Option<Duration>,
    requests: Option<u64>,
    max_in_flight: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    abandon: Option<Abandon>,
    warmup: bool,
    #[serde(default)]
    until_decided: bool,
    dataset: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<Tenant>,
});

mirror!(struct Abandon for plan::Abandon { share: f64, after: Duration });

mirror!(enum Load for plan::Load {
    Rate { curve: Curve, arrival: Arrival },
    Burst,
    Concurrency { curve: Curve },
    Replay { speed: f64 },
    Search(search: Search),
    Tenants(loads: Vec<Stage>),
});

mirror!(struct Curve for plan::Curve { text: String, formula: Formula });

mirror!(enum Arrival for plan::Arrival { Poisson, Even, Gamma { shape: f64 } });

mirror!(struct Search for plan::Search {
    #[serde(rename = "knob")]
    variable: SearchVariable,
    low: f64,
    high: f64,
    precision: f64,
    requirements: Vec<Rule>,
});

mirror!(enum SearchVariable for plan::SearchVariable { Rate(arrival: Arrival), Concurrency });

impl Saved<plan::Stages> for Vec<Stage> {
    fn save(stages: plan::Stages) -> Self {
        stages.into_vec().into_iter().map(Stage::save).collect()
    }

    fn load(self) -> plan::Stages {
        self.into_iter().map(Stage::load).collect()
    }
}
