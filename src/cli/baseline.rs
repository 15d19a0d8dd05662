//! `--baseline`: the earlier run that `baseline.` refers to.

use std::io;
use std::path::{Path, PathBuf};

use super::{Error, saved};
use crate::store::{self, SavedRun};
use crate::verdict::{self, Baseline, Case, ScenarioResult};

#[derive(clap::Args, Clone, Default)]
pub struct BaselineArgs {
    /// The saved run that `baseline.` refers to
    #[arg(long, value_name = "RUN", help_heading = "Verdict")]
    pub baseline: Option<PathBuf>,
    /// Skip assertions on a baseline that does not exist yet
    #[arg(long, help_heading = "Verdict")]
    allow_missing_baseline: bool,
}

/// Judges cases against the baseline that the flags name.
pub struct Judge {
    baseline: io::Result<SavedRun>,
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
        let baseline = match &self.baseline {
            Some(location) => saved::try_open(location),
            None => Err(io::Error::new(io::ErrorKind::NotFound, "no `--baseline` was given")),
        };
        Judge { baseline, allow_missing: self.allow_missing_baseline }
    }
}

impl Judge {
    pub fn judge(&self, case: Case) -> io::Result<ScenarioResult> {
        let name = &case.plan.name;
        let (reason, absent) = match &self.baseline {
            Ok(run) if run.header.shard.is_some() => {
                ("the baseline is one shard of a run; merge it first".into(), false)
            }
            Ok(run) => match run.case(name) {
                Some(earlier) => return verdict::judge(case, Baseline::Run(earlier.case())),
                None if run.header.selected.contains(name) => {
                    (format!("the baseline was cut short before `{name}`"), false)
                }
                None => (format!("the baseline has no scenario `{name}`"), true),
            },
            // A damaged baseline is not a missing one: letting it through would switch the gate off.
            Err(error) => (error.to_string(), error.kind() == io::ErrorKind::NotFound),
        };
        verdict::judge(case, Baseline::Missing { reason: &reason, allowed: absent && self.allow_missing })
    }
}
