//! The one place where the figures of a comparison become a pass, a failure or an inconclusive verdict.

use itertools::Itertools;

use super::advice::Undecided;
use super::confidence::Confidence;
use super::finding::{Finding, Side, Subject, constant_limit};
use super::noise::{Drift, Noise};
use super::propagation::{Measured, Operands};
use crate::measure::figure::counted;
use crate::plan::{Comparison, Condition, Measure, Operand, Range, RequestMetric, Statistic, Total};
use crate::query::predicate::{self, Join, Predicate};
use crate::query::{Missing, Reading, Reason, Scope, needed_for_percentile};
use crate::verdict::outcome::{Interval, Verdict};

/// The confidence of the intervals that are shown where a scenario asks for none.
pub const USUAL_CONFIDENCE: f64 = 0.95;

/// What is made of noise.
#[derive(Clone, Copy, PartialEq)]
pub enum IntervalMode {
    Ignored,
    /// The interval is shown, and does not decide.
    Shown(Drift),
    Decides(Confidence, Drift),
}

/// Gives the scope of an operand, and its reading.
pub type Read<'r, 'a> = &'r dyn Fn(&'a Operand) -> (Scope, Reading);

/// A pass must hold over the whole range and rest on the whole load. A failure must hold nowhere in the range.
fn decide(predicate: Predicate, margin: Range, operands: &Operands) -> Verdict {
    match predicate.holds_with(margin) {
        Some(true) if operands.are_covered() => Verdict::Pass,
        Some(false) => Verdict::Fail,
        _ => Verdict::Inconclusive,
    }
}

pub fn judge_condition<'a>(condition: &'a Condition, mode: IntervalMode, read: Read<'_, 'a>) -> Finding {
    predicate::fold(condition, |predicate| judge_comparison(predicate, mode, read), Finding::joined)
}

/// What was measured, if the condition of an `abort if` holds beyond doubt. A comparison without data does not.
pub fn abort_holds<'a>(condition: &'a Condition, read: Read<'_, 'a>) -> Option<String> {
    let of_comparison = |predicate: Predicate<'a>| {
        let finding = judge_comparison(predicate, IntervalMode::Ignored, read);
        let names = predicate.operands().map(|operand| format!("`{}`", operand.text)).unique().join(" and ");
        (finding.missing.is_none() && finding.verdict == Verdict::Pass).then(|| format!("{names} {}", finding.detail()))
    };
    predicate::fold(condition, of_comparison, |join, a, b| match join {
        Join::All => Some(format!("{}, and {}", a?, b?)),
        Join::Any => a.or(b),
    })
}

fn judge_comparison<'a>(predicate: Predicate<'a>, mode: IntervalMode, read: Read<'_, 'a>) -> Finding {
    let comparison = predicate.comparison;
    let without_data = |missing| Finding {
        limit: constant_limit(comparison).map(|it| Side {
            value: Some(it),
            range: Range::point(it),
            is_constant: true,
        }),
        ..Finding::without_data(missing, comparison.unit)
    };
    let (measured, missing): (Vec<_>, Vec<_>) = predicate.operands().map(|it| measure(it, read)).partition_result();
    if let Some(worst) = missing.into_iter().map(without_data).max_by_key(|finding| finding.verdict) {
        return worst;
    }
    let operands = Operands::new(measured);
    let sides = operands.values().map(|values| predicate.sides(&values));
    let finite_sides = sides.filter(|(left, right)| left.is_finite() && right.is_finite());
    if sides.is_some() && finite_sides.is_none() && operands.are_covered() {
        return without_data(Missing::Absent("a side of the comparison is not a finite number".into()));
    }
    let mut finding = Finding::new(decide(predicate, predicate.margin(operands.ranges()), &operands), comparison.unit);
    describe(&mut finding, predicate, &operands);
    if finding.verdict == Verdict::Inconclusive {
        finding.reason = Some(operands.reason().cloned().unwrap_or(Reason::Rounding));
    } else if mode != IntervalMode::Ignored {
        finding.warnings = predicate
            .operands()
            .zip(operands.estimates())
            .filter_map(|(it, estimate)| thin_percentile(it, estimate.count?))
            .collect();
        allow_for_noise(&mut finding, predicate, &operands, mode);
    }
    if finding.verdict == Verdict::Fail {
        finding.subject = subject(predicate, read).map(Box::new);
    }
    finding
}

/// Of several figures of this run, it is the first that has a limit on its worse side.
fn subject<'a>(predicate: Predicate<'a>, read: Read<'_, 'a>) -> Option<Subject> {
    let describe = |(position, operand): (usize, &'a Operand)| Subject {
        scope: read(operand).0,
        measure: operand.measure.clone(),
        has_upper_limit: predicate.bounds_from_above(position),
        counterpart: None,
    };
    let all: Vec<_> = predicate.operands().enumerate().map(describe).collect();
    let more_is_better = |measure: &Measure| {
        measure.is_completion_rate() || matches!(measure, Measure::Attainment(_) | Measure::Capacity)
    };
    let of_this_run = all.iter().filter(|it| !it.scope.baseline);
    let chosen = of_this_run.min_by_key(|it| it.has_upper_limit == more_is_better(&it.measure))?;
    let is_other_side = |scope: &&Scope| scope.baseline || scope.target != chosen.scope.target;
    Some(Subject { counterpart: all.iter().map(|it| &it.scope).find(is_other_side).cloned(), ..chosen.clone() })
}

fn measure<'a>(operand: &'a Operand, read: Read<'_, 'a>) -> Result<Measured<'a>, Missing> {
    let (scope, reading) = read(operand);
    match reading {
        Ok(estimate) if estimate.value.is_some_and(|value| !value.is_finite()) => {
            Err(Missing::Absent(format!("`{}` is not a finite number", operand.text)))
        }
        Ok(estimate) => Ok(Measured { scope, measure: &operand.measure, estimate }),
        Err(missing) => Err(naming(operand, missing)),
    }
}

pub fn naming(operand: &Operand, missing: Missing) -> Missing {
    match missing {
        Missing::Absent(why) => Missing::Absent(format!("`{}` has no value: {why}", operand.text)),
        other => other,
    }
}

/// Fills in the figures that a report shows.
fn describe(finding: &mut Finding, predicate: Predicate, operands: &Operands) {
    let Comparison { left, right, .. } = predicate.comparison;
    let values: Vec<f64> = operands.estimates().map(|estimate| estimate.value.unwrap_or(f64::NAN)).collect();
    let (values, ranges) = (predicate.sides(&values), predicate.side_ranges(operands.ranges()));
    let side = |value: f64, range, operands: &[Operand]| {
        Some(Side { value: value.is_finite().then_some(value), range, is_constant: operands.is_empty() })
    };
    let sides = (side(values.0, ranges.0, &left.operands), side(values.1, ranges.1, &right.operands));
    let first_measured = if right_is_measured(predicate.comparison) { left.operands.len() } else { 0 };
    (finding.measured, finding.limit) = measured_first(predicate.comparison, sides);
    finding.count = operands.estimates().nth(first_measured).and_then(|estimate| estimate.count);
    finding.coverage = operands.estimates().try_fold(1.0, |least: f64, it| Some(least.min(it.coverage.share?)));
    finding.counts_requests = predicate.operands().all(|operand| operand.measure == Measure::Total(Total::Requests));
    let size = values.0.abs().max(values.1.abs()).max(f64::MIN_POSITIVE);
    finding.slack = predicate.margin(operands.ranges()).low / size;
}

/// The measured side is the left, unless it is a constant or the baseline's and the right is not.
fn right_is_measured(comparison: &Comparison) -> bool {
    let weight = |operands: &[Operand]| operands.iter().map(|operand| !operand.selector.baseline).max();
    weight(&comparison.right.operands) > weight(&comparison.left.operands)
}

fn measured_first<T>(comparison: &Comparison, (left, right): (T, T)) -> (T, T) {
    if right_is_measured(comparison) { (right, left) } else { (left, right) }
}

fn thin_percentile(operand: &Operand, requests: u64) -> Option<String> {
    let Measure::Statistic(metric, Statistic::Percentile(percent)) = operand.measure else { return None };
    let needed = needed_for_percentile(percent, requests).filter(|_| metric != RequestMetric::Itl)?;
    Some(format!(
        "p{percent} of only {} is just the most extreme of them; it needs {needed}",
        counted(requests, "request")
    ))
}

fn allow_for_noise(finding: &mut Finding, predicate: Predicate, operands: &Operands, mode: IntervalMode) {
    let (levels, drift, is_asked) = match mode {
        IntervalMode::Ignored => return,
        IntervalMode::Shown(drift) => (Confidence::of_one(USUAL_CONFIDENCE), drift, false),
        IntervalMode::Decides(levels, drift) => (levels, drift, true),
    };
    let noise = Noise::new(operands, drift);
    if predicate.is_equality() || !noise.exists() {
        finding.lacks_interval = is_asked;
        return;
    }
    let measured_side = |ranges: &[Range]| measured_first(predicate.comparison, predicate.side_ranges(ranges)).0;
    // A side that holds both runs, as a ratio does, has the noise of the comparison. Any other has only its own.
    let is_one_side = finding.limit.is_some_and(|limit| limit.is_constant);
    let alone = Noise::of_each_alone(operands);
    let shown = if is_one_side { &noise } else { &alone }.ranges(noise.at_this_look(levels.asked), 1.0);
    finding.interval = Some(Interval::new(shown.of(measured_side), levels.asked));
    finding.test = noise.test();
    finding.names_test = is_asked;

    let confidence = noise.at_this_look(if finding.verdict == Verdict::Pass { levels.to_pass } else { levels.to_fail });
    let noisy = noise.ranges(confidence, 1.0);
    if decide(predicate, noisy.of(|it| predicate.margin(it)), operands) != Verdict::Inconclusive {
        return;
    }
    if is_asked {
        let undecided = Undecided { predicate, noise: &noise, margin: predicate.margin(operands.ranges()), confidence };
        finding.reason = Some(undecided.reason(finding, operands, levels.asked));
        finding.verdict = Verdict::Inconclusive;
    } else if noisy.are_bounded() && !finding.is_all_or_none() {
        finding.warnings.push("the margin is within noise, so another run may come out the other way".into());
    }
}
