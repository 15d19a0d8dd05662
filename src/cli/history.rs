//! A history that a command has read: for `--history`, and for `benchrun history`.

use std::path::Path;

use chrono::Utc;
use itertools::Itertools;

use super::exit::{Error, Exit};
use crate::report;
use crate::store::{HistoryError, HistoryStore, SavedCase};
use crate::summary::{self, RunResult, RunStanding};
use crate::syntax::Diagnostic;
use crate::verdict::history::History;

pub struct OpenHistory {
    pub store: HistoryStore,
    /// Empty if nothing is there yet.
    pub history: History,
    pub exists: bool,
}

impl OpenHistory {
    pub fn read(place: &Path) -> Result<Self, HistoryError> {
        let store = HistoryStore::at(place)?;
        let history = store.read()?;
        Ok(Self { store, exists: history.is_some(), history: history.unwrap_or_default() })
    }

    /// Adds a judged run, and gives the lines that say whether it joined the reference.
    pub fn add(&mut self, result: &RunResult, cases: &[SavedCase]) -> Result<Vec<String>, HistoryError> {
        let cases = cases.iter().map(SavedCase::case).collect_vec();
        let entries = summary::history_entries(&self.history, result, &cases, Utc::now())?;
        self.store.add(&entries)?;
        entries.iter().for_each(|entry| self.history.insert(entry.clone()));
        let standings = entries.iter().map(|entry| {
            let scenario = &self.history.scenarios[&entry.plan.name];
            (entry.plan.name.as_str(), RunStanding::of(entry, scenario), scenario.reference().count())
        });
        Ok(report::history::added(self.store.place(), result, &standings.collect_vec()))
    }
}

impl From<HistoryError> for Error {
    fn from(error: HistoryError) -> Self {
        let help = match error {
            HistoryError::Unreachable(_) => return Error::broken(format!("cannot use the history: {error}")),
            HistoryError::BadPlace(_) => return Error::bad_input(format!("cannot use the history: {error}")),
            HistoryError::NotAHistory { .. } => "give a history a folder of its own, new or empty",
            HistoryError::Damaged { .. } => "restore that file, or remove it",
            HistoryError::Lost { .. } => "restore that file, or begin a new reference with `benchrun history accept`",
            HistoryError::LaterFormat { .. } => "upgrade benchrun",
        };
        Error { exit: Exit::BadInput, diagnostics: vec![Diagnostic::error(error.to_string()).help(help)] }
    }
}
