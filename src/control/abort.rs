//! Checks a scenario's `abort if` lines while it runs, on its latest requests.

use std::collections::VecDeque;
use std::time::Duration;

use itertools::Itertools;

use crate::measure::{Abort, Elapsed, ErrorKind, Moment, Record, Scrape, Waiting};
use crate::plan::{Condition, Measure, Operand, RequestMetric, Rule, Scenario, Statistic, Total, Unit};
use crate::query::aggregate::{Meter, ServerTrack, lag, meets};
use crate::query::scope::{Estimate, Gap, Reading, Scope};
use crate::verdict::Verdict;
use crate::verdict::finding::{Rigour, find_one};
use crate::verdict::logic;
use crate::verdict::logic::{Join, outer_operands};

const LOOK_BACK: Duration = Duration::from_secs(10);
const FEWEST_OUTCOMES: usize = 20;

/// Keeps the memory and the time of a check small at any rate.
const MOST_OUTCOMES: usize = 20_000;

/// Watches one target.
pub struct AbortWatch {
    plan: Scenario,
    target: String,
    /// For each operand of each rule that is a figure of requests.
    recent: Vec<Recent>,
    tracks: Vec<(String, ServerTrack)>,
}

/// The latest records of one scope, in the order in which they ended.
struct Recent {
    scope: Scope,
    needs_gaps: bool,
    /// From when it has every outcome.
    since: Option<Moment>,
    records: VecDeque<Record>,
}

impl AbortWatch {
    pub fn new(plan: &Scenario, target: &str) -> Self {
        let (mut recent, mut tracks) = (Vec::<Recent>::new(), Vec::new());
        let uses_gaps = |operand: &Operand| {
            matches!(operand.measure, Measure::Statistic(metric, _) | Measure::OfRequest(metric)
                if matches!(metric, RequestMetric::Itl | RequestMetric::MaxItl))
        };
        let needs_gaps = plan.aborts.iter().flat_map(|rule| rule.condition.operands()).any(uses_gaps);
        for rule in &plan.aborts {
            for operand in outer_operands(&rule.condition) {
                let scope = Scope::new(target, rule.stage.as_deref()).narrowed(&operand.selector);
                if let Measure::Server { name, .. } = &operand.measure {
                    tracks.extend(ServerTrack::new(name, &scope.target).ok().map(|track| (name.clone(), track)));
                } else if recent.iter().all(|known| known.scope != scope) {
                    recent.push(Recent { scope, needs_gaps, since: None, records: VecDeque::new() });
                }
            }
        }
        Self { plan: plan.clone(), target: target.to_owned(), recent, tracks }
    }

    /// An abort fails the scenario, so benchrun's own delay and errors must never cause one.
    pub fn observe(&mut self, record: &Record) {
        if record.failed_with(ErrorKind::Client) {
            return;
        }
        for recent in &mut self.recent {
            let scope = &recent.scope;
            if scope.target == self.target
                && scope.has_stage(&self.plan, &record.stage)
                && scope.takes(&self.plan, record)
            {
                let mut kept = Record { done: record.done, ..lag::removed(record) };
                if !recent.needs_gaps {
                    kept.gaps = Vec::new();
                }
                recent.since = recent.since.or(Some(record.done));
                recent.records.push_back(kept);
                if recent.records.len() > MOST_OUTCOMES {
                    recent.since = recent.records.pop_front().map(|oldest| oldest.done);
                }
            }
        }
    }

    pub fn scraped(&mut self, scrape: &Scrape) {
        self.tracks.iter_mut().for_each(|(_, track)| track.observe(scrape));
    }

    /// Called each second. `stage` is the index of the one now running, or last run.
    pub fn check(&mut self, now: Moment, stage: usize, waiting: &[Waiting]) -> Option<Abort> {
        let from = now.earlier_by(LOOK_BACK);
        for Recent { records, since, .. } in &mut self.recent {
            while records.len() > FEWEST_OUTCOMES && records[0].done < from {
                *since = records.pop_front().map(|oldest| oldest.done);
            }
        }
        self.tracks.iter_mut().for_each(|(_, track)| track.forget_before(from));
        let running = &self.plan.stages.get(stage)?.name;
        let check_rule = |(index, rule): (usize, &Rule)| {
            let around = Scope::new(&self.target, rule.stage.as_deref());
            let applies = |operand: &Operand| around.narrowed(&operand.selector).has_stage(&self.plan, running);
            outer_operands(&rule.condition).any(applies).then_some(())?;
            let detail = holds(&rule.condition, &|operand, is_capped| {
                let scope = around.narrowed(&operand.selector);
                let reading = self.read(&scope, &operand.measure, (from, now), waiting, is_capped);
                (scope, reading)
            })?;
            Some(Abort { rule: index, target: self.target.clone(), at: now, detail })
        };
        self.plan.aborts.iter().enumerate().find_map(check_rule)
    }

    /// `aborts_if_high` lets waiting requests count at their age, which is only the least that they will take.
    fn read(
        &self,
        scope: &Scope,
        measure: &Measure,
        (from, now): (Moment, Moment),
        waiting: &[Waiting],
        aborts_if_high: bool,
    ) -> Reading {
        let unknown = || Gap::Excused("too few outcomes".into());
        if let Measure::Server { name, statistic } = measure {
            let (_, track) = self.tracks.iter().find(|(known, _)| known == name).ok_or_else(unknown)?;
            return track.read(*statistic, &[(from, now)], &[]);
        }
        let recent = self.recent.iter().find(|recent| recent.scope == *scope).ok_or_else(unknown)?;
        let is_ours = |request: &&Waiting| {
            let is_unfiltered = (&scope.model, &scope.dataset, scope.turn) == (&None, &None, None);
            let stage = self.plan.stages.get(request.stage);
            is_unfiltered
                && scope.target == self.target
                && stage.is_some_and(|it| scope.has_stage(&self.plan, &it.name))
        };
        let aged = waiting.iter().filter(is_ours).map(|request| at_its_age(request, now));
        let mut meter = Meter::new(measure).ok_or_else(unknown)?;
        if is_rate(measure) {
            return recent.rate(measure, meter, aged, (from, now)).ok_or_else(unknown)?;
        }
        let aged: Vec<Record> = aged.filter(|record| age_tells(measure, record, aborts_if_high)).collect();
        if recent.records.len() + aged.len() < FEWEST_OUTCOMES {
            return Err(unknown());
        }
        recent.records.iter().chain(&aged).for_each(|record| _ = meter.observe(record, now));
        meter.read(Elapsed::default())
    }
}

impl Recent {
    /// `None` until replies have come for the whole look-back. A server that then stops has a rate of zero.
    fn rate(
        &self,
        measure: &Measure,
        mut meter: Meter,
        waiting: impl Iterator<Item = Record>,
        (from, now): (Moment, Moment),
    ) -> Option<Reading> {
        let since = self.since.filter(|_| self.records.len() >= FEWEST_OUTCOMES)?;
        let start = (since <= from || self.records.len() >= MOST_OUTCOMES).then(|| since.max(from))?;
        let seconds = (now - start).as_secs_f64();
        if *measure == Measure::Total(Total::OfferedRate) {
            let due = self.records.iter().map(|record| record.due).chain(waiting.map(|record| record.due));
            return Some(Ok(Estimate::exact(due.filter(|&due| due >= start).count() as f64 / seconds, None)));
        }
        let ended = self.records.iter().filter(|record| record.done >= start);
        ended.clone().for_each(|record| _ = meter.observe(record, now));
        Some(match ended.clone().any(Record::succeeded) {
            true => meter.read(Elapsed { due_s: seconds, busy_s: seconds }),
            false => Ok(Estimate::exact(0.0, None)),
        })
    }
}

fn is_rate(measure: &Measure) -> bool {
    match measure {
        Measure::Total(total) => total.unit() == Unit::PerSecond,
        _ => matches!(measure, Measure::Goodput(_)),
    }
}

/// Whether a request that is still waiting already says something of a figure.
fn age_tells(measure: &Measure, aged: &Record, aborts_if_high: bool) -> bool {
    match measure {
        Measure::Statistic(_, Statistic::Count) => false,
        Measure::Statistic(RequestMetric::Ttft | RequestMetric::AnswerTtft | RequestMetric::Latency, _) => {
            aborts_if_high
        }
        Measure::Attainment(condition) => meets(aged, condition, 0.0) && !meets(aged, condition, 1.0),
        _ => false,
    }
}

/// As if it ended now, with one token, so that only its age can miss a limit.
fn at_its_age(request: &Waiting, now: Moment) -> Record {
    let first_token = Some(request.first_token.unwrap_or(now));
    Record {
        due: request.due,
        first_token,
        first_answer: first_token,
        last_token: Some(now),
        done: now,
        output_tokens: Some(1),
        ..Record::default()
    }
}

/// What was measured, if the condition holds. A comparison without data does not.
fn holds(condition: &Condition, read: &dyn Fn(&Operand, bool) -> (Scope, Reading)) -> Option<String> {
    let leaf = |test: logic::Test| {
        let position = |operand: &Operand| test.operands().position(|other| std::ptr::eq(other, operand)).unwrap_or(0);
        let finding = find_one(test, Rigour::Bare, &|operand| read(operand, !test.caps(position(operand))));
        let names = test.operands().map(|operand| format!("`{}`", operand.text)).unique().join(" and ");
        (finding.gap.is_none() && finding.verdict == Verdict::Pass).then(|| format!("{names} {}", finding.detail))
    };
    logic::fold(condition, leaf, |join, a, b| match join {
        Join::All => Some(format!("{}, and {}", a?, b?)),
        Join::Any => a.or(b),
    })
}
