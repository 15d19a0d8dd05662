//! Which load a search for capacity tries next.

use crate::measure::{Probe, ProbeOutcome};
use crate::plan::{Search, SearchVariable, Stage};

const MOST_PROBES: usize = 40;

/// Until a probe is bad, each is this many times the last, which bounds the overload that a server gets.
const STEP: f64 = 3.0;

/// A server that is just over its capacity fills slowly, so a probe this many times as long must confirm a good load.
const LONGER: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NextProbe {
    pub load: f64,
    pub is_long: bool,
}

impl NextProbe {
    pub fn stage(self, search: &Search, stage: &Stage) -> Stage {
        let times = if self.is_long { LONGER } else { 1 };
        Stage {
            load: search.probe_load(self.load),
            duration: stage.duration.map(|duration| duration.saturating_mul(times)),
            requests: stage.requests.map(|requests| requests.saturating_mul(times.into())),
            ..stage.clone()
        }
    }
}

/// What to try after these probes of one search on one target, or `None` when the search is over.
pub fn next_probe(search: &Search, probes: &[Probe]) -> Option<NextProbe> {
    // Once a long probe has overruled a short one, short ones say little in what is left of the bracket.
    let is_long = probes.iter().any(|probe| !probe.provisional);
    next_load(search, probes).map(|load| NextProbe { load, is_long }).or_else(|| confirmation(probes))
}

/// The long probe of the highest good load, unless that has had one.
pub fn confirmation(probes: &[Probe]) -> Option<NextProbe> {
    let load = highest_good(probes)?;
    probes.iter().all(|probe| probe.provisional || probe.load != load).then_some(NextProbe { load, is_long: true })
}

fn highest_good(probes: &[Probe]) -> Option<f64> {
    let overrules = |other: &Probe, good: &Probe| match other.outcome {
        ProbeOutcome::Good => false,
        ProbeOutcome::Bad => other.load <= good.load,
        ProbeOutcome::Inconclusive => other.load == good.load,
    };
    let good = probes.iter().filter(|probe| probe.outcome == ProbeOutcome::Good);
    let standing = good.filter(|good| !probes.iter().any(|other| overrules(other, good)));
    standing.map(|probe| probe.load).reduce(f64::max)
}

fn next_load(search: &Search, probes: &[Probe]) -> Option<f64> {
    let is_whole = search.variable == SearchVariable::Concurrency;
    let low = if is_whole {
        search.low.ceil().max(1.0)
    } else {
        search.low.max(search.high * 1e-6).min(search.low.max(1e-3))
    };
    let high = if is_whole { search.high.floor().max(low) } else { search.high };
    let tidy = |load: f64| if is_whole { load.round() } else { three_digits(load) }.max(low).min(high);
    let loads = |wanted: &dyn Fn(&Probe) -> bool| -> Vec<f64> {
        probes.iter().filter(|it| wanted(it)).map(|it| it.load).collect()
    };
    let highest = |wanted: &dyn Fn(&Probe) -> bool| loads(wanted).into_iter().reduce(f64::max);
    let lowest = |wanted: &dyn Fn(&Probe) -> bool| loads(wanted).into_iter().reduce(f64::min);
    let between = |floor: f64, ceiling: f64| {
        let middle = (floor * ceiling).sqrt();
        let is_inside = |load: &f64| floor < *load && *load < ceiling;
        let load = [tidy(middle)].into_iter().chain((!is_whole).then_some(middle)).find(is_inside);
        load.filter(|_| ceiling - floor > search.precision * floor)
    };
    let good = highest_good(probes);
    let too_much = lowest(&|probe| probe.outcome == ProbeOutcome::Bad || probe.client_limited);
    let next = match (highest(&|_| true), good, too_much) {
        (None, ..) => Some(tidy(low * (high / low).powf(0.25))),
        // A probe that is undecided may only have had too few requests, so the climb goes on past it.
        (Some(top), _, None) if top < high => Some(tidy(top * STEP)),
        (_, Some(good), _) => between(good, lowest(&|probe| probe.load > good)?),
        (_, None, Some(too_much)) => match highest(&|probe| probe.load < too_much) {
            Some(undecided) => between(undecided, too_much),
            None => Some(tidy(too_much / STEP)),
        },
        _ => None,
    };
    next.filter(|&load| load > 0.0 && probes.len() < MOST_PROBES && probes.iter().all(|probe| probe.load != load))
}

fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
