//! The lines of a history's files. These types are the format, so that those in memory can change freely.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::error::Fault;
use super::lines;
use crate::plan::Range;
use crate::query::{Draws, FigureSummary};
use crate::stats::Deviations;
use crate::store::saved_plan::{Saved, SavedOperand, SavedPlan};
use crate::verdict::Verdict;
use crate::verdict::history::{Acceptance, Entry, Figure, RunInfo};

#[derive(Serialize, Deserialize)]
struct RunHeader {
    /// Of the benchrun that added it.
    version: String,
    started_at: DateTime<Utc>,
    added_at: DateTime<Utc>,
    labels: BTreeMap<String, String>,
    partial: bool,
}

#[derive(Serialize, Deserialize)]
struct ScenarioLine {
    verdict: Verdict,
    skipped: bool,
    defect: Option<String>,
    measured_at: DateTime<Utc>,
    fingerprint: u64,
    earlier_reference: Vec<String>,
    figures: Vec<SavedFigure>,
    plan: SavedPlan,
    digests: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct SavedFigure {
    operand: SavedOperand,
    asserted: bool,
    value: f64,
    range: SavedRange,
    comparable_range: Option<SavedRange>,
    count: Option<u64>,
    draws: Option<SavedDraws>,
    deviations: Option<SavedDeviations>,
    drift_scale: f64,
}

#[derive(Serialize, Deserialize)]
struct SavedDraws {
    seed: u64,
    size: u64,
}

#[derive(Serialize, Deserialize)]
struct SavedDeviations {
    /// These only estimate noise, so seven digits are plenty, and they are most of a figure's size.
    of_batches: Vec<Option<f32>>,
    step: f64,
}

/// JSON has no infinity, so an end that nothing bounds is null.
#[derive(Serialize, Deserialize)]
struct SavedRange(Option<f64>, Option<f64>);

#[derive(Serialize, Deserialize)]
struct AcceptanceHeader {
    accepted_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
struct AcceptedLine {
    scenario: String,
    run: String,
}

pub fn run_text(run: &RunInfo, entries: &[Entry]) -> String {
    let RunInfo { id, started_at, added_at, labels, partial } = run.clone();
    let header = RunHeader { version: env!("CARGO_PKG_VERSION").into(), started_at, added_at, labels, partial };
    lines::write(&id, header, &entries.iter().cloned().map(ScenarioLine::of).collect::<Vec<_>>())
}

pub fn read_run(id: &str, bytes: &[u8]) -> Result<Vec<Entry>, Fault> {
    let (RunHeader { version: _, started_at, added_at, labels, partial }, scenarios) = lines::read(id, bytes)?;
    let run = RunInfo { id: id.to_owned(), started_at, added_at, labels, partial };
    Ok(scenarios.into_iter().map(|line: ScenarioLine| line.into_entry(run.clone())).collect())
}

pub fn acceptance_text(id: &str, accepted_at: DateTime<Utc>, entries: &[&Entry]) -> String {
    let line = |entry: &&Entry| AcceptedLine { scenario: entry.plan.name.clone(), run: entry.run.id.clone() };
    lines::write(id, AcceptanceHeader { accepted_at }, &entries.iter().map(line).collect::<Vec<_>>())
}

pub fn read_acceptances(id: &str, bytes: &[u8]) -> Result<Vec<Acceptance>, Fault> {
    let (AcceptanceHeader { accepted_at }, accepted) = lines::read(id, bytes)?;
    let acceptance = |AcceptedLine { scenario, run }| Acceptance { id: id.to_owned(), accepted_at, scenario, run };
    Ok(accepted.into_iter().map(acceptance).collect())
}

impl ScenarioLine {
    fn of(entry: Entry) -> Self {
        Self {
            verdict: entry.verdict,
            skipped: entry.skipped,
            defect: entry.defect,
            measured_at: entry.measured_at,
            fingerprint: entry.fingerprint,
            earlier_reference: entry.earlier_reference,
            figures: Saved::save(entry.figures),
            plan: entry.plan.into(),
            digests: entry.digests,
        }
    }

    fn into_entry(self, run: RunInfo) -> Entry {
        Entry {
            run,
            verdict: self.verdict,
            skipped: self.skipped,
            defect: self.defect,
            measured_at: self.measured_at,
            fingerprint: self.fingerprint,
            earlier_reference: self.earlier_reference,
            figures: self.figures.load(),
            plan: self.plan.into(),
            digests: self.digests,
        }
    }
}

impl Saved<Figure> for SavedFigure {
    fn save(Figure { operand, asserted, summary }: Figure) -> Self {
        let FigureSummary { value, range, comparable_range, count, draws, deviations, drift_scale } = summary;
        Self {
            operand: Saved::save(operand),
            asserted,
            value,
            range: Saved::save(range),
            comparable_range: Saved::save(comparable_range),
            count,
            draws: draws.map(|Draws { seed, size }| SavedDraws { seed, size }),
            deviations: Saved::save(deviations),
            drift_scale,
        }
    }

    fn load(self) -> Figure {
        let summary = FigureSummary {
            value: self.value,
            range: self.range.load(),
            comparable_range: self.comparable_range.load(),
            count: self.count,
            draws: self.draws.map(|SavedDraws { seed, size }| Draws { seed, size }),
            deviations: self.deviations.load(),
            drift_scale: self.drift_scale,
        };
        Figure { operand: self.operand.load(), asserted: self.asserted, summary }
    }
}

impl Saved<Deviations> for SavedDeviations {
    fn save(Deviations { of_batches, step }: Deviations) -> Self {
        Self { of_batches: of_batches.into_iter().map(|it| it.map(|it| it as f32)).collect(), step }
    }

    fn load(self) -> Deviations {
        Deviations { of_batches: self.of_batches.into_iter().map(|it| it.map(f64::from)).collect(), step: self.step }
    }
}

impl Saved<Range> for SavedRange {
    fn save(Range { low, high }: Range) -> Self {
        Self(low.is_finite().then_some(low), high.is_finite().then_some(high))
    }

    fn load(self) -> Range {
        Range { low: self.0.unwrap_or(f64::NEG_INFINITY), high: self.1.unwrap_or(f64::INFINITY) }
    }
}
