//! `--baseline`: the earlier run that `baseline.` refers to.

use std::io;
use std::path::{Path, PathBuf};

use super::Error;
use super::results::Results;
use crate::plan::Scenario;
use crate::query::{Case, ExternalResult};
use crate::store::{self, OpenError};
use crate::summary;
use crate::summary::ScenarioResult;
use crate::verdict::{self, Baseline};

#[derive(clap::Args, Clone, Default)]
pub struct BaselineArgs {
    /// The saved run or other tool's result file that `baseline.` refers to
    #[arg(long, value_name = "RUN", help_heading = "Verdict")]
    pub baseline: Option<PathBuf>,
    /// Skip assertions on a baseline that does not exist yet
    #[arg(long, help_heading = "Verdict")]
    allow_missing_baseline: bool,
}

/// Judges cases against the baseline that the flags name.
pub struct Judge {
    baseline: Option<Result<Results, OpenError>>,
    allow_missing: bool,
}

impl BaselineArgs {
    /// Writing a run over its own baseline would lose the baseline before it is read.
    pub fn check_apart_from(&self, out: Option<&Path>) -> Result<(), Error> {
        let [baseline, out] = [self.baseline.as_deref(), out].map(|path| path?.canonicalize().ok());
        match baseline.zip(out) {
            Some((baseline, out)) if baseline == out || baseline == out.join(store::RESULTS) => {
                Err(Error::bad_input("`--out` and `--baseline` are the same run; write the new one to another folder"))
            }
            _ => Ok(()),
        }
    }

    pub fn open(&self) -> Judge {
        let baseline = self.baseline.as_deref().map(Results::try_open);
        Judge { baseline, allow_missing: self.allow_missing_baseline }
    }
}

impl Judge {
    pub fn judge(&self, case: Case) -> io::Result<ScenarioResult> {
        self.against(&case.plan.name, |baseline| summary::judge(case, baseline))
    }

    pub fn judge_external(&self, plan: &Scenario, external: &ExternalResult) -> ScenarioResult {
        self.against(&plan.name, |baseline| summary::judge_external(plan, external, baseline))
    }

    fn against<T>(&self, name: &String, judge: impl FnOnce(Baseline) -> T) -> T {
        let Some(opened) = &self.baseline else {
            return judge(Baseline::Missing { reason: "no `--baseline` was given", allowed: self.allow_missing });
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
