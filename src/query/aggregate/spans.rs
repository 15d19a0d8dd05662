//! Which stage or probe a record belongs to, which of them a scope selects, and the time that they took.

use std::cell::Cell;

use crate::measure::{Elapsed, Moment, Record, Span};
use crate::query::Case;
use crate::query::scope::{Gap, Scope};
use crate::stats::bounds::BATCHES;

pub struct Spans<'a> {
    pub case: Case<'a>,
    pub list: &'a [Span],
    /// For each span, its end or its last reply, whichever is later. It is known after the first pass.
    busy_until: Vec<Moment>,
    /// Records of a stage that the recording does not know.
    pub strays: u64,
    last_found: Cell<usize>,
}

impl<'a> Spans<'a> {
    pub fn new(case: Case<'a>) -> Self {
        let list = &case.recording.spans;
        Self { case, list, busy_until: list.iter().map(|span| span.end).collect(), strays: 0, last_found: Cell::new(0) }
    }

    pub fn find(&self, record: &Record) -> Option<usize> {
        let is_it =
            |span: &Span| span.probe == record.probe && *span.stage == *record.stage && *span.target == *record.target;
        if !self.list.get(self.last_found.get()).is_some_and(is_it) {
            self.last_found.set(self.list.iter().position(is_it)?);
        }
        Some(self.last_found.get())
    }

    pub(super) fn enter(&mut self, record: &Record) -> Option<usize> {
        let found = self.find(record);
        match found {
            Some(span) => self.busy_until[span] = self.busy_until[span].max(record.done),
            None => self.strays += 1,
        }
        found
    }

    /// Takes over what a pass has learnt of the same spans.
    pub fn adopt(&mut self, read: &Spans) {
        self.busy_until.clone_from(&read.busy_until);
    }

    pub fn busy_until(&self, span: usize) -> Moment {
        self.busy_until[span]
    }

    /// The time in which the server's metrics are a span's: to its last reply, or until the next one starts.
    pub fn reign(&self, span: usize) -> (Moment, Moment) {
        let Span { start, end, target, .. } = &self.list[span];
        let next = self.list.get(span + 1).filter(|next| next.target == *target).map(|next| next.start);
        (*start, next.map_or(self.busy_until[span], |next| next.clamp(*end, self.busy_until[span])))
    }

    /// The length of the union of these spans, which must be in order.
    pub fn elapsed(&self, chosen: impl IntoIterator<Item = usize>) -> Elapsed {
        let (mut elapsed, mut reached) = (Elapsed::default(), Moment::default());
        for index in chosen {
            let (span, until) = (&self.list[index], self.busy_until[index]);
            elapsed.due_s += (span.end - span.start).as_secs_f64();
            elapsed.busy_s += (until - span.start.max(reached)).as_secs_f64();
            reached = reached.max(until);
        }
        elapsed
    }

    /// A run with one target answers for any, so that a baseline's target may have another name.
    pub fn select(&self, scope: &Scope) -> Result<Selection, Gap> {
        let plan = self.case.plan;
        let mut scope = scope.clone();
        if let [only] = &plan.targets[..] {
            scope.target.clone_from(&only.name);
        }
        let mut total = Offset::default();
        let mut place = |span: &Span| {
            let is_chosen =
                span.target == scope.target && span.probe == scope.probe && scope.has_stage(plan, &span.stage);
            let before = is_chosen.then_some(total)?;
            total.requests = total.requests.saturating_add(span.started);
            total.micros = total.micros.saturating_add((span.end - span.start).as_micros() as u64);
            Some(before)
        };
        let offsets: Vec<_> = self.list.iter().map(&mut place).collect();
        if offsets.iter().all(Option::is_none) {
            let is_search = |name: &str| self.list.iter().any(|span| span.stage == name && span.probe.is_some());
            return Err(Gap::Absent(match &scope.stage {
                Some(name) if is_search(name) => format!("`{name}` is a search, which has only a `capacity`"),
                Some(name) => format!("stage `{name}` never began"),
                None => "no stage ran that is neither a warm-up nor a search".into(),
            }));
        }
        Ok(Selection { scope, offsets, total })
    }
}

/// The requests of a scope.
pub struct Selection {
    scope: Scope,
    /// For each span that it takes, how much of the selection comes before.
    offsets: Vec<Option<Offset>>,
    total: Offset,
}

#[derive(Clone, Copy, Default)]
struct Offset {
    requests: u64,
    micros: u64,
}

impl Selection {
    pub fn target(&self) -> &str {
        &self.scope.target
    }

    pub fn spans(&self) -> impl Iterator<Item = usize> {
        self.offsets.iter().enumerate().filter_map(|(span, offset)| offset.map(|_| span))
    }

    pub fn takes(&self, record: &Record, span: usize, spans: &Spans) -> bool {
        self.offsets[span].is_some() && self.scope.takes(spans.case.plan, record)
    }

    /// Its batch of consecutive requests. The turns of a conversation stay together.
    pub fn batch(&self, record: &Record, span: usize) -> usize {
        part(self.offsets[span].unwrap_or_default().requests.saturating_add(record.index), self.total.requests)
    }

    /// Its slice of the time in which requests came due.
    pub fn slice(&self, record: &Record, span: usize, spans: &Spans) -> usize {
        let into_span = (record.due.min(spans.list[span].end) - spans.list[span].start).as_micros() as u64;
        part(self.offsets[span].unwrap_or_default().micros.saturating_add(into_span), self.total.micros)
    }
}

fn part(position: u64, total: u64) -> usize {
    (u128::from(position) * BATCHES as u128 / u128::from(total.max(1))).min(BATCHES as u128 - 1) as usize
}
