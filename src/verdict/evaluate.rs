//! Turns rules into questions, and the answers into findings: over a whole scope, in every window, or as a recovery.

use std::io;
use std::time::Duration;

use super::Verdict;
use super::finding::{Finding, Rigour, find};
use super::logic::outer_operands;
use crate::measure::Moment;
use crate::measure::figure::{self, counted};
use crate::plan::{Condition, Measure, Operand, Rule, Scenario, Unit};
use crate::query::scope::{Answer, Estimate, Gap, Lag, Question, Reading, Scope, Source, StageWindows, Tiling, Window};

/// A rule, and the scope that its operands have unless they name another.
#[derive(Clone)]
pub struct Placed<'a> {
    pub rule: &'a Rule,
    pub scope: Scope,
}

pub struct Exam<'a> {
    plan: &'a Scenario,
    questions: Vec<Question<'a>>,
    answers: Vec<Answer>,
}

impl<'a> Exam<'a> {
    /// Asks both sources all that `rules` need. The run's source is asked even when that is nothing.
    pub fn new(
        plan: &'a Scenario,
        rules: &[Placed<'a>],
        [run, baseline]: [&dyn Source; 2],
        lag: Lag,
    ) -> io::Result<Self> {
        let mut questions = Vec::new();
        rules.iter().for_each(|placed| ask(&mut questions, &placed.rule.condition, &placed.scope, placed.rule.every));
        questions.sort_by_key(|question| question.scope.baseline);
        let (ours, theirs) = questions.split_at(questions.partition_point(|question| !question.scope.baseline));
        let mut answers = run.answer(ours, lag)?;
        answers.extend(baseline.answer(theirs, if lag == Lag::Unbunched { Lag::Counted } else { lag })?);
        Ok(Self { plan, questions, answers })
    }

    pub fn finding(&self, Placed { rule, scope }: &Placed<'a>) -> Finding {
        let Some(window) = rule.every else {
            let rigour = self.plan.confidence.map_or(Rigour::Shown, Rigour::Confidence);
            return find(&rule.condition, rigour, &|operand| self.whole(scope, operand));
        };
        let mut finding = self.worst_window(&rule.condition, scope, window);
        if self.plan.confidence.is_some() && finding.measured.is_some() {
            finding.detail += "; windows have no interval, so the measured value decides";
        }
        finding
    }

    fn answer(&self, scope: &Scope, measure: &Measure, window: Option<Duration>) -> Option<&Answer> {
        let is_it = |asked: &Question| asked.window == window && asked.measure == measure && asked.scope == *scope;
        self.answers.get(self.questions.iter().position(is_it)?)
    }

    fn whole(&self, around: &Scope, operand: &'a Operand) -> (Scope, Reading) {
        let scope = around.narrowed(&operand.selector);
        let reading = match (&operand.measure, self.answer(&scope, &operand.measure, None)) {
            (Measure::Recovery { condition, window }, _) => self.recovery(condition, &scope, *window),
            (_, Some(Answer::Whole(reading))) => reading.clone(),
            _ => Err(Gap::Absent("it was not measured".into())),
        };
        (scope, reading)
    }

    fn worst_window(&self, condition: &'a Condition, scope: &Scope, window: Duration) -> Finding {
        let unit = condition.comparisons().first().map_or(Unit::Number, |comparison| comparison.unit);
        let (mut judged, mut failed, mut worst) = (0, 0, None::<(String, Finding)>);
        let walked = self.each_window(condition, scope, window, &mut |stage, (start, end), finding| {
            judged += 1;
            failed += u64::from(finding.verdict == Verdict::Fail);
            if worst.as_ref().is_none_or(|(_, worst)| finding.is_worse_than(worst)) {
                let offset = |moment: Moment| clock((moment - stage.tiling.start).as_secs_f64());
                worst = Some((format!("from {} to {} of `{}`", offset(start), offset(end), stage.stage), finding));
            }
        });
        match (walked, worst) {
            (Err(gap), _) => Finding::without_data(gap, unit),
            (_, None) => Finding::without_data(Gap::Absent("no window had a request".into()), unit),
            (_, Some((place, mut finding))) => {
                let tally = match failed {
                    0 => format!("the worst of {}", counted(judged, "window")),
                    _ => format!("{} of {} failed", figure::count(failed), counted(judged, "window")),
                };
                finding.detail = format!("{} {place}; {tally}", finding.detail);
                finding
            }
        }
    }

    fn recovery(&self, condition: &'a Condition, scope: &Scope, window: Duration) -> Reading {
        let (mut start, mut recovered, mut last) = (None, None, None);
        self.each_window(condition, scope, window, &mut |stage, (_, end), finding| {
            start = start.or(Some(stage.tiling.start));
            if finding.verdict != Verdict::Pass {
                recovered = Some(end);
            }
            last = Some(finding);
        })?;
        match (start, last) {
            (Some(start), Some(last)) if last.verdict == Verdict::Pass => {
                Ok(Estimate::exact((recovered.unwrap_or(start) - start).as_secs_f64() * 1e3, None))
            }
            (_, Some(Finding { gap: Some(gap @ Gap::Unusable(_)), .. })) => Err(gap),
            (_, Some(last)) => Err(Gap::Absent(format!("it never recovered; in the last window, {}", last.detail))),
            _ => Err(Gap::Absent("no window had a request".into())),
        }
    }

    /// Visits the windows that are not idle, in order. An operand of the baseline or of another stage stays whole.
    fn each_window(
        &self,
        condition: &'a Condition,
        around: &Scope,
        window: Duration,
        visit: &mut impl FnMut(&StageWindows, (Moment, Moment), Finding),
    ) -> Result<(), Gap> {
        let mut series: Vec<(&Operand, &[StageWindows])> = Vec::new();
        for operand in outer_operands(condition) {
            let scope = around.narrowed(&operand.selector);
            match self.answer(&scope, &operand.measure, Some(window)).filter(|_| scope.baseline == around.baseline) {
                Some(Answer::Windows(stages)) => series.push((operand, stages)),
                Some(Answer::Whole(Err(gap))) => return Err(gap.clone()),
                _ => {}
            }
        }
        let wholes: Vec<_> = outer_operands(condition).map(|it| (it, self.whole(around, it))).collect();
        // A figure that the whole run lacks is no mere idle window, and its reason says more.
        if let Some((operand, (_, Err(Gap::Absent(reason))))) =
            wholes.iter().find(|(_, (_, reading))| matches!(reading, Err(Gap::Absent(_))))
        {
            return Err(Gap::Absent(format!("`{}` has no value: {reason}", operand.text)));
        }
        let has_own_stages = series.iter().any(|(operand, _)| operand.selector.stage.is_none());
        let mut visited = false;
        for name in self.plan.stages.iter().map(|stage| &stage.name) {
            let tiles = series.iter().flat_map(|(_, stages)| *stages).filter(|stage| stage.stage == *name);
            let Some(stage) = tiles.max_by_key(|stage| stage.windows.len()) else { continue };
            if has_own_stages && !around.has_stage(self.plan, name) {
                continue;
            }
            for index in 0..stage.windows.len() {
                let finding = find(condition, Rigour::Bare, &|operand| {
                    let is_it = |other: &&Operand| std::ptr::eq(*other, operand);
                    let whole = &wholes.iter().find(|(other, _)| is_it(other)).expect("every operand was read").1;
                    let own = series.iter().filter(|(other, _)| is_it(other)).flat_map(|(_, stages)| *stages);
                    match own.into_iter().find(|stage| stage.stage == *name) {
                        // Marked as a probe's, so that it is never taken for the same variable as a whole figure.
                        Some(own) => (Scope { probe: Some(u32::MAX), ..whole.0.clone() }, reading(own, index)),
                        None => whole.clone(),
                    }
                });
                if !finding.is_excused() {
                    visited = true;
                    visit(stage, Tiling::bounds(&stage.tiling, index), finding);
                }
            }
        }
        let gap = wholes.into_iter().find_map(|(_, (_, reading))| reading.err());
        gap.filter(|_| !visited).map_or(Ok(()), Err)
    }
}

fn reading(stage: &StageWindows, index: usize) -> Reading {
    match stage.windows.get(index).unwrap_or(&Window::Idle) {
        Window::Idle => Err(Gap::Excused("the window was idle".into())),
        Window::Stalled => Err(Gap::Absent("requests were waiting and the server gave no output".into())),
        Window::Absent => Err(Gap::Absent("nothing gave one".into())),
        &Window::Measured { value, least, count } => {
            Ok(Estimate { least, ..Estimate::exact(value, (count > 0).then_some(count.into())) })
        }
    }
}

/// To the millisecond, as neighbouring windows must not read the same.
fn clock(seconds: f64) -> String {
    format!("{}s", (seconds * 1e3).round() / 1e3)
}

fn ask<'a>(questions: &mut Vec<Question<'a>>, condition: &'a Condition, around: &Scope, window: Option<Duration>) {
    for operand in outer_operands(condition) {
        let (scope, measure) = (around.narrowed(&operand.selector), &operand.measure);
        if let Measure::Recovery { condition, window } = measure {
            ask(questions, condition, &scope, Some(*window));
            continue;
        }
        let has_windows = scope.baseline == around.baseline && *measure != Measure::Capacity;
        for window in [None, window.filter(|_| has_windows)] {
            let question = Question { scope: scope.clone(), measure, window };
            if !questions.contains(&question) {
                questions.push(question);
            }
        }
    }
}
