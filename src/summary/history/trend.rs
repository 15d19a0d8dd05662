//! Each figure of a history over time, with its reference. Every format of `history show` is a view of it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Serialize;

use crate::plan::Unit;
use crate::query::{Estimate, reference_band};
use crate::verdict::history::{Entry, Figure, ScenarioHistory};
use crate::verdict::{Bounds, USUAL_CONFIDENCE, Verdict};

#[derive(Debug, Serialize)]
pub struct Trends {
    pub scenarios: Vec<ScenarioTrend>,
}

#[derive(Debug, Serialize)]
pub struct ScenarioTrend {
    pub name: String,
    pub simulated: bool,
    /// Oldest first.
    pub runs: Vec<RunStanding>,
    /// The asserted ones first.
    pub figures: Vec<FigureTrend>,
}

#[derive(Debug, Serialize)]
pub struct RunStanding {
    pub id: String,
    pub started_at: DateTime<Utc>,
    pub labels: BTreeMap<String, String>,
    pub verdict: Verdict,
    pub skipped: bool,
    pub accepted: bool,
    pub standing: Standing,
    /// What is wrong with a run that is `unusable` or of an `other_workload`.
    pub detail: Option<String>,
}

/// Whether a run is in the reference, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Reference,
    Unusable,
    Partial,
    OtherWorkload,
    NotPassed,
    BeforeAccept,
    ReferenceFull,
}

#[derive(Debug, Serialize)]
pub struct FigureTrend {
    pub name: String,
    pub unit: Unit,
    pub asserted: bool,
    /// One for each run.
    pub values: Vec<Option<f64>>,
    pub reference: Option<ReferenceFigure>,
}

#[derive(Debug, Serialize)]
pub struct ReferenceFigure {
    /// What `baseline.` gives.
    pub value: f64,
    pub runs: usize,
    /// Where a run of an unchanged server is expected.
    pub band: Option<Bounds>,
}

impl ScenarioTrend {
    /// `None` if it has no run.
    pub fn of(name: &str, history: &ScenarioHistory) -> Option<Self> {
        let entries = history.entries().collect_vec();
        let newest = *entries.last()?;
        let mut figures = Vec::<&Figure>::new();
        for figure in entries.iter().rev().flat_map(|entry| &entry.figures) {
            if !figures.iter().any(|it| it.operand.means_the_same(&figure.operand)) {
                figures.push(figure);
            }
        }
        figures.sort_by_key(|figure| !figure.asserted);
        Some(Self {
            name: name.to_owned(),
            simulated: newest.plan.is_simulated(),
            runs: entries.iter().map(|entry| RunStanding::of(entry, history)).collect(),
            figures: figures.into_iter().map(|figure| FigureTrend::of(figure, &entries, history)).collect(),
        })
    }

    pub fn reference_runs(&self) -> usize {
        self.runs.iter().filter(|run| run.standing == Standing::Reference).count()
    }
}

impl RunStanding {
    pub fn of(entry: &Entry, history: &ScenarioHistory) -> Self {
        let (standing, detail) = if history.reference().any(|it| it.is_same_measurement(entry)) {
            (Standing::Reference, None)
        } else if entry.defect.is_some() {
            (Standing::Unusable, entry.defect.clone())
        } else if let Some(mismatch) = history.mismatch(entry, None) {
            (Standing::OtherWorkload, Some(mismatch))
        } else if history.accepted().is_some_and(|accepted| entry.run.started_at < accepted.run.started_at) {
            (Standing::BeforeAccept, None)
        } else if entry.verdict != Verdict::Pass {
            (Standing::NotPassed, None)
        } else if entry.run.partial {
            (Standing::Partial, None)
        } else {
            (Standing::ReferenceFull, None)
        };
        Self {
            id: entry.run.id.clone(),
            started_at: entry.run.started_at,
            labels: entry.run.labels.clone(),
            verdict: entry.verdict,
            skipped: entry.skipped,
            accepted: history.was_accepted(entry),
            standing,
            detail,
        }
    }
}

impl FigureTrend {
    fn of(Figure { operand, asserted, .. }: &Figure, entries: &[&Entry], history: &ScenarioHistory) -> Self {
        let (selector, measure) = (&operand.selector, &operand.measure);
        let runs = history.reference_of(selector, measure);
        let summaries = runs.iter().map(|(_, figure)| figure.summary.clone()).collect_vec();
        let value = Estimate::of_reference(measure, &summaries).and_then(|estimate| estimate.value);
        let band = entries.last().and_then(|Entry { plan, .. }| {
            reference_band(measure, &summaries, plan.confidence.unwrap_or(USUAL_CONFIDENCE), plan.drift_between_runs())
        });
        Self {
            name: operand.text.clone(),
            unit: measure.unit(),
            asserted: *asserted,
            values: entries.iter().map(|entry| Some(entry.figure(selector, measure)?.summary.value)).collect(),
            reference: value.map(|value| ReferenceFigure { value, runs: runs.len(), band: band.map(Bounds::from) }),
        }
    }

    pub fn newest(&self) -> Option<f64> {
        *self.values.last()?
    }

    pub fn is_outside_band(&self, value: f64) -> bool {
        let band = self.reference.as_ref().and_then(|reference| reference.band);
        band.is_some_and(|it| it.low.is_some_and(|low| value < low) || it.high.is_some_and(|high| value > high))
    }
}
