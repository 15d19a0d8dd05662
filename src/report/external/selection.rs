//! The requests of a saved run that one file in another tool's format describes.

use std::collections::BTreeMap;
use std::io;

use itertools::Itertools;

use super::values::{constant, quoted};
use crate::measure::{Ending, Moment, Record, Span};
use crate::plan::{Load, Stage, Target};
use crate::query::{Case, read_run};
use crate::report::wording;

/// Those of one case on one target.
pub struct Selection<'a> {
    pub(super) case: Case<'a>,
    pub(super) target: &'a Target,
    pub(super) stages: Vec<&'a Stage>,
    /// The run's labels, which both tools keep as metadata.
    pub labels: BTreeMap<String, String>,
    pub partial: bool,
}

impl<'a> Selection<'a> {
    /// With no `stage`, it takes all but warm-ups and searches. The error is a message for the user.
    pub fn new(case: Case<'a>, target: Option<&str>, stage: Option<&str>) -> Result<Self, String> {
        let (plan, name) = (case.plan, &case.plan.name);
        let targets = quoted(plan.targets.iter().map(|target| &target.name));
        let target = match (target, &plan.targets[..]) {
            (None, [only]) => only,
            (None, _) => return Err(format!("`{name}` has several targets; choose one of {targets} with `--target`")),
            (Some(wanted), all) => all
                .iter()
                .find(|target| target.name == wanted)
                .ok_or_else(|| format!("`{name}` has no target `{wanted}`; it has {targets}"))?,
        };
        let steady = plan.stages.iter().filter(|stage| !matches!(stage.load, Load::Search(_))).collect_vec();
        let is_wanted = |candidate: &&Stage| stage.map_or(!candidate.warmup, |wanted| candidate.name == wanted);
        let stages = steady.iter().copied().filter(is_wanted).collect_vec();
        match stage {
            Some(wanted) if stages.is_empty() && plan.stage(wanted).is_none() => Err(format!(
                "`{name}` has no stage `{wanted}`; it has {}",
                quoted(plan.stages.iter().map(|stage| &stage.name))
            )),
            _ if stages.is_empty() => Err(format!(
                "this format cannot hold a search, and `{name}` has no other stage to show; try `--format csv`"
            )),
            _ => {
                let partial = case.recording.ending != Ending::Complete;
                Ok(Self { case, target, stages, labels: BTreeMap::new(), partial })
            }
        }
    }

    fn holds(&self, target: &str, stage: &str) -> bool {
        target == self.target.name && self.stages.iter().any(|held| held.name == stage)
    }

    fn spans(&self) -> impl Iterator<Item = &Span> {
        self.case.recording.spans.iter().filter(|span| self.holds(&span.target, &span.stage))
    }

    pub(super) fn start(&self) -> Moment {
        self.spans().map(|span| span.start).min().unwrap_or_default()
    }

    /// The seconds from its start to its last reply, without the time between blocks.
    pub(super) fn duration_s(&self, last_reply: Moment) -> io::Result<f64> {
        if self.spans().all(|span| span.blocks.is_empty()) {
            return Ok((last_reply - self.start()).as_secs_f64());
        }
        let (delivery, _) = read_run(self.case, &[], Vec::new())?;
        let own = self.case.recording.spans.iter().positions(|span| self.holds(&span.target, &span.stage));
        Ok(delivery.elapsed(own).busy_s)
    }

    pub(super) fn records(&self, mut visit: impl FnMut(&Record)) -> io::Result<()> {
        self.case.evidence.records(&mut |record| {
            if self.holds(&record.target, &record.stage) {
                visit(record);
            }
        })
    }

    /// The planned rate where it is one constant, else the mean. A burst and a closed loop have an infinite one.
    pub(super) fn request_rate(&self) -> f64 {
        let planned = |stage: &&Stage| match &stage.load {
            Load::Rate { curve, .. } => constant(curve),
            Load::Burst | Load::Concurrency { .. } => Some(f64::INFINITY),
            Load::Replay { .. } | Load::Search(_) | Load::Tenants(_) => None,
        };
        self.stages.iter().map(planned).all_equal_value().ok().flatten().unwrap_or_else(|| {
            let seconds: f64 = self.spans().map(|span| span.length().as_secs_f64()).sum();
            self.spans().map(|span| span.started as f64).sum::<f64>() / seconds
        })
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.target.simulator.is_some()
    }

    /// A line for each thing that a reader of the text must know.
    pub(super) fn caveats(&self) -> String {
        let caveats = [(self.is_simulated(), wording::SIMULATED), (self.partial, wording::PARTIAL)];
        caveats.iter().filter(|(applies, _)| *applies).map(|(_, caveat)| format!("{caveat}\n")).collect()
    }

    pub(super) fn date(&self) -> String {
        self.case.recording.started_at.format("%Y%m%d-%H%M%S").to_string()
    }
}
