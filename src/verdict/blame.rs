//! Judges rules, and takes back any verdict that may be the work of benchrun's own delay.

use std::io;

use super::Verdict;
use super::evaluate::{Exam, Placed};
use super::finding::Finding;
use crate::measure::figure;
use crate::plan::{Measure, RequestMetric, Scenario};
use crate::query::scope::{Lag, Source};

pub struct Examined {
    pub finding: Finding,
    pub client_to_blame: bool,
}

/// `sources` are the run and its baseline.
pub fn examine<'a>(plan: &'a Scenario, rules: &[Placed<'a>], sources: [&dyn Source; 2]) -> io::Result<Vec<Examined>> {
    let findings = |rules: &[Placed<'a>], lag| -> io::Result<Vec<Finding>> {
        let exam = Exam::new(plan, rules, sources, lag)?;
        Ok(rules.iter().map(|placed| exam.finding(placed)).collect())
    };
    let mut all: Vec<_> = findings(rules, Lag::Counted)?
        .into_iter()
        .map(|finding| Examined { finding, client_to_blame: false })
        .collect();
    for lag in [Lag::Removed, Lag::Unbunched] {
        let is_in_doubt = |examined: &Examined, placed: &Placed| match lag {
            Lag::Removed => examined.finding.verdict == Verdict::Fail,
            _ => examined.finding.verdict == Verdict::Pass && sources[0].was_read_late() && spaces_events(placed),
        };
        let (doubted, rules): (Vec<_>, Vec<_>) =
            all.iter_mut().zip(rules.iter().cloned()).filter(|(it, placed)| is_in_doubt(it, placed)).unzip();
        if !rules.is_empty() {
            doubted.into_iter().zip(findings(&rules, lag)?).for_each(|(it, otherwise)| it.weigh(&otherwise, lag));
        }
    }
    Ok(all)
}

/// Whether a rule is about the time between events. Reading late can only lengthen the other timings, which never
/// makes a pass of an upper limit.
fn spaces_events(placed: &Placed) -> bool {
    use RequestMetric::{Itl, MaxItl, Tpot};
    placed.rule.condition.operands().iter().any(|it| {
        matches!(it.measure, Measure::Statistic(Itl | MaxItl | Tpot, _) | Measure::OfRequest(Itl | MaxItl | Tpot))
    })
}

impl Examined {
    fn weigh(&mut self, otherwise: &Finding, lag: Lag) {
        let (overturns, when) = match lag {
            Lag::Removed => (otherwise.verdict < Verdict::Error, "without its lag and its own errors"),
            _ => (otherwise.verdict != Verdict::Pass, "at worst, had it read each event on time"),
        };
        if !overturns {
            return;
        }
        (self.client_to_blame, self.finding.verdict) = (true, Verdict::Inconclusive);
        self.finding.detail += "; the client (benchrun itself) may be the cause";
        if let Some(measured) = otherwise.measured {
            self.finding.detail += &format!(": {} {when}", figure::in_unit(measured, otherwise.unit));
        }
    }
}
