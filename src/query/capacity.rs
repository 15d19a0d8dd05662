//! What the probes of one search show of a server's capacity.

use super::case::Case;
use super::estimate::{Estimate, Missing, Reading};
use super::noise::FigureNoise;
use super::reason::Reason;
use super::scope::Scope;
use crate::measure::{Probe, ProbeOutcome, Recording};
use crate::plan::{Load, Range, SearchVariable};
use crate::stats::Blocks;

/// The probes of one search on one target.
pub struct Bracket<'a> {
    pub probes: Vec<&'a Probe>,
    /// The highest good probe below every bad one, of those that need no confirmation.
    pub good: Option<&'a Probe>,
    /// The bad probe with the lowest load.
    pub bad: Option<&'a Probe>,
}

impl<'a> Bracket<'a> {
    pub fn new(recording: &'a Recording, target: &str, stage: &str) -> Self {
        let probes: Vec<_> = recording.probes.iter().filter(|it| it.target == target && it.stage == stage).collect();
        let by_load = |a: &&Probe, b: &&Probe| a.load.total_cmp(&b.load);
        let bad = probes.iter().copied().filter(|it| it.outcome == ProbeOutcome::Bad).min_by(by_load);
        let good =
            probes.iter().copied().filter(|it| it.is_confirmed_good() && bad.is_none_or(|bad| it.load < bad.load));
        Self { good: good.max_by(by_load), bad, probes }
    }

    /// The probes that keep the bracket from being narrower: the inconclusive, and the good that were not confirmed.
    pub fn undecided(&self) -> impl Iterator<Item = &'a Probe> {
        let is_inside =
            |load: f64| self.good.is_none_or(|good| load > good.load) && self.bad.is_none_or(|bad| load < bad.load);
        self.probes.iter().copied().filter(move |it| is_inside(it.load))
    }
}

/// The capacity lies anywhere from what the highest good probe offered to just under what the lowest bad one did.
pub fn capacity(case: Case, scope: &Scope) -> Reading {
    let is_chosen = |name: &String| scope.stage.as_ref().is_none_or(|chosen| chosen == name);
    let searches =
        case.plan.stages.iter().filter(|stage| is_chosen(&stage.name)).filter_map(|stage| match &stage.load {
            Load::Search(search) => Some((&stage.name, search)),
            _ => None,
        });
    let [(name, search)] = searches.collect::<Vec<_>>()[..] else {
        return Err(Missing::Absent("it needs one search; name it, as in `stage(\"limit\").capacity`".into()));
    };
    let bracket = Bracket::new(case.recording, case.target_name(&scope.target), name);
    let high = match (bracket.bad.map(Probe::most_load), search.variable) {
        (None, _) => f64::INFINITY,
        (Some(bad), SearchVariable::Concurrency) => bad - 1.0,
        (Some(bad), SearchVariable::Rate(_)) => bad * (1.0 - 1e-9),
    };
    let good = bracket.good.map(Probe::least_load);
    let mut estimate = match good {
        Some(good) => Estimate::exact(good, None),
        None if bracket.bad.is_some() && bracket.undecided().next().is_none() => {
            return Err(Missing::Absent("no probe was good".into()));
        }
        None => Estimate::unknown(Range::new(0.0, high), Reason::OpenSearch),
    };
    estimate.allow(high, Reason::OpenSearch);
    // Its bracket stands for its noise within the run, but it drifts between runs as any figure does.
    let noise = good.map(|good| FigureNoise::new(Blocks::Exact(good), good));
    Ok(estimate.with_noise(noise))
}
