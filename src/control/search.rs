//! A search for capacity: which load to try next, and what its probes show together.

use crate::measure::figure::{number, seconds};
use crate::measure::{Metrics, Probe, ProbeOutcome, Recording, Span};
use crate::plan::{Load, Search, SearchVariable, Stage};
use crate::query::Case;
use crate::query::scope::{Estimate, Gap, Reading, Scope};
use crate::summary::{ProbeResult, SearchResult, StageResult};
use crate::verdict::checks::CLIENT_HELP;
use crate::verdict::{Problem, Verdict};

const MOST_PROBES: usize = 40;

/// Until a probe is bad, each is this many times the last, which bounds the overload that a server gets.
const STEP: f64 = 3.0;

/// The load to try after these probes of one search on one target, or `None` when the search is over.
pub fn next_probe(search: &Search, probes: &[Probe]) -> Option<f64> {
    let is_whole = search.knob == SearchVariable::Concurrency;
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

/// What the probes of one search on one target show.
struct Bracket<'a> {
    probes: Vec<&'a Probe>,
    good: Option<f64>,
    bad: Option<f64>,
}

impl<'a> Bracket<'a> {
    fn new(recording: &'a Recording, target: &str, stage: &str) -> Self {
        let probes: Vec<_> = recording.probes.iter().filter(|it| it.target == target && it.stage == stage).collect();
        let loads = |outcome| probes.iter().filter(move |probe| probe.outcome == outcome).map(|probe| probe.load);
        let bad = loads(ProbeOutcome::Bad).reduce(f64::min);
        let good = loads(ProbeOutcome::Good).filter(|&load| bad.is_none_or(|bad| load < bad)).reduce(f64::max);
        Self { probes, good, bad }
    }

    /// The inconclusive probes that keep the bracket from being narrower.
    fn undecided(&self) -> impl Iterator<Item = &'a Probe> {
        let is_inside = |load: f64| self.good.is_none_or(|good| load > good) && self.bad.is_none_or(|bad| load < bad);
        self.probes.iter().copied().filter(move |it| it.outcome == ProbeOutcome::Inconclusive && is_inside(it.load))
    }
}

fn searches<'a>(case: Case<'a>) -> impl Iterator<Item = &'a Stage> {
    case.plan.stages.iter().filter(|stage| matches!(stage.load, Load::Search(_)))
}

pub fn capacity(case: Case, scope: &Scope) -> Reading {
    let chosen: Vec<_> = searches(case).filter(|it| scope.stage.as_ref().is_none_or(|name| *name == it.name)).collect();
    let [stage] = chosen[..] else {
        return Err(Gap::Absent("it needs one search; name it, as in `stage(\"limit\").capacity`".into()));
    };
    let target = if let [only] = &case.plan.targets[..] { &only.name } else { &scope.target };
    let bracket = Bracket::new(case.recording, target, &stage.name);
    let is_open = bracket.bad.is_none() || bracket.undecided().next().is_some();
    let open_to = is_open.then(|| bracket.bad.map_or(f64::INFINITY, |bad| bad * (1.0 - 1e-9)));
    match bracket.good {
        Some(good) => Ok(Estimate { open_to, ..Estimate::exact(good, None) }),
        None if bracket.undecided().next().is_some() => Ok(Estimate { open_to, ..Estimate::exact(0.0, None) }),
        None => Err(Gap::Absent("no probe was good".into())),
    }
}

/// Adds the bracket and the probes to a search's result. `spans` are those of its probes, in order.
pub fn describe<'a>(
    result: &mut StageResult,
    search: &Search,
    recording: &Recording,
    spans: impl Iterator<Item = (&'a Span, Metrics)>,
) {
    let bracket = Bracket::new(recording, &result.target, &result.name);
    result.capacity = bracket.good;
    result.search = Some(SearchResult {
        knob: if search.knob == SearchVariable::Concurrency { "concurrency" } else { "rate" }.to_owned(),
        lowest_bad: bracket.bad,
        lower_bound: bracket.good.is_some() && bracket.bad.is_none() && bracket.undecided().next().is_none(),
        probes: bracket
            .probes
            .iter()
            .zip(spans)
            .map(|(&probe, (span, metrics))| ProbeResult {
                probe: probe.clone(),
                start_s: span.start.ms() / 1e3,
                end_s: span.end.ms() / 1e3,
                metrics,
            })
            .collect(),
    });
}

/// Searches that found no good load, or that the client kept from finding the highest.
pub fn problems(case: Case) -> Vec<Problem> {
    let problem = |stage: &Stage, target: &str| {
        let bracket = Bracket::new(case.recording, target, &stage.name);
        let limited = bracket.undecided().filter(|probe| probe.client_limited).min_by(|a, b| a.load.total_cmp(&b.load));
        let lowest = bracket.probes.iter().copied().min_by(|a, b| a.load.total_cmp(&b.load));
        let (verdict, finding, probe) = match (limited, bracket.good, bracket.undecided().last()) {
            (Some(probe), ..) => (Verdict::Inconclusive, "was limited by the client", Some(probe)),
            (_, Some(_), _) => return None,
            (_, None, Some(probe)) => (Verdict::Inconclusive, "could not show any load to be good", Some(probe)),
            (_, None, None) => (Verdict::Fail, "found no good load", lowest),
        };
        let on = if case.plan.targets.len() > 1 { format!(" on `{target}`") } else { String::new() };
        let why = probe.map(|probe| format!("; at {}, {}", number(probe.load), probe.reasons.join("; ")));
        Some(Problem {
            verdict,
            message: format!("search `{}`{on} {finding}{}", stage.name, why.unwrap_or_default()),
            help: limited.map(|_| CLIENT_HELP.to_owned()),
            source: Some(stage.quote.clone()),
        })
    };
    searches(case).flat_map(|stage| case.plan.targets.iter().filter_map(move |it| problem(stage, &it.name))).collect()
}

/// A server's slots take a reply's time to fill, and only then can a backlog begin.
pub fn warning(stage: &StageResult, plan: Option<&Stage>) -> Option<String> {
    let search = stage.search.as_ref().filter(|search| search.knob == "rate")?;
    let best = search.probes.iter().find(|probe| Some(probe.probe.load) == stage.capacity)?;
    let queued_ms = best.metrics.ttft_ms.map_or(0.0, |ttft| ttft.median - ttft.min);
    let (reply_s, probe_s) = ((best.metrics.latency_ms?.median - queued_ms) / 1e3, plan?.duration?.as_secs_f64());
    (probe_s < 4.0 * reply_s).then(|| {
        let (name, reply, enough) = (&stage.name, seconds(reply_s), seconds((10.0 * reply_s).ceil()));
        format!("search `{name}` may overstate the capacity: replies take {reply}, so give each probe {enough} or more")
    })
}
