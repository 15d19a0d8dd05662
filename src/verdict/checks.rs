//! The rules that hold without being written: failed requests, a late client, load that was not delivered, no data.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::evaluate::Placed;
use super::logic;
use super::{Problem, Verdict};
use crate::measure::figure::{self, count, counted};
use crate::measure::{Ending, ErrorKind, Failure, Record, Span};
use crate::plan::{Load, Measure, Total};
use crate::query::aggregate::{Listener, Spans};
use crate::query::scope::Scope;
use crate::query::{Case, is_measured};

/// A request is late when its lag passes both this and a hundredth of its stage.
const LATE: Duration = Duration::from_millis(100);

pub const CLIENT_HELP: &str = "lower the load, give benchrun a machine of its own, or spread it with `--shard`";

pub const ALLOW_HELP: &str = "to allow some failures, bound them: `assert error_rate < 1%`";

/// Whether a rule cannot hold without an upper bound on the errors of a scope that `selects` takes.
pub fn bounds_errors(Placed { rule, scope }: &Placed, selects: impl Fn(&Scope) -> bool) -> bool {
    let bounds_it = |test: logic::Test| {
        test.operands().enumerate().any(|(position, operand)| {
            let scope = scope.narrowed(&operand.selector);
            matches!(operand.measure, Measure::Total(Total::Errors | Total::ErrorRate))
                && !scope.baseline
                && selects(&scope)
                && test.caps(position)
        })
    };
    logic::fold(&rule.condition, bounds_it, |join, a, b| match join {
        logic::Join::All => a || b,
        logic::Join::Any => a && b,
    })
}

/// How each span's load was delivered and answered.
pub struct Conduct<'a> {
    case: Case<'a>,
    spans: Vec<Delivery>,
    strays: u64,
}

/// A kind, model, dataset and turn.
type FailureKey = (ErrorKind, Option<Arc<str>>, Arc<str>, u32);

#[derive(Default)]
struct Delivery {
    requests: u64,
    first_turns: u64,
    successes: u64,
    late: u64,
    worst_lag: Duration,
    /// By all that a bound on errors can select: how many, and one of them.
    failures: BTreeMap<FailureKey, (u64, Record)>,
}

impl Listener for Conduct<'_> {
    fn first(&mut self, record: &Record, span: usize, spans: &Spans) {
        let (delivery, Span { start, end, .. }) = (&mut self.spans[span], &spans.list[span]);
        let lag = record.lag().unwrap_or_default();
        delivery.requests += 1;
        delivery.first_turns += u64::from(record.turn <= 1);
        delivery.late += u64::from(lag > LATE.max((*end - *start) / 100));
        delivery.worst_lag = delivery.worst_lag.max(lag);
        match &record.error {
            None => delivery.successes += 1,
            Some(failure) => {
                let key = (failure.kind, record.model.clone(), record.dataset.clone(), record.turn);
                let (count, example) = delivery.failures.entry(key).or_insert_with(|| (0, record.clone()));
                *count += 1;
                if record.index < example.index {
                    example.clone_from(record);
                }
            }
        }
    }

    fn turn(&mut self, spans: &Spans) -> bool {
        self.strays = spans.strays;
        false
    }
}

impl Delivery {
    fn failures(&self) -> impl Iterator<Item = (u64, &Record, &Failure)> {
        self.failures.values().filter_map(|(count, record)| Some((*count, record, record.error.as_ref()?)))
    }

    fn client_failures(&self) -> impl Iterator<Item = (u64, &Record, &Failure)> {
        self.failures().filter(|(_, _, failure)| failure.kind == ErrorKind::Client)
    }
}

impl<'a> Conduct<'a> {
    pub fn new(case: Case<'a>) -> Self {
        Self { case, spans: case.recording.spans.iter().map(|_| Delivery::default()).collect(), strays: 0 }
    }

    /// Why the client was the limit in a span.
    pub fn client_faults(&self, span: usize) -> Vec<String> {
        let (delivery, stage) = (&self.spans[span], self.case.plan.stage(&self.case.recording.spans[span].stage));
        let mut faults = Vec::new();
        if delivery.late * 100 > delivery.requests && stage.is_none_or(|stage| stage.load != Load::Burst) {
            faults.push(format!(
                "the client (benchrun itself) fell behind: it sent {} of {} late, by up to {}",
                count(delivery.late),
                counted(delivery.requests, "request"),
                figure::seconds(delivery.worst_lag.as_secs_f64()),
            ));
        }
        if let Some((_, _, failure)) = delivery.client_failures().next() {
            let failed = counted(delivery.client_failures().map(|(count, ..)| count).sum(), "request");
            faults.push(format!("the client (benchrun itself) could not make {failed}: {}", failure.message));
        }
        faults
    }

    /// The requests that the server failed in a span and that none of `rules` allows, in words.
    pub fn server_fault(&self, span: usize, rules: &[Placed]) -> Option<String> {
        let delivery = &self.spans[span];
        let is_cut_short = self.case.recording.ending != Ending::Complete;
        let client_failed = delivery.client_failures().next().is_some();
        let servers = delivery.failures().filter(|(_, record, failure)| match failure.kind {
            ErrorKind::Client => false,
            ErrorKind::Cancelled => !(is_cut_short || (client_failed && record.turn > 1)),
            _ => true,
        });
        let none_succeeded = delivery.successes == 0;
        let failures: Vec<_> = servers
            .filter(|(_, record, _)| none_succeeded || !rules.iter().any(|it| self.allows(it, record)))
            .collect();
        let (_, _, commonest) =
            failures.iter().max_by_key(|(count, _, it)| (it.kind != ErrorKind::Cancelled, *count))?;
        let kinds = failures.iter().chunk_by(|(_, _, failure)| failure.kind);
        let mut kinds =
            kinds.into_iter().map(|(kind, same)| format!("{} {}", count(same.map(|it| it.0).sum()), kind.name()));
        let (failed, all) = (count(failures.iter().map(|it| it.0).sum()), counted(delivery.requests, "request"));
        let lead = if none_succeeded { "no request succeeded: " } else { "" };
        Some(format!("{lead}{failed} of {all} failed ({}): {}", kinds.join(", "), commonest.message))
    }

    /// Whether a rule cannot hold without an upper bound on errors that selects this record.
    fn allows(&self, placed: &Placed, record: &Record) -> bool {
        bounds_errors(placed, |scope| self.selects(scope, record))
    }

    fn selects(&self, scope: &Scope, record: &Record) -> bool {
        let plan = self.case.plan;
        scope.target == *record.target
            && scope.probe == record.probe
            && scope.has_stage(plan, &record.stage)
            && scope.takes(plan, record)
    }

    pub fn lost_records(&self) -> Vec<String> {
        let spans = self.case.recording.spans.iter().zip(&self.spans);
        let in_words = |(span, delivery): (&Span, &Delivery)| {
            let (due, found) = (counted(span.started, "request"), count(delivery.first_turns));
            format!("{}: {due} came due, but there are records of {found}", self.name(span))
        };
        spans.filter(|(span, delivery)| delivery.first_turns != span.started).map(in_words).collect()
    }

    /// Why the load that was recorded may not be the load that was planned.
    pub fn doubts(&self) -> Vec<String> {
        let mut doubts = [self.case.recording.doubts.clone(), self.lost_records()].concat();
        if self.strays > 0 && self.case.recording.ending == Ending::Complete {
            doubts.push(format!("the run has {} of no stage that began", counted(self.strays, "record")));
        }
        doubts
    }

    fn measured_spans(&self) -> impl Iterator<Item = (usize, &'a Span)> {
        let is_chosen = |(_, span): &(usize, &Span)| self.case.plan.stage(&span.stage).is_some_and(is_measured);
        self.case.recording.spans.iter().enumerate().filter(is_chosen)
    }

    /// The client's faults in the stages that count.
    pub fn all_client_faults(&self) -> Vec<String> {
        let of_span =
            |(index, span)| self.client_faults(index).into_iter().map(move |it| format!("{}: {it}", self.name(span)));
        self.measured_spans().flat_map(of_span).collect()
    }

    /// Whether the client could not make some of the requests that a rule is about.
    pub fn client_failed_in(&self, Placed { rule, scope }: &Placed) -> bool {
        let mut failures = self.spans.iter().flat_map(Delivery::client_failures);
        let scopes: Vec<_> = rule.condition.operands().iter().map(|it| scope.narrowed(&it.selector)).collect();
        failures.any(|(_, record, _)| scopes.iter().any(|scope| !scope.baseline && self.selects(scope, record)))
    }

    /// `rules` are the assertions that were judged, of which some may allow errors.
    pub fn problems(&self, rules: &[Placed]) -> Vec<Problem> {
        let plan = self.case.plan;
        let mut problems = Vec::new();
        for (index, span) in self.measured_spans() {
            problems.extend(self.server_fault(index, rules).map(|fault| Problem {
                verdict: Verdict::Fail,
                message: format!("{}: {fault}", self.name(span)),
                help: (self.spans[index].successes > 0).then(|| ALLOW_HELP.into()),
                source: plan.stage(&span.stage).map(|stage| stage.quote.clone()),
            }));
        }
        let undecided = |message, help: Option<&str>| Problem {
            help: help.map(str::to_owned),
            ..Problem::new(Verdict::Inconclusive, message)
        };
        problems.extend(self.all_client_faults().into_iter().map(|fault| undecided(fault, Some(CLIENT_HELP))));
        problems.extend(self.doubts().into_iter().map(|doubt| undecided(doubt, None)));
        if self.case.recording.ending == Ending::Complete && self.doubts().is_empty() {
            problems.extend(plan.targets.iter().filter(|target| !self.measured_something(&target.name)).map(
                |target| {
                    let on = if plan.targets.len() > 1 { format!(" on `{}`", target.name) } else { String::new() };
                    let message = format!("nothing was measured{on}: no request came due outside a warm-up");
                    Problem { source: Some(plan.quote.clone()), ..Problem::new(Verdict::Fail, message) }
                },
            ));
        }
        problems
    }

    fn measured_something(&self, target: &str) -> bool {
        self.case.recording.spans.iter().zip(&self.spans).any(|(span, delivery)| {
            let counts = self.case.plan.stage(&span.stage).is_some_and(|stage| !stage.warmup);
            span.target == target && counts && delivery.requests > 0
        })
    }

    pub fn requests(&self, span: usize) -> u64 {
        self.spans[span].requests
    }

    /// What went wrong in warm-ups, and stages that sent nothing.
    pub fn warnings(&self) -> Vec<String> {
        let (plan, recording) = (self.case.plan, self.case.recording);
        let mut warnings = Vec::new();
        for (index, span) in recording.spans.iter().enumerate() {
            if plan.stage(&span.stage).is_some_and(|stage| stage.warmup) {
                let faults = self.server_fault(index, &[]).into_iter().chain(self.client_faults(index));
                warnings.extend(faults.map(|fault| format!("warm-up {}: {fault}", self.name(span))));
            }
        }
        if recording.ending == Ending::Complete {
            let unrun = plan.stages.iter().filter(|stage| recording.spans.iter().all(|span| span.stage != stage.name));
            warnings.extend(unrun.map(|stage| format!("stage `{}` never began", stage.name)));
        }
        warnings
    }

    fn name(&self, span: &Span) -> String {
        match self.case.plan.targets.len() {
            1 => format!("stage `{}`", span.stage),
            _ => format!("stage `{}` on `{}`", span.stage, span.target),
        }
    }
}
