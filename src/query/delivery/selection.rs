//! The spans and requests that a scope selects, with their coverage.

use std::time::Duration;

use super::run::Delivery;
use super::span::Period;
use crate::measure::{Elapsed, Record};
use crate::query::estimate::{Coverage, Missing};
use crate::query::noise::Draws;
use crate::query::reason::Reason;
use crate::query::scope::Scope;
use crate::stats::BATCHES;

#[derive(Clone)]
pub struct Selection {
    scope: Scope,
    /// The spans that it takes, in order, each with how much of the selection comes before.
    chosen: Vec<(usize, Offset)>,
    total: Offset,
    is_interleaved: bool,
}

#[derive(Clone, Copy, Default)]
struct Offset {
    requests: u64,
    micros: u64,
    blocks: u64,
}

impl Selection {
    pub fn new(scope: &Scope, delivery: &Delivery) -> Self {
        let scope = Scope { target: delivery.case.target_name(&scope.target).to_owned(), ..scope.clone() };
        let (mut chosen, mut total) = (Vec::new(), Offset::default());
        let candidates = match &scope.stage {
            Some(_) => delivery.span_named(&scope).map_or(0..0, |span| span..span + 1),
            None => 0..delivery.spans.len(),
        };
        for (index, span) in candidates.map(|index| (index, delivery.span(index))) {
            let is_its_stage = scope.stage.is_some() || delivery.stage(index).is_some_and(|stage| stage.is_measured());
            if is_its_stage && span.target == scope.target && span.probe == scope.probe {
                chosen.push((index, total));
                total.requests = total.requests.saturating_add(span.started);
                total.micros = total.micros.saturating_add(span.length().as_micros() as u64);
                total.blocks += span.blocks.len() as u64;
            }
        }
        Self { scope, chosen, total, is_interleaved: delivery.case.plan.interleave.is_some() }
    }

    /// Says why if it has no span.
    pub fn check(&self, delivery: &Delivery) -> Result<(), Missing> {
        let is_search = |name: &str| delivery.spans.iter().any(|it| it.span.stage == name && it.span.probe.is_some());
        Err(Missing::Absent(match &self.scope.stage {
            _ if !self.chosen.is_empty() => return Ok(()),
            Some(name) if is_search(name) => format!("`{name}` is a search, which has only a `capacity`"),
            Some(name) => format!("stage `{name}` never began"),
            None => "no stage ran that is neither a warm-up nor a search".into(),
        }))
    }

    pub fn target(&self) -> &str {
        &self.scope.target
    }

    pub fn requests(&self) -> u64 {
        self.total.requests
    }

    pub fn spans(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.chosen.iter().map(|(span, _)| *span)
    }

    /// The place of a span among its own.
    pub fn position(&self, span: usize) -> Option<usize> {
        self.chosen.binary_search_by_key(&span, |(chosen, _)| *chosen).ok()
    }

    pub fn takes(&self, record: &Record, span: usize, delivery: &Delivery) -> bool {
        self.position(span).is_some() && self.scope.takes(delivery.case.plan, record)
    }

    /// Whether a record of a span that it does not take was still being served in one that it does.
    pub fn inherits(&self, record: &Record, span: usize, delivery: &Delivery) -> bool {
        let next = self.chosen.get(self.chosen.partition_point(|(chosen, _)| *chosen <= span));
        next.is_some_and(|(next, _)| record.done > delivery.span(*next).start)
            && *record.target == self.scope.target
            && self.scope.takes(delivery.case.plan, record)
    }

    pub fn coverage(&self, delivery: &Delivery) -> Coverage {
        let (plan, scope) = (delivery.case.plan, &self.scope);
        let concerns_it = |reason: &Reason| match reason {
            Reason::Recorded(doubt) => doubt.stage().is_none_or(|stage| scope.has_stage(plan, stage)),
            _ => true,
        };
        let mut shortfalls: Vec<_> = delivery.run_shortfalls().into_iter().filter(concerns_it).collect();
        shortfalls.extend(self.spans().flat_map(|span| delivery.span_shortfalls(span)));
        if scope.stage.is_some() {
            shortfalls.extend(self.spans().filter_map(|span| delivery.cut_by_cap(span)));
        }
        let is_its_own = |name: &String| scope.probe.is_none() && scope.has_stage(plan, name);
        let may_lack_a_stage = scope.stage.is_none() || self.chosen.is_empty();
        if may_lack_a_stage && delivery.skipped_stages(&scope.target).any(|stage| is_its_own(&stage.name)) {
            shortfalls.push(Reason::NothingSent);
        }
        let mut coverage = Coverage { shortfalls, ..Coverage::FULL };
        if !coverage.shortfalls.is_empty() {
            coverage.share = coverage.unrecorded().is_finite().then(|| self.share_delivered(&coverage, delivery));
        }
        coverage
    }

    fn share_delivered(&self, coverage: &Coverage, delivery: &Delivery) -> f64 {
        let requests = self.total.requests.max(1) as f64;
        let recorded = |span: usize| delivery.spans[span].recorded_share() * delivery.span(span).started as f64;
        let share_left = |reason: &Reason| match reason {
            Reason::StageCut { share, .. } => *share,
            Reason::ShortReplies(lengths) | Reason::CutPrompts(lengths) => 1.0 - lengths.short as f64 / requests,
            Reason::LateSends { late: lost, .. }
            | Reason::ClientErrors { failed: lost, .. }
            | Reason::BurstErrors(lost) => 1.0 - *lost as f64 / requests,
            Reason::LongStall { stalled, of } => 1.0 - stalled.div_duration_f64(*of),
            _ => 1.0,
        };
        let recorded_share = self.spans().map(recorded).sum::<f64>() / requests;
        coverage.shortfalls.iter().map(share_left).fold(recorded_share, f64::min).max(0.0)
    }

    pub fn elapsed(&self, delivery: &Delivery) -> Elapsed {
        delivery.elapsed(self.spans())
    }

    /// The share of its closed loops' time in which users waited for benchrun, and so sent less than they would have.
    pub fn client_share(&self, delivery: &Delivery) -> f64 {
        let closed = self.spans().flat_map(|span| delivery.loads(span)).filter(|(own, span)| own.is_closed_loop(*span));
        closed.map(|(own, span)| own.spans[span].client_share()).fold(0.0, f64::max)
    }

    /// The fewest seconds that its requests would have taken, had benchrun been on time.
    pub fn shortest_busy_s(&self, delivery: &Delivery) -> f64 {
        let on_time = delivery.elapsed_until(self.spans(), |span| span.earliest_busy_until).busy_s;
        on_time.min(self.elapsed(delivery).busy_s * (1.0 - self.client_share(delivery)))
    }

    /// The longest mean reply time among its spans.
    pub fn reply_time(&self, delivery: &Delivery) -> Duration {
        self.spans().map(|span| delivery.spans[span].reply_time()).max().unwrap_or_default()
    }

    /// The part of its time that only filling and draining the server took. A burst is meant to include both.
    pub fn edge_time(&self, delivery: &Delivery) -> Duration {
        let edge = |span: usize, period: &Period| match delivery.is_closed_loop(span) {
            true => period.idle_in_drain(),
            false if period.start == period.end => Duration::ZERO,
            false => delivery.spans[span].reply_time().min(period.busy_until - period.end),
        };
        // Every block drains. An unbroken load runs on into the next.
        let drains = |span: &usize| !delivery.span(*span).blocks.is_empty() || self.spans().next_back() == Some(*span);
        let edges = self
            .spans()
            .filter(drains)
            .flat_map(|span| delivery.spans[span].periods.iter().map(move |it| edge(span, it)));
        edges.fold(Duration::ZERO, Duration::saturating_add)
    }

    /// How often its load began again on an idle server.
    pub fn restarts(&self, delivery: &Delivery) -> usize {
        self.spans().map(|span| delivery.span(span).blocks.len()).sum::<usize>().saturating_sub(1)
    }

    /// Its batch of consecutive requests. The turns of a conversation stay together, and so does an interleaved round.
    pub fn batch(&self, record: &Record, span: usize, delivery: &Delivery) -> usize {
        let offset = self.offset(span);
        match self.is_interleaved {
            true => part(offset.blocks + delivery.span(span).block_of(record.index) as u64, self.total.blocks),
            false => part(offset.requests.saturating_add(delivery.span(span).place_of(record)), self.total.requests),
        }
    }

    /// The slice of the time in which requests came due that holds this one.
    pub fn slice(&self, record: &Record, span: usize, delivery: &Delivery) -> usize {
        if self.is_interleaved {
            return self.batch(record, span, delivery);
        }
        let into_span: Duration = delivery.spans[span].periods.iter().map(|it| record.due.min(it.end) - it.start).sum();
        part(self.offset(span).micros.saturating_add(into_span.as_micros() as u64), self.total.micros)
    }

    /// How long each of those slices was, or any multiple of that.
    pub fn slice_seconds(&self, delivery: &Delivery) -> [f64; BATCHES] {
        if !self.is_interleaved {
            return [1.0; BATCHES];
        }
        let mut seconds = [0.0; BATCHES];
        for (round, period) in self.spans().flat_map(|span| &delivery.spans[span].periods).enumerate() {
            seconds[part(round as u64, self.total.blocks)] += (period.busy_until - period.start).as_secs_f64();
        }
        seconds
    }

    pub fn draws(&self, delivery: &Delivery) -> Draws {
        let size = if self.is_interleaved { self.total.blocks } else { self.total.requests };
        Draws { seed: delivery.case.plan.seed, size }
    }

    /// The share of its `duration` or `requests` that its stage has used, if that has `until = decided`.
    pub fn budget_used(&self, delivery: &Delivery) -> Option<f64> {
        let of_span = |index: usize| {
            let (stage, span) = (delivery.stage(index).filter(|stage| stage.until_decided)?, delivery.span(index));
            let of_time = stage.duration.map_or(0.0, |duration| span.length().div_duration_f64(duration));
            Some(of_time.max(stage.requests.map_or(0.0, |requests| span.started as f64 / requests as f64)))
        };
        self.spans().filter_map(of_span).reduce(f64::min)
    }

    fn offset(&self, span: usize) -> Offset {
        self.position(span).map(|position| self.chosen[position].1).unwrap_or_default()
    }
}

fn part(position: u64, total: u64) -> usize {
    (u128::from(position) * BATCHES as u128 / u128::from(total.max(1))).min(BATCHES as u128 - 1) as usize
}
