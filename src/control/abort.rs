//! Checks a scenario's `abort if` lines while it runs, on its latest requests.

use std::collections::VecDeque;
use std::time::Duration;

use crate::measure::{Abort, Moment, Record, Scrape, StallLog, Stalls, Waiting};
use crate::plan::{Measure, MetricKind, Operand, Range, Rule, Scenario, Stage, Statistic, Total};
use crate::query::{Estimate, Meter, Missing, Reading, Reason, Request, Scope, ServerTrack, deployment};
use crate::verdict::abort_holds;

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
                if metric.kind() == MetricKind::Pace)
        };
        let needs_gaps = plan.aborts.iter().flat_map(|rule| rule.condition.operands()).any(uses_gaps);
        for rule in &plan.aborts {
            for operand in rule.condition.outer_operands() {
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

    pub fn target(&self) -> &str {
        &self.target
    }

    pub fn observe(&mut self, record: &Record) {
        for recent in &mut self.recent {
            let scope = &recent.scope;
            if scope.target == self.target
                && *record.target == self.target
                && scope.has_stage(&self.plan, &record.stage)
                && scope.takes(&self.plan, record)
            {
                let mut kept = record.clone();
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
    /// An abort fails the scenario, so its condition must hold whatever benchrun's own delay and errors did.
    pub fn check(&mut self, now: Moment, stage: usize, waiting: &[Waiting], stalls: &StallLog) -> Option<Abort> {
        if self.plan.aborts.is_empty() {
            return None;
        }
        let (from, stalls) = (now.earlier_by(LOOK_BACK), Stalls::new(&stalls.stalls()));
        let look_back = LookBack { from, now, waiting, stalls: &stalls };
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
            rule.condition.outer_operands().any(applies).then_some(())?;
            let detail = abort_holds(&rule.condition, &|operand| {
                let scope = around.narrowed(&operand.selector);
                let reading = self.read(&scope, &operand.measure, look_back);
                (scope, reading.unwrap_or_else(|| Err(Missing::Excused("too few outcomes".into()))))
            })?;
            Some(Abort { rule: index, target: self.target.clone(), at: now, detail })
        };
        self.plan.aborts.iter().enumerate().find_map(check_rule)
    }

    /// `None` until there are enough outcomes.
    fn read(&self, scope: &Scope, measure: &Measure, look_back: LookBack) -> Option<Reading> {
        if let Measure::Server { name, statistic } = measure {
            let (_, track) = self.tracks.iter().find(|(known, _)| known == name)?;
            let (first, last) = track.period().filter(|(first, last)| first < last)?;
            return Some(track.read(*statistic, &[(first, last)], &[], look_back.stalls));
        }
        let recent = self.recent.iter().find(|recent| recent.scope == *scope)?;
        let is_its_tenant = |load: &Stage| scope.tenant.is_none() || scope.tenant.as_deref() == load.tenant_name();
        let takes_load: Vec<_> =
            self.plan.loads().map(|load| is_its_tenant(load) && scope.has_stage(&self.plan, &load.name)).collect();
        let is_ours = |request: &&Waiting| {
            let is_unfiltered = (&scope.model, &scope.dataset, scope.turn) == (&None, &None, None);
            is_unfiltered && scope.target == self.target && takes_load.get(request.load) == Some(&true)
        };
        let waiting = look_back.waiting.iter().filter(is_ours).map(|request| at_its_age(request, look_back.now));
        if measure.is_completion_rate() || *measure == Measure::Total(Total::OfferedRate) {
            let rate = recent.rate(measure, waiting, look_back)?;
            let conversion = deployment::conversion(measure, &self.plan, &self.target);
            return Some(conversion.and_then(|conversion| deployment::converted(Ok(rate), conversion)));
        }
        let mut meter = Meter::new(measure);
        recent.records.iter().for_each(|record| _ = meter.observe(&look_back.request(record)));
        waiting.for_each(|record| observe_waiting(&mut meter, measure, &look_back.request(&record)));
        (meter.requests >= FEWEST_OUTCOMES as u64).then(|| meter.read(0.0))
    }
}

#[derive(Clone, Copy)]
struct LookBack<'a> {
    from: Moment,
    now: Moment,
    waiting: &'a [Waiting],
    stalls: &'a Stalls,
}

impl<'a> LookBack<'a> {
    fn request(self, record: &'a Record) -> Request<'a> {
        Request::new(record, self.stalls, false)
    }
}

impl Recent {
    /// `None` until replies have come for the whole look-back. A server that then stops has a rate of zero.
    fn rate(&self, measure: &Measure, waiting: impl Iterator<Item = Record>, look_back: LookBack) -> Option<Estimate> {
        let LookBack { from, now, stalls, .. } = look_back;
        let since = self.since.filter(|_| self.records.len() >= FEWEST_OUTCOMES)?;
        let start = (since <= from || self.records.len() >= MOST_OUTCOMES).then(|| since.max(from))?;
        let sum = if *measure == Measure::Total(Total::OfferedRate) {
            let due = self.records.iter().map(|record| record.due).chain(waiting.map(|record| record.due));
            Estimate::exact(due.filter(|&due| due >= start).count() as f64, None)
        } else {
            let mut meter = Meter::new(measure);
            let ended = self.records.iter().filter(|record| record.done >= start);
            ended.for_each(|record| _ = meter.observe(&look_back.request(record)));
            meter.read(0.0).unwrap_or_else(|_| Estimate::exact(0.0, None))
        };
        // A stall moves replies into the look-back, or out of it.
        let moved = stalls.delay_between(start, now).max(stalls.stalled_between(start, now)).as_secs_f64();
        let (seconds, Range { low, high }) = ((now - start).as_secs_f64(), sum.range);
        let high = if moved < seconds / 2.0 { high / (seconds - moved) } else { f64::INFINITY };
        let mut rate = sum.per_seconds(seconds);
        rate.widen(Range::new(low / (seconds + moved), high), Reason::ClientDelay);
        Some(rate)
    }
}

/// A request that is still waiting counts where its age already says something.
fn observe_waiting(meter: &mut Meter, measure: &Measure, aged: &Request) {
    match measure {
        Measure::Statistic(_, Statistic::Count) => {}
        Measure::Statistic(metric, _) if metric.counts_from_due() => {
            aged.sample(*metric).into_iter().for_each(|age| meter.observe_waiting(age));
        }
        Measure::Attainment(condition)
            if aged.meets(condition, 0.0).low == 1 && aged.meets(condition, 1.0).high == 0 =>
        {
            meter.observe(aged);
        }
        _ => {}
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
