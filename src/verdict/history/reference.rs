//! Answers what assertions ask of `baseline.` from a scenario's reference.

use std::io;

use super::entry::{Entry, fingerprint};
use super::scenarios::ScenarioHistory;
use crate::plan::SentLoad;
use crate::query::{Answer, Case, Estimate, Missing, Query, Reading};
use crate::verdict::compatibility::load_mismatch;

#[derive(Clone, Copy)]
pub struct Reference<'a> {
    history: &'a ScenarioHistory,
    judged: SentLoad<'a>,
    /// The run that is judged, if it is in the history already. Compared with itself, it would pass any gate.
    own: Option<&'a Entry>,
    allow_missing: bool,
}

impl<'a> Reference<'a> {
    pub fn new(history: &'a ScenarioHistory, judged: Case<'a>, allow_missing: bool) -> io::Result<Self> {
        let same_start: Vec<_> = history.entries().filter(|it| it.measured_at == judged.recording.started_at).collect();
        let fingerprint = if same_start.is_empty() { None } else { Some(fingerprint(judged)?) };
        let own = same_start.into_iter().find(|entry| Some(entry.fingerprint) == fingerprint);
        Ok(Self { history, judged: judged.sent_load(), own, allow_missing })
    }

    /// Also says why it cannot stand for the judged run as a whole, if it cannot.
    pub fn answer(self, queries: &[Query]) -> (Vec<Answer>, Option<String>) {
        (queries.iter().map(|query| Answer::Whole(self.read(query))).collect(), self.mismatch(None))
    }

    /// Why it cannot stand for the judged run up to `stage`, and what to do.
    fn mismatch(self, stage: Option<&str>) -> Option<String> {
        let mismatch = load_mismatch(self.history.first_of_reference()?.sent_load(), self.judged, stage)?;
        Some(format!("the history's reference {mismatch}; if that is meant, run `benchrun history accept`"))
    }

    fn read(self, Query { scope, measure, .. }: &Query) -> Reading {
        if let Some(mismatch) = self.mismatch(scope.stage.as_deref()) {
            return Err(Missing::Unusable(mismatch));
        }
        let runs = self.history.reference_of(&scope.selector(), measure);
        let others = runs.iter().filter(|(entry, _)| self.own.is_none_or(|own| !own.is_same_measurement(entry)));
        let summaries: Vec<_> = others.map(|(_, figure)| figure.summary.clone()).collect();
        Estimate::of_reference(measure, &summaries).ok_or_else(|| {
            let reason = match (self.history.first_of_reference(), runs.is_empty()) {
                (None, _) => "the history has no passing run of this scenario yet",
                (Some(_), true) => "no run of the history's reference has this figure yet",
                (Some(_), false) => "the history's reference holds only this run",
            };
            match self.allow_missing {
                true => Missing::Excused(reason.into()),
                false => Missing::Unusable(format!("{reason}; begin it with `--allow-missing-baseline`")),
            }
        })
    }
}
