//! Turns rules into queries, and their answers into findings: over a whole scope, in every window, or as a recovery.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Duration;

use itertools::Itertools;

use super::confidence::{Confidence, chances_to_fail};
use super::decide::{IntervalMode, judge_condition, naming};
use super::finding::{Finding, WorstWindow};
use super::noise::Drift;
use super::placed::Placed;
use crate::plan::{Condition, Measure, Operand, Range, Scenario, Unit};
use crate::query::{
    Answer, Case, Coverage, Delivery, Estimate, Missing, Query, Reading, Scope, StageWindows, read_run,
};
use crate::verdict::outcome::Verdict;

/// All that some rules need to know, each once.
#[derive(Default)]
pub struct Queries<'a> {
    pub of_run: Vec<Query<'a>>,
    pub of_baseline: Vec<Query<'a>>,
    baseline_recoveries: Vec<Query<'a>>,
    /// The measures and windows that are already asked for in each scope.
    asked: HashMap<Scope, Vec<(&'a Measure, Option<Duration>)>>,
}

impl<'a> Queries<'a> {
    pub fn of(rules: &[Placed<'a>]) -> Self {
        let mut queries = Self::default();
        rules.iter().for_each(|Placed { rule, scope }| queries.add(&rule.condition, scope, rule.every));
        queries
    }

    /// A history keeps no windows to work out a `recovery` from, so it is asked for the figure itself.
    pub fn ask_baseline_for_recoveries(&mut self) {
        self.of_baseline.append(&mut self.baseline_recoveries);
    }

    fn add(&mut self, condition: &'a Condition, around: &Scope, window: Option<Duration>) {
        condition.outer_operands().for_each(|operand| self.add_operand(operand, around, window));
    }

    fn add_operand(&mut self, operand: &'a Operand, around: &Scope, window: Option<Duration>) {
        let (scope, measure) = (around.narrowed(&operand.selector), &operand.measure);
        if let Measure::Recovery { condition, window } = measure {
            self.add(condition, &scope, Some(*window));
            self.baseline_recoveries.extend(scope.baseline.then_some(Query { scope, measure, window: None }));
            return;
        }
        let has_windows = scope.baseline == around.baseline && *measure != Measure::Capacity;
        let list = if scope.baseline { &mut self.of_baseline } else { &mut self.of_run };
        for window in [None, window.filter(|_| has_windows)] {
            let asked = self.asked.entry(scope.clone()).or_default();
            if !asked.contains(&(measure, window)) {
                asked.push((measure, window));
                list.push(Query { scope: scope.clone(), measure, window });
            }
        }
    }

    /// Gives a finding for each rule, from the answers to `of_run` and to `of_baseline`.
    pub fn findings(self, plan: &Scenario, rules: &[Placed<'a>], answers: [Vec<Answer>; 2]) -> Vec<Finding> {
        let queries = self.of_run.into_iter().chain(self.of_baseline);
        let answers = by_scope(queries.zip(answers.into_iter().flatten()));
        let evaluator = Evaluator { plan, answers, chances_to_fail: chances_to_fail(rules) };
        rules.iter().map(|placed| evaluator.finding(placed)).collect()
    }
}

/// The figure that each operand has in a run, outside any rule.
pub fn read_operands<'c>(case: Case<'c>, operands: &[Operand]) -> io::Result<(Delivery<'c>, Vec<Reading>)> {
    let around = Scope::new(case.plan.targets.first().map_or("", |target| &target.name), None);
    let mut queries = Queries::default();
    operands.iter().for_each(|operand| queries.add_operand(operand, &around, None));
    let (delivery, answers) = read_run(case, &queries.of_run, Vec::new())?;
    let answers = by_scope(queries.of_run.into_iter().zip(answers));
    let evaluator = Evaluator { plan: case.plan, answers, chances_to_fail: 1 };
    Ok((delivery, operands.iter().map(|operand| evaluator.whole(&around, operand).1).collect()))
}

type Answers<'a> = HashMap<Scope, Vec<(Query<'a>, Answer)>>;

fn by_scope<'a>(answers: impl Iterator<Item = (Query<'a>, Answer)>) -> Answers<'a> {
    answers.into_group_map_by(|(query, _)| query.scope.clone())
}

struct Evaluator<'p, 'a> {
    plan: &'p Scenario,
    answers: Answers<'a>,
    chances_to_fail: u32,
}

/// A window that was judged: its stage, and its start and end since that began.
type Place<'s> = (&'s str, (Duration, Duration));

/// An operand of a condition that is judged in windows.
struct Series<'s, 'a> {
    operand: &'a Operand,
    scope: Scope,
    whole: Reading,
    /// Empty for an operand that stays whole.
    stages: &'s [StageWindows],
}

impl<'a> Evaluator<'_, 'a> {
    fn finding(&self, Placed { rule, scope }: &Placed<'a>) -> Finding {
        let Some(window) = rule.every else {
            let drift = Drift::of(self.plan);
            let mode = self.plan.confidence.map_or(IntervalMode::Shown(drift), |asked| {
                IntervalMode::Decides(Confidence::of(asked, &rule.condition, self.chances_to_fail), drift)
            });
            return judge_condition(&rule.condition, mode, &|operand| self.whole(scope, operand));
        };
        let mut finding = self.worst_window(&rule.condition, scope, window);
        finding.lacks_interval = self.plan.confidence.is_some() && finding.measured.is_some();
        finding
    }

    fn answer(&self, scope: &Scope, measure: &Measure, window: Option<Duration>) -> Option<&Answer> {
        let is_it = |query: &Query| query.window == window && query.measure == measure;
        self.answers.get(scope)?.iter().find(|(query, _)| is_it(query)).map(|(_, answer)| answer)
    }

    fn whole(&self, around: &Scope, operand: &'a Operand) -> (Scope, Reading) {
        let scope = around.narrowed(&operand.selector);
        let reading = match (&operand.measure, self.answer(&scope, &operand.measure, None)) {
            (_, Some(Answer::Whole(reading))) => reading.clone(),
            (Measure::Recovery { condition, window }, _) => self.recovery(condition, &scope, *window),
            _ => Err(Missing::Absent("it was not measured".into())),
        };
        (scope, reading)
    }

    fn worst_window(&self, condition: &'a Condition, scope: &Scope, window: Duration) -> Finding {
        let unit = condition.comparisons().first().map_or(Unit::Number, |comparison| comparison.unit);
        let (mut judged, mut failed, mut worst) = (0, 0, None::<(String, (Duration, Duration), Finding)>);
        let walked = self.each_window(condition, scope, window, &mut |(stage, offsets), finding| {
            judged += 1;
            failed += u64::from(finding.verdict == Verdict::Fail);
            if worst.as_ref().is_none_or(|(.., worst)| finding.is_worse_than(worst)) {
                worst = Some((stage.to_owned(), offsets, finding));
            }
        });
        match (walked, worst) {
            (Err(missing), _) => Finding::without_data(missing, unit),
            (Ok(_), Some((stage, offsets, finding))) => {
                Finding { window: Some(WorstWindow { stage, offsets, judged, failed }), ..finding }
            }
            (Ok(coverage), None) => match coverage.shortfalls.into_iter().next() {
                Some(reason) => Finding { reason: Some(reason), ..Finding::new(Verdict::Inconclusive, unit) },
                None => Finding::without_data(Missing::Absent("no window had a request".into()), unit),
            },
        }
    }

    /// From the end of the last window that failed, to the end of the last that did not pass.
    fn recovery(&self, condition: &'a Condition, scope: &Scope, window: Duration) -> Reading {
        let (mut range, mut reason, mut last) = (Range::point(0.0), None, None);
        let coverage = self.each_window(condition, scope, window, &mut |(_, (_, end)), finding| {
            let end_ms = end.as_secs_f64() * 1e3;
            match finding.verdict {
                Verdict::Pass => {}
                Verdict::Inconclusive => (range.high, reason) = (end_ms, finding.reason.clone()),
                Verdict::Error | Verdict::Fail => range = Range::point(end_ms),
            }
            last = Some(finding);
        })?;
        match last {
            Some(Finding { verdict: Verdict::Pass, .. }) => {}
            Some(Finding { missing: Some(missing @ Missing::Unusable(_)), .. }) => return Err(missing),
            Some(last @ Finding { verdict: Verdict::Fail, .. }) if coverage.shortfalls.is_empty() => {
                return Err(Missing::Absent(format!("it never recovered; in the last window, {}", last.detail())));
            }
            None if coverage.shortfalls.is_empty() => return Err(Missing::Absent("no window had a request".into())),
            _ => range.high = f64::INFINITY,
        }
        let mut estimate = Estimate::exact(range.low, None);
        if let Some(reason) = reason.or(coverage.shortfalls.first().cloned()) {
            estimate.widen(range, reason);
        }
        estimate.coverage = coverage;
        Ok(estimate)
    }

    /// Visits the windows that are judged, in order, and gives the coverage of the load that they are cut from.
    /// An operand of the baseline or of another stage stays whole.
    fn each_window(
        &self,
        condition: &'a Condition,
        around: &Scope,
        window: Duration,
        visit: &mut impl FnMut(Place, Finding),
    ) -> Result<Coverage, Missing> {
        let all_series = condition.outer_operands().map(|operand| self.series(operand, around, window));
        let all_series = all_series.collect::<Result<Vec<_>, _>>()?;
        let has_own_stages = all_series.iter().any(|it| !it.stages.is_empty() && it.operand.selector.stage.is_none());
        let mut visited = false;
        let mut stages = BTreeMap::new();
        for (position, series) in all_series.iter().enumerate() {
            for stage in series.stages {
                let key = (self.plan.stages.position(&stage.stage), &stage.stage);
                stages.entry(key).or_insert_with(|| vec![None; all_series.len()])[position] = Some(stage);
            }
        }
        for ((_, name), tiled) in stages {
            let Some(longest) = tiled.iter().flatten().max_by_key(|stage| stage.count()) else { continue };
            if has_own_stages && !around.has_stage(self.plan, name) {
                continue;
            }
            for index in 0..longest.count() {
                let finding = judge_condition(condition, IntervalMode::Ignored, &|operand| {
                    let position = all_series.iter().position(|it| std::ptr::eq(it.operand, operand));
                    let position = position.expect("every operand was read");
                    let in_window = tiled[position].map(|stage| stage.reading(index, &operand.measure));
                    (
                        all_series[position].scope.clone(),
                        in_window.unwrap_or_else(|| all_series[position].whole.clone()),
                    )
                });
                if !finding.is_excused() {
                    visited = true;
                    visit((name, longest.offsets(index)), finding);
                }
            }
        }
        let mut coverage = Coverage::FULL;
        for series in all_series {
            match series.whole {
                Ok(estimate) if !estimate.coverage.shortfalls.is_empty() => coverage = estimate.coverage,
                Err(missing) if !visited => return Err(missing),
                _ => {}
            }
        }
        Ok(coverage)
    }

    fn series(&self, operand: &'a Operand, around: &Scope, window: Duration) -> Result<Series<'_, 'a>, Missing> {
        let (scope, whole) = self.whole(around, operand);
        let stages =
            match self.answer(&scope, &operand.measure, Some(window)).filter(|_| scope.baseline == around.baseline) {
                Some(Answer::Windows(stages)) => &stages[..],
                Some(Answer::Whole(Err(missing))) => return Err(missing.clone()),
                _ => &[],
            };
        match whole {
            // A figure that the whole run lacks says more than one window without it.
            Err(absent @ Missing::Absent(_)) => Err(naming(operand, absent)),
            whole => Ok(Series { operand, scope, whole, stages }),
        }
    }
}
