//! Judges one probe of a search: by its `require` lines, its errors, its backlog, and whether it offered its load.

use std::io;

use itertools::Itertools;

use super::backlog::Backlog;
use super::search::NextProbe;
use crate::measure::figure::{count, millis};
use crate::measure::{
    ErrorKind, Evidence, Moment, Probe, ProbeOutcome, Record, Recording, RequiredFigure, Scrape, Span, Stall, Waiting,
};
use crate::plan::{Operand, RequestMetric, Scenario, Search, SearchVariable};
use crate::query::{Answer, Case, Delivery, Query, Reason, Scope, SpanDelivery, read_run};
use crate::verdict::{Placed, Queries, Verdict, checks, message};

/// A backlog begins only once the server is full, and must then be seen to grow over three quarters of the probe.
const FEWEST_REPLY_TIMES: u32 = 4;
/// Random arrivals that came to less than this share of the probe's rate did not test that rate.
const LEAST_OFFERED: f64 = 0.9;

pub struct ProbeJudge {
    plan: Scenario,
    search: Search,
    load: f64,
    is_long: bool,
    start: Moment,
    /// The kinds of error that the requirements bound.
    allowed_errors: Vec<ErrorKind>,
    ended: u64,
    server_failed: bool,
    quickest_ttft_ms: Option<f64>,
    /// Why it was stopped early, unless its errors will tell.
    overload: Option<String>,
}

impl ProbeJudge {
    pub fn new(plan: &Scenario, search: &Search, NextProbe { load, is_long }: NextProbe, start: Moment) -> Self {
        let is_allowed = |kind: &ErrorKind| {
            let mut rules = search.requirements.iter().map(|rule| Placed { rule, scope: Scope::default() });
            rules.any(|rule| checks::bounds_errors(&rule, |_, measure| measure.counts_error(*kind)))
        };
        Self {
            plan: plan.clone(),
            allowed_errors: ErrorKind::ALL.iter().copied().filter(is_allowed).collect(),
            search: search.clone(),
            load,
            is_long,
            start,
            ended: 0,
            server_failed: false,
            quickest_ttft_ms: None,
            overload: None,
        }
    }

    pub fn observe(&mut self, record: &Record) {
        self.ended += 1;
        let kind = record.error.as_ref().map(|error| error.kind).filter(|kind| !self.allowed_errors.contains(kind));
        self.server_failed |= kind.is_some_and(|kind| !matches!(kind, ErrorKind::Client | ErrorKind::Cancelled));
        self.quickest_ttft_ms =
            self.quickest_ttft_ms.into_iter().chain(record.value(RequestMetric::Ttft)).reduce(f64::min);
    }

    /// Called each second. When true, the engine stops sending and lets the probe drain.
    pub fn is_hopeless(&mut self, now: Moment, waiting: &[Waiting]) -> bool {
        if let (SearchVariable::Rate(_), Some(quickest)) = (self.search.variable, self.quickest_ttft_ms) {
            let is_stuck =
                |it: &&Waiting| it.first_token.is_none() && now.ms() - it.due.ms() > (10.0 * quickest).max(2e3);
            let (stuck, all) = (waiting.iter().filter(is_stuck).count() as u64, self.ended + waiting.len() as u64);
            if stuck >= 20 && stuck * 4 > all {
                let (stuck, all, after) = (count(stuck), count(all), millis(now.ms() - self.start.ms()));
                self.overload = Some(format!(
                    "the backlog kept growing: after {after}, {stuck} of {all} requests were stuck in it"
                ));
            }
        }
        self.overload.is_some() || self.server_failed
    }

    /// Called once the probe has drained and its records are in `evidence`.
    pub fn finish(self, span: &Span, stalls: Vec<Stall>, evidence: &dyn Evidence) -> io::Result<Probe> {
        let recording = Recording { spans: vec![span.clone()], stalls, ..Recording::default() };
        let evidence = &OneProbe { span, evidence };
        let scope = Scope { probe: span.probe, ..Scope::new(&span.target, Some(&span.stage)) };
        let rules: Vec<_> = self.search.requirements.iter().map(|rule| Placed { rule, scope: scope.clone() }).collect();
        let (queries, mut backlog) = (Queries::of(&rules), Backlog::new());
        let case = Case { plan: &self.plan, recording: &recording, evidence };
        let operands = self.search.requirements.iter().flat_map(|rule| rule.condition.outer_operands());
        let operands = operands.unique_by(|operand| &operand.text).collect_vec();
        let shown =
            operands.iter().map(|it| Query { scope: scope.narrowed(&it.selector), measure: &it.measure, window: None });
        let all_queries = queries.of_run.iter().cloned().chain(shown).collect_vec();
        let (delivery, mut answers) = read_run(case, &all_queries, vec![&mut backlog])?;
        let required = operands.into_iter().zip(answers.split_off(queries.of_run.len())).map(required_figure).collect();

        let mut doubts = self.doubts(&delivery);
        let is_client_limited = doubts.iter().any(Reason::is_the_clients);
        let mut bad = Vec::from_iter(checks::failed_requests(&delivery, 0, &rules));
        let growth = backlog.growth(span).filter(|_| self.search.variable != SearchVariable::Concurrency);
        // A client that is behind sends in bursts, which is no fair test of the server's queue.
        let has_stalled = delivery.stalls.stalled_between(span.start, span.end) > delivery.spans[0].length() / 50;
        match growth.or(self.overload) {
            Some(_) if is_client_limited => {}
            Some(_) if has_stalled => doubts.push(Reason::ClientDelay),
            growth => bad.extend(growth),
        }
        let mut undecided: Vec<_> = doubts.iter().map(message::describe).collect();
        for (placed, finding) in rules.iter().zip(queries.findings(&self.plan, &rules, [answers, Vec::new()])) {
            let words = format!("`{}`: {}", placed.rule.text, finding.detail());
            match (finding.verdict, finding.reason) {
                (Verdict::Error | Verdict::Fail, _) => bad.push(words),
                (_, Some(reason)) if !doubts.contains(&reason) => {
                    undecided.push(words);
                    doubts.push(reason);
                }
                _ => {}
            }
        }
        let (outcome, reasons) = match (bad.is_empty(), undecided.is_empty()) {
            (false, _) => (ProbeOutcome::Bad, bad),
            (true, false) => (ProbeOutcome::Inconclusive, undecided),
            (true, true) => (ProbeOutcome::Good, Vec::new()),
        };
        let doubt = doubts.first().filter(|_| outcome == ProbeOutcome::Inconclusive);
        Ok(Probe {
            target: span.target.clone(),
            stage: span.stage.clone(),
            load: self.load,
            offered: offered_rate(&self.search, span),
            provisional: !self.is_long,
            outcome,
            required,
            reasons,
            client_limited: is_client_limited && doubt.is_some(),
            help: doubt.map(|reason| message::remedy(message::code(reason)).to_owned()),
        })
    }

    /// Why the probe could not show its load to be good, whatever the server did.
    fn doubts(&self, delivery: &Delivery) -> Vec<Reason> {
        let mut doubts = delivery.span_shortfalls(0);
        doubts.extend(delivery.cut_by_cap(0));
        if doubts.is_empty() {
            doubts.extend(self.too_weak(&delivery.spans[0]));
        }
        doubts
    }

    fn too_weak(&self, delivered: &SpanDelivery) -> Option<Reason> {
        let started = delivered.span.started as f64;
        if self.search.variable == SearchVariable::Concurrency {
            return (started < self.load).then_some(Reason::ProbeTooLight { offered: started / self.load });
        }
        let (probe, reply) = (delivered.length(), delivered.reply_time());
        if probe < reply * FEWEST_REPLY_TIMES {
            return Some(Reason::ProbeTooShort { probe, reply });
        }
        let offered = started / (self.load * probe.as_secs_f64());
        (offered < LEAST_OFFERED).then_some(Reason::ProbeTooLight { offered })
    }
}

fn required_figure((operand, answer): (&Operand, Answer)) -> RequiredFigure {
    let value = if let Answer::Whole(Ok(estimate)) = answer { estimate.value } else { None };
    RequiredFigure {
        name: operand.text.clone(),
        value: value.filter(|it| it.is_finite()),
        unit: operand.measure.unit(),
    }
}

fn offered_rate(search: &Search, span: &Span) -> Option<f64> {
    let rate = span.started as f64 / span.length().as_secs_f64();
    // To four digits, so that a span's rounding to microseconds takes nothing from an even load.
    let rounded = format!("{rate:.3e}").parse().unwrap_or(rate);
    (search.variable != SearchVariable::Concurrency && rate.is_finite()).then_some(rounded)
}

/// The records of one probe, out of all that the scenario has saved.
struct OneProbe<'a> {
    span: &'a Span,
    evidence: &'a dyn Evidence,
}

impl Evidence for OneProbe<'_> {
    fn records(&self, visit: &mut dyn FnMut(&Record)) -> io::Result<()> {
        let Span { target, stage, probe, .. } = self.span;
        self.evidence.records(&mut |record| {
            if record.probe == *probe && *record.stage == **stage && *record.target == **target {
                visit(record);
            }
        })
    }

    fn scrapes(&self, visit: &mut dyn FnMut(&Scrape)) -> io::Result<()> {
        self.evidence.scrapes(visit)
    }
}
