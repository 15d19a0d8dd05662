//! Summarises a judged run for a history.

use std::io;

use chrono::{DateTime, Utc};

use super::figures::kept_figures;
use crate::plan::{Key, Scenario};
use crate::query::Case;
use crate::summary::result::{RunResult, ScenarioResult};
use crate::verdict::history::{Entry, Figure, History, RunInfo, fingerprint};
use crate::verdict::{baseline_defect, read_operands};

/// An entry for each of `cases` that `result` judged and that `history` does not hold yet.
pub fn history_entries(
    history: &History,
    result: &RunResult,
    cases: &[Case],
    now: DateTime<Utc>,
) -> io::Result<Vec<Entry>> {
    let run = RunInfo {
        id: String::new(),
        started_at: result.started_at,
        added_at: now,
        labels: result.labels.clone(),
        partial: result.partial,
    };
    let mut entries = Vec::new();
    for scenario in &result.scenarios {
        if let Some(case) = cases.iter().find(|case| case.plan.name == scenario.name) {
            entries.push(entry(history, &run, scenario, *case)?);
        }
    }
    entries.retain(|entry| !history.holds(entry));
    let id = run_id(result.started_at, &entries);
    entries.iter_mut().for_each(|entry| entry.run.id.clone_from(&id));
    Ok(entries)
}

fn entry(history: &History, run: &RunInfo, result: &ScenarioResult, case: Case) -> io::Result<Entry> {
    let (operands, asserted) = kept_figures(case.plan);
    let (delivery, readings) = read_operands(case, &operands)?;
    let defect = baseline_defect(&delivery);
    let figures = operands.into_iter().zip(readings).enumerate().filter_map(|(index, (operand, reading))| {
        let summary = reading.ok()?.summary().filter(|summary| summary.value.is_finite())?;
        Some(Figure { operand, asserted: index < asserted, summary })
    });
    let figures: Vec<_> = figures.collect();
    let earlier = history.scenarios.get(&result.name);
    Ok(Entry {
        run: run.clone(),
        plan: Scenario { assertions: Vec::new(), aborts: Vec::new(), ..case.plan.clone() },
        digests: case.recording.digests.clone(),
        measured_at: case.recording.started_at,
        fingerprint: fingerprint(case)?,
        verdict: result.verdict,
        skipped: result.skipped,
        defect,
        earlier_reference: earlier.map(|earlier| earlier.reference_ids(&figures)).unwrap_or_default(),
        figures,
    })
}

/// `20260131T020000Z-5c1f09ab73de`. It follows from what was measured, so adding a run twice at once writes one file.
fn run_id(started_at: DateTime<Utc>, entries: &[Entry]) -> String {
    let hash = entries.iter().fold(Key::new(0), |key, entry| {
        key.named(&entry.plan.name).indexed(entry.measured_at.timestamp_micros() as u64).indexed(entry.fingerprint)
    });
    format!("{}-{:012x}", started_at.format("%Y%m%dT%H%M%SZ"), hash.bits() >> 16)
}
