//! A test case and its stages, with defaults filled in, names bound and units converted.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use rand::RngExt;

use super::named_list::{Named, NamedList};
use super::{Dataset, Deployment, Formula, Key, Operand, Rule, Target, Tenant};
use crate::syntax::Quote;

/// One test case: a scenario, or one combination of its matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// Unique in a run; with a matrix, `name [users=8]`.
    pub name: String,
    /// The matrix values of this case, as they appear in its name.
    pub case: IndexMap<String, String>,
    /// The scenario's header in its file.
    pub quote: Quote,
    pub tags: Vec<String>,
    pub seed: u64,
    /// A cap on the requests of all stages together, for each target.
    pub requests: Option<u64>,
    pub pause: Option<Duration>,
    /// The length of the blocks into which each stage is cut. Each block goes to every target before the next does.
    pub interleave: Option<Duration>,
    /// A share, such as 0.95.
    pub confidence: Option<f64>,
    /// The standard deviation of a figure from one run to the next on an unchanged server, as a share of it.
    pub drift: Option<f64>,
    /// At least one, with distinct names.
    pub targets: Vec<Target>,
    /// Every dataset that a stage uses, and the parts of mixes, with distinct names.
    pub datasets: Vec<Dataset>,
    /// At least one, with distinct names.
    pub stages: Stages,
    /// The `assert` lines of the scenario and of its stages, in source order.
    pub assertions: Vec<Rule>,
    /// The `abort if` lines.
    pub aborts: Vec<Rule>,
}

impl Scenario {
    pub const DEFAULT_DRIFT: f64 = 0.025;

    pub fn drift_between_runs(&self) -> f64 {
        self.drift.unwrap_or(Self::DEFAULT_DRIFT)
    }

    /// Interleaved targets meet the same changes in the machine's speed.
    pub fn drift_between_targets(&self) -> f64 {
        self.drift.unwrap_or(if self.interleave.is_some() { 0.0 } else { Self::DEFAULT_DRIFT })
    }

    pub fn stage(&self, name: &str) -> Option<&Stage> {
        self.stages.named(name)
    }

    /// Its stages, with each that has tenants replaced by their loads.
    pub fn loads(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().flat_map(Stage::loads)
    }

    /// The place in `loads` of a stage's first.
    pub fn first_load(&self, stage: usize) -> usize {
        self.stages[..stage].iter().map(|stage| stage.loads().len()).sum()
    }

    /// The names of its tenants, each once.
    pub fn tenants(&self) -> impl Iterator<Item = &str> {
        self.loads().filter_map(Stage::tenant_name).unique()
    }

    /// The `require` lines of its searches.
    pub fn requirements(&self) -> impl Iterator<Item = &Rule> {
        self.stages.iter().flat_map(Stage::requirements)
    }

    /// A target's name, if it takes one to tell it from the others.
    pub fn if_several<'a>(&self, target: &'a str) -> Option<&'a str> {
        (self.targets.len() > 1).then_some(target)
    }

    /// That of the target with this name.
    pub fn deployment(&self, target: &str) -> Deployment {
        self.targets.iter().find(|it| it.name == target).map(|it| it.deployment).unwrap_or_default()
    }

    pub fn is_simulated(&self) -> bool {
        self.targets.iter().any(|target| target.simulator.is_some())
    }
}

/// A stage, a search, or one tenant's load in a stage. That has the stage's `name` and `warmup`.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub name: String,
    /// The stage's header in its file.
    pub quote: Quote,
    pub load: Load,
    /// For a search, this and `requests` bound each probe.
    pub duration: Option<Duration>,
    pub requests: Option<u64>,
    pub max_in_flight: Option<u32>,
    pub abandon: Option<Abandon>,
    pub warmup: bool,
    /// It ends early once every assertion that sees it is decided.
    pub until_decided: bool,
    /// An index into the scenario's datasets. A stage with tenants has its first tenant's.
    pub dataset: usize,
    /// Set for a tenant's load.
    pub tenant: Option<Tenant>,
}

pub type Stages = NamedList<Stage>;

impl Named for Stage {
    fn name(&self) -> &str {
        &self.name
    }
}

/// A share of the users hang up on a reply that has not ended this long after it was due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Abandon {
    pub share: f64,
    pub after: Duration,
}

impl Abandon {
    /// Whether the user with this index is one of them. `stage` is the stage's key.
    pub fn takes(self, stage: Key, index: u64) -> bool {
        stage.named("abandon").indexed(index).generator().random::<f64>() < self.share
    }
}

impl Stage {
    /// The `require` lines of a search.
    pub fn requirements(&self) -> &[Rule] {
        match &self.load {
            Load::Search(search) => &search.requirements,
            _ => &[],
        }
    }

    /// Whether it counts in its scenario's metrics.
    pub fn is_measured(&self) -> bool {
        !self.warmup && !matches!(self.load, Load::Search(_))
    }

    /// Its tenants' loads, or else itself.
    pub fn loads(&self) -> &[Stage] {
        if let Load::Tenants(loads) = &self.load { loads } else { std::slice::from_ref(self) }
    }

    pub fn tenant_name(&self) -> Option<&str> {
        self.tenant.as_ref().map(|tenant| tenant.name.as_str())
    }

    /// A tenant's load, if it has one here. With no tenant, the whole stage.
    pub fn load_of(&self, tenant: Option<&str>) -> Option<&Stage> {
        if tenant.is_none() { Some(self) } else { self.loads().iter().find(|load| load.tenant_name() == tenant) }
    }

    /// What its random draws follow from. A tenant's do not depend on the other tenants.
    pub fn key(&self, seed: u64) -> Key {
        let key = Key::new(seed).named(&self.name);
        self.tenant_name().map_or(key, |tenant| key.named("tenant").named(tenant))
    }

    /// The target as its requests use it.
    pub fn target(&self, target: &Target) -> Target {
        self.tenant.as_ref().map_or_else(|| target.clone(), |tenant| tenant.applied_to(target))
    }
}

impl Rule {
    /// Whether any of its figures takes requests from this stage.
    pub fn sees(&self, stage: &Stage) -> bool {
        self.condition.outer_operands().any(|operand| self.operand_sees(operand, stage))
    }

    pub fn operand_sees(&self, operand: &Operand, stage: &Stage) -> bool {
        let named = operand.selector.stage.as_ref().or(self.stage.as_ref());
        named.map_or(stage.is_measured(), |name| *name == stage.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Load {
    /// Open loop, in requests a second.
    Rate {
        curve: Curve,
        arrival: Arrival,
    },
    /// `rate = inf`: all of the stage's requests are due at its start.
    Burst,
    /// Closed loop.
    Concurrency {
        curve: Curve,
    },
    /// Timing from the stage's trace; 1 is as recorded.
    Replay {
        speed: f64,
    },
    Search(Search),
    /// Loads that run at once: at least one, each with a `tenant` of another name, and none a search.
    Tenants(Vec<Stage>),
}

/// A load as a function of the seconds since its stage began.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    /// As the user wrote it.
    pub text: String,
    /// Its only variable, `x0`, is `t`.
    pub formula: Formula,
}

impl Curve {
    pub fn constant(value: f64) -> Self {
        Self { text: value.to_string(), formula: Formula::constant(value) }
    }

    pub fn at(&self, seconds: f64) -> f64 {
        self.formula.evaluate(&[seconds])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    Poisson,
    Even,
    Gamma { shape: f64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub variable: SearchVariable,
    pub low: f64,
    pub high: f64,
    /// The widest bracket that ends the search, as a share of its good end.
    pub precision: f64,
    /// The `require` lines.
    pub requirements: Vec<Rule>,
}

/// What a search turns up and down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchVariable {
    Rate(Arrival),
    Concurrency,
}

impl Search {
    pub fn probe_load(&self, level: f64) -> Load {
        let curve = Curve::constant(level);
        match self.variable {
            SearchVariable::Rate(arrival) => Load::Rate { curve, arrival },
            SearchVariable::Concurrency => Load::Concurrency { curve },
        }
    }
}
