//! What was found of a condition, in figures and in words, given a reading of each operand.

use super::logic::{self, Join, Test};
use super::propagation::{USUAL_CONFIDENCE, Variables};
use super::{Interval, Verdict};
use crate::measure::figure::{self, counted, in_unit};
use crate::plan::{Comparison, Condition, Measure, Operand, Statistic, Total, Unit};
use crate::query::scope::{Gap, Reading, Scope};

#[derive(Clone, Debug)]
pub struct Finding {
    pub verdict: Verdict,
    /// Why it could not be measured.
    pub gap: Option<Gap>,
    pub measured: Option<f64>,
    pub limit: Option<f64>,
    pub unit: Unit,
    pub count: Option<u64>,
    pub interval: Option<Interval>,
    pub requests_needed: Option<u64>,
    pub detail: String,
    pub warnings: Vec<String>,
    /// The margin as a share of the larger side.
    slack: f64,
}

impl Finding {
    pub fn without_data(gap: Gap, unit: Unit) -> Self {
        let verdict = match gap {
            Gap::Absent(_) => Verdict::Fail,
            Gap::Unusable(_) => Verdict::Error,
            Gap::Excused(_) => Verdict::Pass,
        };
        Self { detail: gap.reason().to_owned(), gap: Some(gap), ..Self::new(verdict, unit) }
    }

    pub fn new(verdict: Verdict, unit: Unit) -> Self {
        Self {
            verdict,
            gap: None,
            measured: None,
            limit: None,
            unit,
            count: None,
            interval: None,
            requests_needed: None,
            detail: String::new(),
            warnings: Vec::new(),
            slack: f64::NEG_INFINITY,
        }
    }

    pub fn is_excused(&self) -> bool {
        matches!(self.gap, Some(Gap::Excused(_)))
    }

    pub fn is_worse_than(&self, other: &Self) -> bool {
        let badness = |finding: &Self| (finding.verdict, -finding.slack);
        badness(self) > badness(other)
    }

    /// An operand with no data decides, even beside an `or` that holds.
    fn joined(join: Join, a: Self, b: Self) -> Self {
        let is_broken = |finding: &Self| finding.gap.is_some() && !finding.is_excused();
        let wants_worst = matches!(join, Join::All) || is_broken(&a) || is_broken(&b);
        let takes_b = match (join, is_broken(&a), is_broken(&b)) {
            (Join::Any, false, true) => true,
            (Join::Any, true, false) => false,
            _ => b.is_worse_than(&a) == wants_worst,
        };
        let (mut kept, other) = if takes_b { (b, a) } else { (a, b) };
        if wants_worst {
            kept.warnings.extend(other.warnings);
        }
        kept
    }
}

/// How much is made of noise.
#[derive(Clone, Copy, PartialEq)]
pub enum Rigour {
    /// The measured value decides, and nothing more is worked out.
    Bare,
    /// The measured value decides; the interval is shown.
    Shown,
    Confidence(f64),
}

pub fn find<'a>(condition: &'a Condition, rigour: Rigour, read: &dyn Fn(&'a Operand) -> (Scope, Reading)) -> Finding {
    logic::fold(condition, |test| find_one(test, rigour, read), Finding::joined)
}

pub fn find_one<'a>(test: Test<'a>, rigour: Rigour, read: &dyn Fn(&'a Operand) -> (Scope, Reading)) -> Finding {
    let unit = test.comparison.unit;
    let readings: Vec<_> = test.operands().map(|operand| (operand, read(operand))).collect();
    let gaps = readings.iter().filter_map(|(operand, (_, reading))| match reading {
        Ok(estimate) if estimate.value.is_finite() => None,
        Ok(_) => Some(Gap::Absent(format!("`{}` is not a finite number", operand.text))),
        Err(Gap::Absent(reason)) => Some(Gap::Absent(format!("`{}` has no value: {reason}", operand.text))),
        Err(gap) => Some(gap.clone()),
    });
    if let Some(finding) = gaps.map(|gap| Finding::without_data(gap, unit)).max_by_key(|finding| finding.verdict) {
        return Finding { limit: constant_limit(test.comparison), ..finding };
    }
    let right_is_measured = right_is_measured(test.comparison);
    let first_measured = if right_is_measured { test.comparison.left.operands.len() } else { 0 };
    let count = readings.get(first_measured).and_then(|(_, (_, reading))| reading.as_ref().ok()?.count);
    let variables = Variables::new(
        readings.into_iter().filter_map(|(operand, (scope, reading))| Some((scope, &operand.measure, reading.ok()?))),
    );
    let sides = |values: &[f64]| {
        let (left, right) = test.sides(values);
        if right_is_measured { (right, left) } else { (left, right) }
    };
    let values = variables.measured(test);
    let (measured, limit) = sides(&values);
    if !measured.is_finite() || !limit.is_finite() {
        return Finding::without_data(Gap::Absent("a side of the comparison is not a finite number".into()), unit);
    }
    let mut finding = Finding {
        measured: Some(measured),
        limit: Some(limit),
        count,
        detail: describe(measured, limit, count, test.comparison),
        warnings: variables.estimates().filter_map(|estimate| estimate.warning.clone()).collect(),
        slack: test.margin(&values) / measured.abs().max(limit.abs()).max(f64::MIN_POSITIVE),
        ..Finding::new(if test.holds(&values) { Verdict::Pass } else { Verdict::Fail }, unit)
    };
    if !test.is_equality() && variables.estimates().any(|estimate| estimate.open_to.is_some()) {
        finding.verdict = variables.region(None).verdict(test);
        if finding.verdict == Verdict::Inconclusive {
            finding.detail += ", but the search leaves open that the capacity is higher";
        }
    } else if rigour != Rigour::Bare {
        weigh_noise(&mut finding, test, &variables, rigour, |values| sides(values).0);
    }
    finding
}

fn weigh_noise(finding: &mut Finding, test: Test, variables: &Variables, rigour: Rigour, side: impl Fn(&[f64]) -> f64) {
    let asked = if let Rigour::Confidence(confidence) = rigour { Some(confidence) } else { None };
    if test.is_equality() || !variables.has_noise() {
        if asked.is_some() {
            finding.detail += "; this form has no interval, so the measured value decides";
        }
        return;
    }
    let confidence = asked.unwrap_or(USUAL_CONFIDENCE);
    let region = variables.region(Some((confidence, 1.0)));
    let interval = region.interval(confidence, side);
    finding.interval = Some(interval);
    let verdict = region.verdict(test);
    if asked.is_none() {
        // A clean sheet against a small share says little, but it is no near thing.
        let is_clean = finding.unit == Unit::Share && matches!(finding.measured, Some(0.0 | 1.0));
        if verdict == Verdict::Inconclusive && region.is_bounded() && !is_clean {
            finding.warnings.push("the margin is within noise, so another run may come out the other way".into());
        }
        return;
    }
    finding.verdict = verdict;
    if verdict == Verdict::Inconclusive {
        let growth = variables.growth_needed(test, confidence);
        finding.requests_needed =
            growth.zip(finding.count).map(|(growth, count)| roughly((growth - 1.0) * count as f64));
        finding.detail += &format!("; undecided at {} confidence", figure::share(confidence));
        finding.detail += &match finding.requests_needed {
            Some(needed) => format!(", which needs about {}", counted(needed, "more request")),
            None if !variables.region(Some((confidence, 1e4))).is_bounded() => ", as the data give no interval".into(),
            None => ", and too close to the limit for a longer run to help".to_owned(),
        };
    }
}

/// Rounded up to two digits.
fn roughly(count: f64) -> u64 {
    let step = 10_f64.powf((count.log10().floor() - 1.0).max(0.0));
    (((count / step).ceil() * step) as u64).max(1)
}

fn describe(measured: f64, limit: f64, count: Option<u64>, comparison: &Comparison) -> String {
    let show = |value| in_unit(value, comparison.unit);
    let looks_equal = measured != limit && show(measured) == show(limit);
    let mut text = match comparison.unit {
        Unit::Ms if looks_equal => format!("measured {}ms", (measured * 1e6).round() / 1e6),
        Unit::Share if looks_equal => format!("measured {}%", (measured * 1e8).round() / 1e6),
        _ if looks_equal => format!("measured {}", (measured * 1e6).round() / 1e6),
        _ => format!("measured {}", show(measured)),
    };
    let counts_requests = comparison.operands().all(|operand| operand.measure == Measure::Total(Total::Requests));
    if let Some(count) = count.filter(|_| !counts_requests) {
        text += &format!(" over {}", counted(count, "request"));
    }
    if constant_limit(comparison).is_none() {
        text += &format!(", against {}", show(limit));
    }
    text
}

/// The measured side is the left, unless it is a constant or the baseline's and the right is not.
fn right_is_measured(comparison: &Comparison) -> bool {
    let weight = |operands: &[Operand]| operands.iter().map(|operand| !operand.selector.baseline).max();
    weight(&comparison.right.operands) > weight(&comparison.left.operands)
}

pub fn constant_limit(comparison: &Comparison) -> Option<f64> {
    let side = [&comparison.right, &comparison.left].into_iter().find(|side| side.operands.is_empty())?;
    Some(side.formula.evaluate(&[])).filter(|limit| limit.is_finite())
}

/// The operand, where one stands bare on one side and the other side is a constant.
pub fn lone_operand(comparison: &Comparison) -> Option<&Operand> {
    let (([operand], [], side, _) | ([], [operand], _, side)) =
        (&comparison.left.operands[..], &comparison.right.operands[..], &comparison.left, &comparison.right)
    else {
        return None;
    };
    [0.37, 1234.5].iter().all(|&value| side.formula.evaluate(&[value]) == value).then_some(operand)
}

pub fn statistic_name(statistic: Statistic) -> String {
    match statistic {
        Statistic::Mean => "mean".into(),
        Statistic::Min => "min".into(),
        Statistic::Max => "max".into(),
        Statistic::Sd => "sd".into(),
        Statistic::Count => "count".into(),
        Statistic::Percentile(50.0) => "median".into(),
        Statistic::Percentile(percent) => format!("p{percent}"),
    }
}
