//! Matches a baseline to the run that is judged: it must be whole, sound, and of the same workload.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;

use itertools::Itertools;

use super::assertion::{Placed, place};
use super::checks;
use super::compatibility::load_mismatch;
use super::history::Reference;
use super::message;
use crate::plan::Scenario;
use crate::query::{Answer, Case, Delivery, ExternalResult, Listener, Missing, Query, Reason, read_run};

/// What is judged or compared: a run of benchrun's, or another tool's summary of one.
#[derive(Clone, Copy)]
pub enum Results<'a> {
    Run(Case<'a>),
    External(&'a ExternalResult),
}

/// What `baseline.` refers to.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    Found(Results<'a>),
    History(Reference<'a>),
    /// There is none, for this reason. With `allowed`, assertions on it are skipped and are no error.
    Missing {
        reason: &'a str,
        allowed: bool,
    },
}

impl Results<'_> {
    /// Why these cannot be set against `first`, as the rest of a sentence about them.
    /// `stage` is the last whose load counts; `None` is the last that is measured.
    pub fn mismatch(self, first: Results, stage: Option<&str>) -> Option<String> {
        match (self, first) {
            (Self::Run(case), Results::Run(first)) => load_mismatch(case.sent_load(), first.sent_load(), stage),
            (Self::Run(case), Results::External(first)) => {
                first.unlike_run(case).map(|it| format!("cannot be set against the other tool's file, which {it}"))
            }
            (Self::External(result), Results::Run(first)) => result.unlike_run(first),
            (Self::External(result), Results::External(first)) => result.unlike(first),
        }
    }

    /// What `mismatch` gives for each query. If two runs agree up to a stage, they agree up to any earlier one, so
    /// runs of one workload are compared only once.
    pub fn mismatches(self, first: Results, queries: &[Query]) -> Vec<Option<String>> {
        let position =
            |stage: Option<&str>| if let Self::Run(case) = self { case.plan.stages.position(stage?) } else { None };
        let stages = queries.iter().map(|query| query.scope.stage.as_deref());
        let (mut found, mut agrees) = (HashMap::new(), false);
        for stage in stages.clone().unique().sorted_by_key(|stage| Reverse(position(*stage))) {
            let is_known = agrees && position(stage).is_some();
            let mismatch = if is_known { None } else { self.mismatch(first, stage) };
            agrees |= mismatch.is_none();
            found.insert(stage, mismatch);
        }
        stages.map(|stage| found[&stage].clone()).collect()
    }

    /// Why a run did not get the load of its plan, as the rest of a sentence about it.
    pub fn undelivered(delivery: &Delivery) -> Option<String> {
        let measured =
            (0..delivery.spans.len()).filter(|&span| delivery.stage(span).is_some_and(|it| it.is_measured()));
        let of_spans = measured.flat_map(|span| delivery.span_shortfalls(span));
        let reason = delivery.run_shortfalls().into_iter().chain(of_spans).next()?;
        Some(match reason {
            Reason::Interrupted => "is partial: it was interrupted".into(),
            _ if reason.is_partial() => format!("is partial: {}", message::describe(&reason)),
            _ => format!("did not get its load: {}", message::describe(&reason)),
        })
    }
}

impl Baseline<'_> {
    /// Answers queries of the baseline for `judged`, whose scenario is `plan` with these `rules`.
    /// Also says why the baseline as a whole cannot be used, if one was found and it cannot.
    pub fn answer(
        self,
        judged: Results,
        (plan, rules): (&Scenario, &[Placed]),
        queries: &[Query],
        listeners: Vec<&mut dyn Listener>,
    ) -> (Vec<Answer>, Option<String>) {
        let all = |missing: Missing| queries.iter().map(|_| Answer::Whole(Err(missing.clone()))).collect();
        let earlier = match self {
            Self::Found(earlier) => earlier,
            Self::History(reference) => return reference.answer(queries),
            Self::Missing { reason, allowed: true } => return (all(Missing::Excused(reason.into())), None),
            Self::Missing { reason, allowed: false } => return (all(Missing::Unusable(reason.into())), None),
        };
        let about_it = |flaw: String| format!("the baseline {flaw}");
        let (answers, defect) = match earlier {
            Results::Run(case) => read(case, queries, listeners)
                .unwrap_or_else(|error| (Vec::new(), Some(format!("cannot be read: {error}")))),
            Results::External(result) => {
                let result = &result.as_run_of(plan);
                let failures = checks::external_failures(result, rules).map(|problem| broke_a_check(&problem.message));
                (result.answer(queries, Some(plan)), failures)
            }
        };
        if let Some(defect) = defect.map(about_it) {
            return (all(Missing::Unusable(defect.clone())), Some(defect));
        }
        let checked = |(mismatch, answer): (Option<String>, Answer)| match mismatch {
            Some(mismatch) => Answer::Whole(Err(Missing::Unusable(about_it(mismatch)))),
            None => answer,
        };
        (
            earlier.mismatches(judged, queries).into_iter().zip(answers).map(checked).collect(),
            earlier.mismatch(judged, None).map(about_it),
        )
    }
}

fn read(case: Case, queries: &[Query], listeners: Vec<&mut dyn Listener>) -> io::Result<(Vec<Answer>, Option<String>)> {
    let (delivery, answers) = read_run(case, queries, listeners)?;
    Ok((answers, baseline_defect(&delivery)))
}

/// Why a run cannot be a baseline, as the rest of a sentence about it. One that only missed an assertion can.
pub fn baseline_defect(delivery: &Delivery) -> Option<String> {
    let problem = || checks::problems(delivery, &place(delivery.case.plan)).into_iter().next();
    Results::undelivered(delivery).or_else(|| Some(broke_a_check(&problem()?.message)))
}

fn broke_a_check(message: &str) -> String {
    format!("broke a built-in check: {message}")
}
