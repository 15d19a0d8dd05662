//! A test case and its stages, with defaults filled in, names bound and units converted.

use std::time::Duration;

use indexmap::IndexMap;

use super::{Dataset, Formula, Operand, Rule, Target};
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
    pub stages: Vec<Stage>,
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
        self.stages.iter().find(|stage| stage.name == name)
    }

    /// The `require` lines of its searches.
    pub fn requirements(&self) -> impl Iterator<Item = &Rule> {
        self.stages
            .iter()
            .flat_map(|stage| if let Load::Search(search) = &stage.load { &search.requirements[..] } else { &[] })
    }

    /// A target's name, if it takes one to tell it from the others.
    pub fn if_several<'a>(&self, target: &'a str) -> Option<&'a str> {
        (self.targets.len() > 1).then_some(target)
    }

    pub fn is_simulated(&self) -> bool {
        self.targets.iter().any(|target| target.simulator.is_some())
    }
}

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
    pub warmup: bool,
    /// It ends early once every assertion that sees it is decided.
    pub until_decided: bool,
    /// An index into the scenario's datasets.
    pub dataset: usize,
}

impl Stage {
    /// Whether it counts in its scenario's metrics.
    pub fn is_measured(&self) -> bool {
        !self.warmup && !matches!(self.load, Load::Search(_))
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
