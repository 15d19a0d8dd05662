//! Which load a search for capacity tries next.

use crate::measure::{Probe, ProbeOutcome};
use crate::plan::{Search, SearchVariable};

const MOST_PROBES: usize = 40;

/// Until a probe is bad, each is this many times the last, which bounds the overload that a server gets.
const STEP: f64 = 3.0;

/// The load to try after these probes of one search on one target, or `None` when the search is over.
pub fn next_probe(search: &Search, probes: &[Probe]) -> Option<f64> {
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
    let good = highest(&|probe| probe.outcome == ProbeOutcome::Good);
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
