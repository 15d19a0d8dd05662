//! The delivery of all of a run's spans, and the reasons why some of its load is missing.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;

use super::span::{Period, SpanDelivery};
use crate::measure::{Elapsed, Ending, Moment, Record, Span, Stalls};
use crate::plan::{Load, SearchVariable, Stage};
use crate::query::case::Case;
use crate::query::reason::Reason;
use crate::query::request::Request;
use crate::query::scope::Scope;

/// Of the whole run, or of one tenant's part of it.
pub struct Delivery<'a> {
    pub case: Case<'a>,
    pub tenant: Option<&'a str>,
    /// The whole run has one for each tenant.
    tenants: Vec<Delivery<'a>>,
    /// In the order of the recording's.
    pub spans: Vec<SpanDelivery<'a>>,
    stages: Vec<Option<&'a Stage>>,
    /// By target, stage and probe.
    places: HashMap<(&'a str, &'a str, Option<u32>), usize>,
    /// Records of a stage that the recording does not know.
    strays: u64,
    pub stalls: Stalls,
}

impl<'a> Delivery<'a> {
    pub(in crate::query) fn new(case: Case<'a>) -> Self {
        let tenants = case.plan.tenants().map(|tenant| Self::of(case, Some(tenant), Vec::new())).collect();
        Self::of(case, None, tenants)
    }

    fn of(case: Case<'a>, tenant: Option<&'a str>, tenants: Vec<Self>) -> Self {
        let spans = case.recording.spans_of(tenant);
        let planned: HashMap<_, _> = case.plan.stages.iter().map(|stage| (stage.name.as_str(), stage)).collect();
        Self {
            case,
            tenant,
            tenants,
            spans: spans.iter().copied().map(SpanDelivery::new).collect(),
            stages: spans.iter().map(|span| planned.get(span.stage.as_str())?.load_of(tenant)).collect(),
            places: spans
                .iter()
                .copied()
                .zip(0..)
                .map(|(it, index)| ((&*it.target, &*it.stage, it.probe), index))
                .collect(),
            strays: 0,
            stalls: Stalls::new(&case.recording.stalls),
        }
    }

    /// A tenant's part. With no tenant, or one that the run lacks, it is the whole.
    pub fn of_tenant(&self, tenant: Option<&str>) -> &Self {
        self.tenants.iter().find(|own| tenant.is_some() && own.tenant == tenant).unwrap_or(self)
    }

    /// Each tenant's part of a span, or else the span itself, as a delivery and an index into its spans.
    pub fn loads(&self, span: usize) -> impl Iterator<Item = (&Self, usize)> {
        self.span(span).loads().iter().filter_map(|load| {
            let own = self.of_tenant(load.tenant.as_deref());
            Some((own, *own.places.get(&(&*load.target, &*load.stage, load.probe))?))
        })
    }

    /// The same for all its spans.
    pub fn all_loads(&self) -> impl Iterator<Item = (&Self, usize)> {
        (0..self.spans.len()).flat_map(|span| self.loads(span))
    }

    /// The one span of a scope that names its stage.
    pub(in crate::query) fn span_named(&self, scope: &Scope) -> Option<usize> {
        self.places.get(&(self.case.target_name(&scope.target), scope.stage.as_deref()?, scope.probe)).copied()
    }

    pub(in crate::query) fn span_of(&self, record: &Record) -> Option<usize> {
        self.places.get(&(&*record.target, &*record.stage, record.probe)).copied()
    }

    pub(in crate::query) fn observe(&mut self, request: &Request) -> Option<usize> {
        let tenant = request.record.tenant.as_deref();
        if let Some(own) = self.tenants.iter_mut().find(|own| own.tenant == tenant) {
            self.strays += u64::from(own.observe(request).is_none());
        }
        let found = self.span_of(request.record);
        match found {
            Some(span) => self.spans[span].observe(request),
            None => self.strays += 1,
        }
        found
    }

    pub(in crate::query) fn finish(&mut self) {
        self.spans.iter_mut().for_each(SpanDelivery::finish);
        self.tenants.iter_mut().for_each(Self::finish);
    }

    pub fn span(&self, span: usize) -> &'a Span {
        self.spans[span].span
    }

    pub fn stage(&self, span: usize) -> Option<&'a Stage> {
        self.stages[span]
    }

    /// In a stage with tenants, whether any of them is one.
    pub fn is_closed_loop(&self, span: usize) -> bool {
        self.stage(span).into_iter().flat_map(Stage::loads).any(|stage| match &stage.load {
            Load::Search(search) => search.variable == SearchVariable::Concurrency,
            load => matches!(load, Load::Concurrency { .. }),
        })
    }

    /// The times in which the server's metrics are a span's: to each block's last reply, or until the next span starts.
    pub fn scrape_ranges(&self, span: usize) -> impl Iterator<Item = (Moment, Moment)> {
        let own = &self.spans[span];
        let next = self.spans.get(span + 1).map(|next| next.span).filter(|next| next.target == own.span.target);
        let range =
            move |it: &Period| (it.start, next.map_or(it.busy_until, |next| next.start.clamp(it.end, it.busy_until)));
        own.periods.iter().map(range)
    }

    /// The length of the union of these spans.
    pub fn elapsed(&self, chosen: impl IntoIterator<Item = usize>) -> Elapsed {
        self.elapsed_until(chosen, |period| period.busy_until)
    }

    pub(super) fn elapsed_until(&self, chosen: impl IntoIterator<Item = usize>, end: fn(&Period) -> Moment) -> Elapsed {
        let (mut elapsed, mut reached) = (Elapsed::default(), Moment::default());
        let periods = chosen.into_iter().flat_map(|span| self.spans[span].periods.iter().map(move |it| (span, it)));
        for (span, period) in periods.sorted_by_key(|(_, period)| period.start) {
            // An open loop's later turns wait for a slow server, which must not make the offered rate look lower.
            let due_until = if self.is_closed_loop(span) { period.due_until } else { period.end };
            elapsed.due_s += (due_until - period.start).as_secs_f64();
            elapsed.busy_s += (end(period) - period.start.max(reached)).as_secs_f64();
            reached = reached.max(end(period));
        }
        elapsed
    }

    /// What is missing from the run as a whole.
    pub fn run_shortfalls(&self) -> Vec<Reason> {
        let ending = match self.case.recording.ending {
            Ending::Complete => (self.strays > 0).then_some(Reason::StrayRecords(self.strays)),
            Ending::Interrupted => Some(Reason::Interrupted),
            Ending::Aborted(_) => Some(Reason::Aborted),
            Ending::Broken(_) => Some(Reason::Broken),
        };
        ending.into_iter().chain(self.case.recording.doubts.iter().cloned().map(Reason::Recorded)).collect()
    }

    /// What is missing from one span's load. Each tenant is checked alone, so that a large one cannot hide a small one.
    pub fn span_shortfalls(&self, index: usize) -> Vec<Reason> {
        self.loads(index).flat_map(|(own, span)| own.load_shortfalls(span)).collect()
    }

    fn load_shortfalls(&self, index: usize) -> Vec<Reason> {
        let (span, stage) = (&self.spans[index], self.stage(index));
        // All of a burst's requests are due at once, so most of them have to be late.
        let is_burst = stage.is_some_and(|stage| stage.load == Load::Burst);
        let sent_none = span.span.started == 0 && (span.span.probe.is_some() || stage.is_some_and(Stage::plans_load));
        let reasons = [
            span.lost_records(),
            (sent_none && self.case.recording.ending == Ending::Complete).then_some(Reason::NothingSent),
            span.late_sends().filter(|_| !is_burst),
            self.long_stall(span.span).filter(|_| self.is_closed_loop(index)),
            span.short_replies(),
            // The simulator counts words, which are fewer than tokens.
            span.cut_prompts().filter(|_| !self.case.plan.is_simulated()),
        ];
        reasons.into_iter().flatten().chain(span.client_errors()).collect()
    }

    /// Set if the scenario's `requests` left a span too little of its load to speak for it.
    pub fn cut_by_cap(&self, span: usize) -> Option<Reason> {
        let Span { stage, cut_to, .. } = self.span(span);
        cut_to
            .filter(|share| *share < Stage::LEAST_SHARE_SENT)
            .map(|share| Reason::StageCut { stage: stage.clone(), share })
    }

    /// The stages that planned load for a target and never began.
    pub fn skipped_stages(&self, target: &'a str) -> impl Iterator<Item = &'a Stage> {
        let never_began = move |stage: &&Stage| !self.places.contains_key(&(target, &*stage.name, None));
        self.case
            .plan
            .stages
            .iter()
            .filter_map(|stage| stage.load_of(self.tenant))
            .filter(never_began)
            .filter(|stage| stage.plans_load())
    }

    /// A closed loop sends only when it has read a reply, so its lag cannot show a client that reads late.
    fn long_stall(&self, span: &Span) -> Option<Reason> {
        let stalls = span.unbroken_parts().map(|block| self.stalls.stalled_between(block.start, block.end));
        let (stalled, of) = (stalls.fold(Duration::ZERO, Duration::saturating_add), span.length());
        (stalled > (of / 4).max(Duration::from_secs(1))).then_some(Reason::LongStall { stalled, of })
    }
}
