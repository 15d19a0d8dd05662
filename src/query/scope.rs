//! What a rule asks of a run: a measure, and the requests that it is about.

use std::time::Duration;

use crate::measure::Record;
use crate::plan::{Measure, Scenario, Selector, Stage};

#[derive(Clone, Debug, PartialEq)]
pub struct Query<'a> {
    pub scope: Scope,
    /// Only a history is asked for a `Recovery`. In a run it is worked out from windows.
    pub measure: &'a Measure,
    /// Asks for a figure in each window of this length.
    pub window: Option<Duration>,
}

/// The requests that a figure is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub baseline: bool,
    pub target: String,
    /// `None` is all stages but warm-ups and searches.
    pub stage: Option<String>,
    pub probe: Option<u32>,
    pub tenant: Option<String>,
    pub model: Option<String>,
    pub dataset: Option<String>,
    pub turn: Option<u32>,
}

impl Scope {
    pub fn new(target: &str, stage: Option<&str>) -> Self {
        Self { target: target.to_owned(), stage: stage.map(str::to_owned), ..Self::default() }
    }

    pub fn narrowed(&self, selector: &Selector) -> Self {
        let pick = |written: &Option<String>, ours: &Option<String>| written.as_ref().or(ours.as_ref()).cloned();
        let mut scope = Self {
            baseline: self.baseline || selector.baseline,
            target: selector.target.as_ref().unwrap_or(&self.target).clone(),
            stage: pick(&selector.stage, &self.stage),
            probe: None,
            tenant: pick(&selector.tenant, &self.tenant),
            model: pick(&selector.model, &self.model),
            dataset: pick(&selector.dataset, &self.dataset),
            turn: selector.turn.or(self.turn),
        };
        if (scope.baseline, &scope.target, &scope.stage) == (self.baseline, &self.target, &self.stage) {
            scope.probe = self.probe;
        }
        scope
    }

    /// The prefixes that select it from anywhere.
    pub fn selector(&self) -> Selector {
        let Self { baseline, target, stage, probe: _, tenant, model, dataset, turn } = self.clone();
        Selector { baseline, stage, target: Some(target), tenant, model, dataset, turn }
    }

    /// The stages that it takes, in order.
    pub fn stages<'p>(&self, plan: &'p Scenario) -> impl Iterator<Item = &'p Stage> {
        let candidates = match &self.stage {
            Some(name) => plan.stage(name).map(std::slice::from_ref).unwrap_or_default(),
            None => &plan.stages[..],
        };
        candidates.iter().filter(move |stage| self.has_stage(plan, &stage.name))
    }

    pub fn has_stage(&self, plan: &Scenario, stage: &str) -> bool {
        let has_tenant = |tenant: &str| plan.stage(stage).is_some_and(|it| it.load_of(Some(tenant)).is_some());
        let is_chosen = match &self.stage {
            Some(ours) => ours == stage,
            None => plan.stage(stage).is_some_and(Stage::is_measured),
        };
        is_chosen && self.tenant.as_deref().is_none_or(has_tenant)
    }

    /// Whether it takes a record of one of its stages, on its target.
    pub fn takes(&self, plan: &Scenario, record: &Record) -> bool {
        let is_stages_mix = |name: &str| {
            let load = plan.stage(&record.stage).and_then(|stage| stage.load_of(record.tenant.as_deref()));
            let dataset = load.and_then(|load| plan.datasets.get(load.dataset));
            dataset.is_some_and(|dataset| dataset.name == name)
        };
        self.turn.is_none_or(|turn| turn == record.turn)
            && self.tenant.as_deref().is_none_or(|tenant| record.tenant.as_deref() == Some(tenant))
            && self.model.as_deref().is_none_or(|model| record.model.as_deref() == Some(model))
            && self.dataset.as_deref().is_none_or(|name| name == &*record.dataset || is_stages_mix(name))
    }

    /// Whether both are the same part of the same load, in another run or on another target.
    pub fn is_counterpart_of(&self, other: &Self) -> bool {
        *self != *other && *self == Self { baseline: self.baseline, target: self.target.clone(), ..other.clone() }
    }

    /// Figures of different runs, targets or stages have no request and no moment in common.
    pub fn is_independent_of(&self, other: &Self) -> bool {
        let other_stage = self.stage.is_some() && other.stage.is_some() && self.stage != other.stage;
        self.baseline != other.baseline || self.target != other.target || other_stage
    }
}
