//! What a failure came with: the figures that moved, the worst requests, and which server it was.
//! These are measured facts, and no diagnosis.

mod figures;
mod identity;
mod slice;
mod worst;

use std::io;
use std::time::Duration;

pub use self::figures::{Against, WhatChanged};
use self::figures::{ServerFigures, moved_figures};
pub use self::identity::{ServerIdentity, identities};
use self::slice::{Period, Slice};
use self::worst::Worst;
pub use self::worst::WorstRequest;
use crate::measure::Moment;
use crate::plan::{Measure, Total};
use crate::query::{Case, Delivery, Listener, Scope, read_run};
use crate::verdict::{Finding, Subject, Verdict};

/// Each one is set against every record, so their number is bounded.
const MOST_EXPLAINED: usize = 50;

pub struct FailedAssertion {
    /// Its place among the scenario's results.
    index: usize,
    subject: Subject,
    /// For `every`, the stage of the worst window, and its start and end in that stage.
    window: Option<(String, (Duration, Duration))>,
}

impl FailedAssertion {
    pub fn of((index, finding): (usize, &Finding)) -> Option<Self> {
        let subject = finding.subject.as_deref().filter(|_| finding.verdict == Verdict::Fail)?.clone();
        let window = finding.window.as_ref().map(|window| (window.stage.clone(), window.offsets));
        // A capacity rests on many probes, and the table of probes explains it.
        (subject.measure != Measure::Capacity).then_some(Self { index, subject, window })
    }
}

pub struct Explanation {
    pub what_changed: Option<WhatChanged>,
    pub worst_requests: Vec<WorstRequest>,
}

#[derive(Default)]
pub struct Explanations {
    /// Each with its assertion's place among the results.
    pub of_assertions: Vec<(usize, Explanation)>,
    pub of_failed_requests: Option<WhatChanged>,
}

pub struct Causes<'d, 'a> {
    pub delivery: &'d Delivery<'a>,
    /// One that can be set against this run.
    pub baseline: Option<Case<'d>>,
}

/// The two parts of a run, or of two runs, whose figures are compared.
struct Contrast {
    against: Against,
    subject: Slice,
    reference: Slice,
}

impl Causes<'_, '_> {
    /// It reads the run again only if something failed.
    pub fn explain(&self, failures: &[FailedAssertion], has_failed_check: bool) -> io::Result<Explanations> {
        let failures = &failures[..failures.len().min(MOST_EXPLAINED)];
        let of_errors = self.failed_requests().filter(|_| has_failed_check);
        let windows = failures.iter().map(|failure| (&failure.subject, self.period_of(failure)));
        let subjects: Vec<_> = windows.chain(of_errors.iter().map(|subject| (subject, None))).collect();
        if subjects.is_empty() {
            return Ok(Explanations::default());
        }
        let mut worst: Vec<_> =
            subjects.iter().map(|&(subject, window)| Worst::new(subject, window, self.delivery)).collect();
        let mut server = ServerFigures::new(self.delivery.case);
        read(self.delivery.case, &mut worst, Some(&mut server))?;
        let mut changes = self.changes(&subjects, &worst, &server)?;

        let of_failed_requests = of_errors.as_ref().and_then(|_| changes.pop().flatten());
        let explained = changes.into_iter().zip(worst);
        let explained =
            explained.map(|(what_changed, worst)| Explanation { what_changed, worst_requests: worst.requests() });
        Ok(Explanations {
            of_assertions: failures.iter().map(|it| it.index).zip(explained).collect(),
            of_failed_requests,
        })
    }

    fn changes(
        &self,
        subjects: &[(&Subject, Option<Period>)],
        worst: &[Worst],
        server: &ServerFigures,
    ) -> io::Result<Vec<Option<WhatChanged>>> {
        let mut baseline_server = self.baseline.map(ServerFigures::new);
        let baseline = self.baseline.map(|case| read::<Slice>(case, [], baseline_server.as_mut())).transpose()?;
        let contrast = |(&(subject, window), worst): (&(&Subject, Option<Period>), &Worst)| {
            self.contrast(subject, window, worst, baseline.as_ref())
        };
        let mut contrasts: Vec<_> = subjects.iter().zip(worst).map(contrast).collect();

        let (mut of_run, mut of_baseline) = (Vec::new(), Vec::new());
        for Contrast { against, subject, reference } in contrasts.iter_mut().flatten() {
            of_run.push(subject);
            if *against == Against::Baseline { &mut of_baseline } else { &mut of_run }.push(reference);
        }
        read(self.delivery.case, of_run, None)?;
        self.baseline.map(|case| read(case, of_baseline, None)).transpose()?;

        let compare = |Contrast { against, subject, reference }| {
            let reference_server = baseline_server.as_ref().filter(|_| against == Against::Baseline).unwrap_or(server);
            let figures = moved_figures((&subject, server), (&reference, reference_server));
            (!figures.is_empty()).then_some(WhatChanged { against, figures })
        };
        Ok(contrasts.into_iter().map(|contrast| contrast.and_then(compare)).collect())
    }

    /// The other side that the assertion names; else the baseline; else another target; else the rest of the time.
    fn contrast(
        &self,
        subject: &Subject,
        window: Option<Period>,
        worst: &Worst,
        baseline: Option<&Delivery>,
    ) -> Option<Contrast> {
        let scope = &subject.scope;
        let whole = Slice::new(scope, self.delivery);
        let in_baseline = baseline.map(|_| Scope { baseline: true, ..scope.clone() });
        let other_target = self.delivery.case.plan.targets.iter().find(|target| target.name != scope.target);
        let on_other_target = other_target.map(|target| Scope { target: target.name.clone(), ..scope.clone() });
        let named = subject.counterpart.clone().filter(|other| baseline.is_some() || !other.baseline);
        let Some(other) = named.or(in_baseline).or(on_other_target) else {
            let window = window.or_else(|| worst.window())?;
            let against = Against::OtherWindows { from_s: window.0.ms() / 1e3, to_s: window.1.ms() / 1e3 };
            // While the server drains, it still has the queue that the worst window left.
            let load_end = whole.selection.spans().map(|span| self.delivery.span(span).end).max()?;
            let reference = whole.within((Moment::default(), load_end)).outside(window);
            return Some(Contrast { against, subject: whole.within(window), reference });
        };
        let (against, reference) = match baseline.filter(|_| other.baseline) {
            Some(baseline) => (Against::Baseline, Slice::new(&other, baseline)),
            None => (Against::Target { name: other.target.clone() }, Slice::new(&other, self.delivery)),
        };
        Some(Contrast { against, subject: whole, reference })
    }

    /// The errors of the measured stage in which most requests failed.
    fn failed_requests(&self) -> Option<Subject> {
        let measured =
            (0..self.delivery.spans.len()).filter(|&span| self.delivery.stage(span).is_some_and(|it| it.is_measured()));
        let failed = |&span: &usize| self.delivery.spans[span].failures().map(|(count, _)| count).sum::<u64>();
        let span = self.delivery.span(measured.max_by_key(failed).filter(|span| failed(span) > 0)?);
        let (scope, measure) = (Scope::new(&span.target, Some(&span.stage)), Measure::Total(Total::ErrorRate));
        Some(Subject { scope, measure, has_upper_limit: true, counterpart: None })
    }

    fn period_of(&self, failure: &FailedAssertion) -> Option<Period> {
        let (stage, (start, end)) = failure.window.as_ref()?;
        let mut spans = self.delivery.case.recording.spans.iter();
        let span = spans.find(|span| span.stage == *stage && span.target == failure.subject.scope.target)?;
        Some((span.start + *start, span.start + *end))
    }
}

fn read<'a, 'l, L: Listener + 'l>(
    case: Case<'a>,
    listeners: impl IntoIterator<Item = &'l mut L>,
    server: Option<&'l mut ServerFigures>,
) -> io::Result<Delivery<'a>> {
    let listeners = listeners.into_iter().map(|listener| listener as &mut dyn Listener);
    Ok(read_run(case, &[], listeners.chain(server.map(|server| server as &mut dyn Listener)).collect())?.0)
}
