//! The runs of each scenario in order, and which of them make up its reference.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use itertools::Itertools;

use super::entry::{Entry, Figure};
use crate::plan::{Measure, Selector};
use crate::verdict::compatibility::load_mismatch;

pub const REFERENCE_RUNS: usize = 10;

/// Says that a run is the new normal of a scenario.
#[derive(Clone, Debug)]
pub struct Acceptance {
    pub id: String,
    pub accepted_at: DateTime<Utc>,
    pub scenario: String,
    /// The run's id.
    pub run: String,
}

#[derive(Debug, Default)]
pub struct History {
    /// By name, in the order in which they first ran.
    pub scenarios: IndexMap<String, ScenarioHistory>,
}

#[derive(Debug, Default)]
pub struct ScenarioHistory {
    /// Oldest first.
    entries: Vec<Entry>,
    /// Oldest first. Only the last counts.
    acceptances: Vec<Acceptance>,
}

impl History {
    pub fn new(entries: Vec<Entry>, mut acceptances: Vec<Acceptance>) -> Self {
        let mut history = Self::default();
        entries.into_iter().sorted_by_key(order).for_each(|entry| history.insert(entry));
        acceptances.sort_by_key(|acceptance| acceptance.accepted_at);
        for acceptance in acceptances {
            history.scenarios.entry(acceptance.scenario.clone()).or_default().acceptances.push(acceptance);
        }
        history
    }

    pub fn holds(&self, entry: &Entry) -> bool {
        let scenario = self.scenarios.get(&entry.plan.name);
        scenario.is_some_and(|scenario| scenario.entries.iter().any(|it| it.is_same_measurement(entry)))
    }

    pub fn insert(&mut self, entry: Entry) {
        let entries = &mut self.scenarios.entry(entry.plan.name.clone()).or_default().entries;
        entries.insert(entries.partition_point(|it| order(it) <= order(&entry)), entry);
    }
}

fn order(entry: &Entry) -> (DateTime<Utc>, DateTime<Utc>) {
    (entry.run.started_at, entry.run.added_at)
}

impl ScenarioHistory {
    /// Oldest first. A measurement that two commands added at once counts once.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().unique_by(|entry| (entry.measured_at, entry.fingerprint))
    }

    pub fn was_accepted(&self, entry: &Entry) -> bool {
        self.acceptances.iter().any(|acceptance| acceptance.run == entry.run.id)
    }

    /// The run that was last accepted.
    pub fn accepted(&self) -> Option<&Entry> {
        let acceptance = self.acceptances.last()?;
        self.entries.iter().find(|entry| entry.run.id == acceptance.run)
    }

    /// The runs after the accepted one, or all if there is none.
    fn since_accepted(&self) -> impl Iterator<Item = &Entry> {
        let accepted = self.accepted();
        let is_later = move |entry: &&Entry| {
            accepted.is_none_or(|accepted| order(entry) >= order(accepted) && !entry.is_same_measurement(accepted))
        };
        self.entries().filter(is_later)
    }

    fn candidates(&self) -> impl Iterator<Item = &Entry> {
        self.accepted().into_iter().chain(self.since_accepted().filter(|entry| entry.has_passed_whole()))
    }

    /// The first run of the reference, whose workload the others must have.
    pub fn first_of_reference(&self) -> Option<&Entry> {
        self.candidates().next()
    }

    /// How a run's workload differs from the reference's, up to `stage`, as the rest of a sentence about that run.
    pub fn mismatch(&self, entry: &Entry, stage: Option<&str>) -> Option<String> {
        load_mismatch(entry.sent_load(), self.first_of_reference()?.sent_load(), stage)
    }

    pub fn reference(&self) -> impl Iterator<Item = &Entry> {
        self.candidates().filter(|entry| self.mismatch(entry, None).is_none()).take(REFERENCE_RUNS)
    }

    /// A figure that a new assertion names is in none of the earlier runs, so its reference begins with the first
    /// run that has it.
    pub fn reference_of(&self, selector: &Selector, measure: &Measure) -> Vec<(&Entry, &Figure)> {
        let alike = self.candidates().filter(|entry| self.mismatch(entry, selector.stage.as_deref()).is_none());
        alike.filter_map(|entry| Some((entry, entry.figure(selector, measure)?))).take(REFERENCE_RUNS).collect()
    }

    /// The ids of all that the reference of these figures rests on.
    pub fn reference_ids(&self, figures: &[Figure]) -> Vec<String> {
        let of_figures = figures.iter().flat_map(|it| self.reference_of(&it.operand.selector, &it.operand.measure));
        let runs = self.reference().chain(of_figures.map(|(entry, _)| entry)).map(|entry| &entry.run.id);
        self.acceptances.last().map(|acceptance| &acceptance.id).into_iter().chain(runs).unique().cloned().collect()
    }

    /// The id of a part of the reference that has been deleted. Later runs would take its place unnoticed, and the
    /// reference would follow a creep.
    pub fn lost(&self) -> Option<&str> {
        let is_there = |id: &String| {
            self.entries.iter().any(|it| it.run.id == *id) || self.acceptances.iter().any(|it| it.id == *id)
        };
        let accepted = self.acceptances.last().map(|acceptance| &acceptance.run);
        let earlier = self.since_accepted().flat_map(|entry| &entry.earlier_reference);
        accepted.into_iter().chain(earlier).unique().find(|id| !is_there(id)).map(String::as_str)
    }
}
