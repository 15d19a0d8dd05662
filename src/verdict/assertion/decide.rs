//! The one place where the figures of a comparison become a pass, a failure or an inconclusive verdict.

use itertools::Itertools;

use super::finding::{Finding, Side, constant_limit};
use super::propagation::{Measured, Operands};
use crate::measure::figure::counted;
use crate::plan::{Comparison, Condition, Measure, Operand, Range, RequestMetric, Statistic, Total, Unit};
use crate::query::predicate::{self, Join, Predicate};
use crate::query::{Missing, Reading, Reason, Scope, needed_for_percentile};
use crate::verdict::outcome::{Interval, Verdict};

/// The confidence of the intervals that are shown where a scenario asks for none.
const USUAL_CONFIDENCE: f64 = 0.95;
/// Advice on how many more requests would decide looks no further than a run this many times as long.
const MOST_GROWTH: f64 = 10_000.0;

/// What is made of sampling noise.
#[derive(Clone, Copy, PartialEq)]
pub enum IntervalMode {
    Ignored,
    /// The interval is shown, and does not decide.
    Shown,
    Confidence(f64),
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
    finding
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
    let asked = if let IntervalMode::Confidence(confidence) = mode { Some(confidence) } else { None };
    if predicate.is_equality() || !operands.has_noise() {
        finding.lacks_interval = asked.is_some();
        return;
    }
    let confidence = asked.unwrap_or(USUAL_CONFIDENCE);
    let verdict_with =
        |noisy: &[Range]| decide(predicate, operands.with_noise(noisy, |it| predicate.margin(it)), operands);
    let is_bounded = |noisy: &[Range]| noisy.iter().all(|range| range.high.is_finite());
    let noisy = operands.noisy_ranges(confidence, 1.0);
    let measured_side = |ranges: &[Range]| measured_first(predicate.comparison, predicate.side_ranges(ranges)).0;
    finding.interval = Some(Interval::new(operands.with_noise(&noisy, measured_side), confidence));
    if verdict_with(&noisy) != Verdict::Inconclusive {
        return;
    }
    if asked.is_some() {
        let growth =
            growth_needed(|growth| verdict_with(&operands.noisy_ranges(confidence, growth)) != Verdict::Inconclusive);
        let requests_needed = growth.zip(finding.count).map(|(growth, count)| roughly((growth - 1.0) * count as f64));
        let is_bounded = is_bounded(&operands.noisy_ranges(confidence, MOST_GROWTH));
        finding.verdict = Verdict::Inconclusive;
        finding.reason = Some(Reason::Noise { confidence, requests_needed, is_bounded });
        return;
    }
    // Do not warn about noise at 0% or 100%.
    let is_all_or_none =
        finding.unit == Unit::Share && matches!(finding.measured.and_then(|it| it.value), Some(0.0 | 1.0));
    if is_bounded(&noisy) && !is_all_or_none {
        finding.warnings.push("the margin is within noise, so another run may come out the other way".into());
    }
}

/// How many times longer the run must be to decide, if the measured values stay as they are.
fn growth_needed(decides: impl Fn(f64) -> bool) -> Option<f64> {
    let (mut short, mut enough) = (1.0_f64, decides(MOST_GROWTH).then_some(MOST_GROWTH)?);
    for _ in 0..9 {
        let middle = (short * enough).sqrt();
        *(if decides(middle) { &mut enough } else { &mut short }) = middle;
    }
    Some(enough)
}

/// Rounded up to two digits.
fn roughly(count: f64) -> u64 {
    let step = 10_f64.powf((count.log10().floor() - 1.0).max(0.0));
    (((count / step).ceil() * step) as u64).max(1)
}
