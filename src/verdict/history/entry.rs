//! What a history keeps of one scenario of one run.

use std::collections::BTreeMap;
use std::io;

use chrono::{DateTime, Utc};

use crate::measure::Moment;
use crate::plan::{Key, Load, Measure, Operand, Scenario, Selector, SentLoad, Stage};
use crate::query::{Case, FigureSummary};
use crate::verdict::outcome::Verdict;

#[derive(Clone, Debug)]
pub struct RunInfo {
    pub id: String,
    pub started_at: DateTime<Utc>,
    pub added_at: DateTime<Utc>,
    pub labels: BTreeMap<String, String>,
    /// It was interrupted, or some of its scenarios never ran.
    pub partial: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub run: RunInfo,
    /// It has no assertions, since it serves only to compare workloads.
    pub plan: Scenario,
    pub digests: BTreeMap<String, u64>,
    /// When this scenario began, and its [`fingerprint`]. Together they identify a measurement.
    pub measured_at: DateTime<Utc>,
    pub fingerprint: u64,
    pub verdict: Verdict,
    /// Every one of its assertions was skipped.
    pub skipped: bool,
    /// Why it cannot be a baseline, as the rest of a sentence about it.
    pub defect: Option<String>,
    pub figures: Vec<Figure>,
    /// The ids of the runs and the acceptance that made up the reference when it was added.
    pub earlier_reference: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Figure {
    /// Its selector is a [`canonical_selector`].
    pub operand: Operand,
    /// False for a headline figure that no assertion names.
    pub asserted: bool,
    pub summary: FigureSummary,
}

impl Entry {
    pub fn sent_load(&self) -> SentLoad<'_> {
        SentLoad { plan: &self.plan, digests: &self.digests }
    }

    pub fn has_passed_whole(&self) -> bool {
        self.verdict == Verdict::Pass && !self.run.partial && self.defect.is_none()
    }

    pub fn is_same_measurement(&self, other: &Self) -> bool {
        (self.measured_at, self.fingerprint) == (other.measured_at, other.fingerprint)
    }

    pub fn figure(&self, selector: &Selector, measure: &Measure) -> Option<&Figure> {
        let selector = canonical_selector(&self.plan, selector, measure);
        self.figures.iter().find(|it| it.operand.selector == selector && it.operand.measure.means_the_same(measure))
    }
}

/// Leaves out `baseline` and whatever selects all there is, so that a figure is the same however it was written.
pub fn canonical_selector(plan: &Scenario, selector: &Selector, measure: &Measure) -> Selector {
    let is_taken_by_default = |stage: &&Stage| match measure {
        Measure::Capacity => matches!(stage.load, Load::Search(_)),
        _ => stage.is_measured(),
    };
    let default_stages: Vec<_> = plan.stages.iter().filter(is_taken_by_default).map(|stage| &stage.name).collect();
    Selector {
        baseline: false,
        target: selector.target.clone().filter(|_| plan.targets.len() > 1),
        stage: selector.stage.clone().filter(|stage| default_stages != [stage]),
        ..selector.clone()
    }
}

/// A hash of when each request was due and ended. It is the same for every copy of a run, however it was judged.
pub fn fingerprint(case: Case) -> io::Result<u64> {
    let micros = |moment: Moment| (moment - Moment::default()).as_micros() as u64;
    let mut sum = 0_u64;
    case.evidence.records(&mut |record| {
        sum = sum.wrapping_add(Key::new(micros(record.due)).indexed(micros(record.done)).bits());
    })?;
    Ok(sum)
}
