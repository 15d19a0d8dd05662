//! `--baseline` and `--history`: the earlier runs that `baseline.` refers to.

use std::io;
use std::path::{Path, PathBuf};

use super::console::Console;
use super::exit::Error;
use super::history::OpenHistory;
use super::remote::is_same_place;
use super::results::Results;
use crate::plan::Scenario;
use crate::query::{Case, ExternalResult};
use crate::store::{self, OpenError, SavedCase};
use crate::summary::{self, RunResult, ScenarioResult};
use crate::verdict::history::Reference;
use crate::verdict::{self, Baseline};

#[derive(clap::Args, Clone, Default)]
pub struct BaselineArgs {
    /// The saved run or other tool's result file that `baseline.` refers to
    #[arg(long, value_name = "RUN", help_heading = "Verdict")]
    pub baseline: Option<PathBuf>,
    /// Judge `baseline.` against this history, a folder or a bucket URL, and add the run to it
    #[arg(long, value_name = "DIR", conflicts_with = "baseline", help_heading = "Verdict")]
    pub history: Option<PathBuf>,
    /// Leave the history as it is
    #[arg(long, requires = "history", help_heading = "Verdict")]
    no_record: bool,
    /// Skip assertions on a baseline that does not exist yet
    #[arg(long, help_heading = "Verdict")]
    allow_missing_baseline: bool,
}

/// Judges cases against the baseline that the flags name.
pub struct Judge {
    baseline: Option<Result<Results, OpenError>>,
    history: Option<OpenHistory>,
    allow_missing: bool,
}

impl BaselineArgs {
    /// Writing a run over its own baseline would lose the baseline before it is read.
    pub fn check_apart_from(&self, out: Option<&Path>) -> Result<(), Error> {
        let is_history = |out: &Path| self.history.as_deref().is_some_and(|history| is_same_place(history, out));
        if out.is_some_and(is_history) {
            return Err(Error::bad_input("`--out` and `--history` are the same folder; write the run to another"));
        }
        let [baseline, out] = [self.baseline.as_deref(), out].map(|path| path?.canonicalize().ok());
        match baseline.zip(out) {
            Some((baseline, out)) if baseline == out || baseline == out.join(store::RESULTS) => {
                Err(Error::bad_input("`--out` and `--baseline` are the same run; write the new one to another folder"))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a history that cannot be used for the scenarios of these `names`.
    pub fn open<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<Judge, Error> {
        let baseline = self.baseline.as_deref().map(Results::try_open);
        let history = self.history.as_deref().map(OpenHistory::read).transpose()?;
        if let Some(open) = &history {
            open.store.check_whole(&open.history, names)?;
        }
        Ok(Judge { baseline, history, allow_missing: self.allow_missing_baseline })
    }

    /// Adds a judged run to the history, if the flags ask for that. It is read again, since others may have added to it.
    pub fn record(&self, result: &RunResult, cases: &[SavedCase], quiet: bool, console: &Console) -> Result<(), Error> {
        let Some(place) = self.history.as_deref().filter(|_| !self.no_record && !cases.is_empty()) else {
            return Ok(());
        };
        let notes = OpenHistory::read(place)?.add(result, cases)?;
        notes.iter().filter(|_| !quiet).for_each(|line| console.note(line));
        Ok(())
    }
}

impl Judge {
    pub fn judge(&self, case: Case) -> io::Result<ScenarioResult> {
        let name = &case.plan.name;
        let Some(open) = &self.history else { return self.against(name, |baseline| summary::judge(case, baseline)) };
        if let Some(scenario) = open.history.scenarios.get(name) {
            return summary::judge(case, Baseline::History(Reference::new(scenario, case, self.allow_missing)?));
        }
        let absence = match open.exists {
            true => format!("the history has no scenario `{name}`"),
            false => format!("there is no history at `{}`", open.store.place()),
        };
        let remedy = if self.allow_missing { "" } else { "; begin it with `--allow-missing-baseline`" };
        summary::judge(case, Baseline::Missing { reason: &(absence + remedy), allowed: self.allow_missing })
    }

    pub fn judge_external(&self, plan: &Scenario, external: &ExternalResult) -> ScenarioResult {
        self.against(&plan.name, |baseline| summary::judge_external(plan, external, baseline))
    }

    fn against<T>(&self, name: &String, judge: impl FnOnce(Baseline) -> T) -> T {
        let Some(opened) = &self.baseline else {
            return judge(Baseline::Missing {
                reason: "no `--baseline` or `--history` was given",
                allowed: self.allow_missing,
            });
        };
        let (reason, absent) = match opened {
            Ok(Results::Foreign(external)) => return judge(Baseline::Found(verdict::Results::External(external))),
            Ok(Results::Run(run)) if run.header.shard.is_some() => {
                ("the baseline is one shard of a run; merge it first".into(), false)
            }
            Ok(Results::Run(run)) => match run.case(name) {
                Some(earlier) => return judge(Baseline::Found(verdict::Results::Run(earlier.case()))),
                None if run.header.selected.contains(name) => {
                    (format!("the baseline was cut short before `{name}`"), false)
                }
                None => (format!("the baseline has no scenario `{name}`"), true),
            },
            // A damaged baseline is not a missing one: letting it through would switch the gate off.
            Err(error) => (error.to_string(), matches!(error, OpenError::NoRun { .. })),
        };
        judge(Baseline::Missing { reason: &reason, allowed: absent && self.allow_missing })
    }
}
