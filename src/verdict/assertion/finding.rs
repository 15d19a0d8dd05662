//! What was found of a condition, in figures. `detail` words it once it is complete.

use std::time::Duration;

use crate::measure::figure::{self, counted, in_unit};
use crate::plan::{Comparison, Measure, Range, Unit};
use crate::query::predicate::Join;
use crate::query::{Missing, Reason, Scope};
use crate::verdict::message;
use crate::verdict::outcome::{Interval, Test, Verdict};

#[derive(Clone, Debug)]
pub struct Finding {
    pub verdict: Verdict,
    /// Why it could not be measured.
    pub missing: Option<Missing>,
    /// Why it is inconclusive.
    pub reason: Option<Reason>,
    pub measured: Option<Side>,
    pub limit: Option<Side>,
    pub unit: Unit,
    pub count: Option<u64>,
    /// The least among its operands. `None` if one is not known.
    pub coverage: Option<f64>,
    pub interval: Option<Interval>,
    /// Set for a comparison of runs or targets that has noise.
    pub test: Option<Test>,
    pub warnings: Vec<String>,
    /// Set if it failed on a measured value.
    pub subject: Option<Box<Subject>>,
    pub window: Option<WorstWindow>,
    /// `confidence` was asked for, but this form has no interval.
    pub(super) lacks_interval: bool,
    /// The verdict rests on `test`.
    pub(super) names_test: bool,
    /// The measured side is itself the count of requests.
    pub(super) counts_requests: bool,
    /// The margin as a share of the larger side.
    pub(super) slack: f64,
}

/// The figure that a comparison is about.
#[derive(Clone, Debug)]
pub struct Subject {
    pub scope: Scope,
    pub measure: Measure,
    pub has_upper_limit: bool,
    /// The baseline or the other target that it is set against.
    pub counterpart: Option<Scope>,
}

/// One side of a comparison.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub value: Option<f64>,
    pub range: Range,
    pub is_constant: bool,
}

#[derive(Clone, Debug)]
pub struct WorstWindow {
    pub stage: String,
    pub offsets: (Duration, Duration),
    pub judged: u64,
    pub failed: u64,
}

impl Finding {
    pub(super) fn new(verdict: Verdict, unit: Unit) -> Self {
        Self {
            verdict,
            missing: None,
            reason: None,
            measured: None,
            limit: None,
            unit,
            count: None,
            coverage: None,
            interval: None,
            test: None,
            names_test: false,
            warnings: Vec::new(),
            subject: None,
            window: None,
            lacks_interval: false,
            counts_requests: false,
            slack: f64::NEG_INFINITY,
        }
    }

    pub(super) fn without_data(missing: Missing, unit: Unit) -> Self {
        let verdict = match missing {
            Missing::Absent(_) => Verdict::Fail,
            Missing::Unusable(_) => Verdict::Error,
            Missing::Excused(_) => Verdict::Pass,
        };
        Self { missing: Some(missing), ..Self::new(verdict, unit) }
    }

    pub fn is_excused(&self) -> bool {
        matches!(self.missing, Some(Missing::Excused(_)))
    }

    /// Whether it is a share of 0% or 100%, which is no near thing however wide its interval.
    pub(super) fn is_all_or_none(&self) -> bool {
        self.unit == Unit::Share && matches!(self.measured.and_then(|it| it.value), Some(0.0 | 1.0))
    }

    pub(super) fn is_worse_than(&self, other: &Self) -> bool {
        let badness = |finding: &Self| (finding.verdict, -finding.slack);
        badness(self) > badness(other)
    }

    /// An operand with no data decides, even beside an `or` that holds.
    pub(super) fn joined(join: Join, a: Self, b: Self) -> Self {
        let is_broken = |finding: &Self| finding.missing.is_some() && !finding.is_excused();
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

    /// `measured 612ms over 4,810 requests`, and then what else bears on the verdict.
    pub fn detail(&self) -> String {
        let mut text = match &self.missing {
            Some(Missing::Absent(why) | Missing::Unusable(why) | Missing::Excused(why)) => why.clone(),
            None => self.measurement(),
        };
        if let Some(WorstWindow { stage, offsets: (start, end), judged, failed }) = &self.window {
            let windows = counted(*judged, "window");
            text += &format!(" from {} to {} of `{stage}`; ", offset(*start), offset(*end));
            text += &match failed {
                0 => format!("the worst of {windows}"),
                _ => format!("{} of {windows} failed", figure::count(*failed)),
            };
        }
        if let Some(test) = self.test.filter(|_| self.names_test) {
            text += &format!(", by {}", message::test_name(test));
        }
        if self.lacks_interval {
            text += "; this form has no interval, so the measured value decides";
        }
        if let Some(reason) = &self.reason {
            text += &format!("; {}", message::describe(reason));
            text.extend(self.ranges().filter(|_| !matches!(reason, Reason::Noise { .. })));
        }
        text
    }

    fn measurement(&self) -> String {
        let show = |value| in_unit(value, self.unit);
        let Some(measured) = self.measured.and_then(|side| side.value) else { return "not measured".into() };
        let looks_equal =
            self.limit.and_then(|side| side.value).is_some_and(|it| it != measured && show(it) == show(measured));
        let mut text = match self.unit {
            Unit::Ms if looks_equal => format!("measured {}ms", (measured * 1e6).round() / 1e6),
            Unit::Share if looks_equal => format!("measured {}%", (measured * 1e8).round() / 1e6),
            _ if looks_equal => format!("measured {}", (measured * 1e6).round() / 1e6),
            _ => format!("measured {}", show(measured)),
        };
        if let Some(count) = self.count.filter(|_| !self.counts_requests) {
            text += &format!(" over {}", counted(count, "request"));
        }
        if let Some(Side { value: Some(limit), is_constant: false, .. }) = self.limit {
            text += &format!(", against {}", show(limit));
        }
        text
    }

    /// `, so it may be 20ms to 50ms`. Nothing is said of a side that is exact, or of which nothing is known.
    fn ranges(&self) -> Option<String> {
        let show = |value| in_unit(value, self.unit);
        let words = |side: Option<Side>| match side?.range {
            Range { low, high } if show(low) == show(high) => None,
            Range { low, high } if high.is_finite() && low.is_finite() => {
                Some(format!("{} to {}", show(low), show(high)))
            }
            Range { low, .. } => (low > 0.0).then(|| format!("{} or more", show(low))),
        };
        match (words(self.measured), words(self.limit)) {
            (Some(measured), Some(limit)) => Some(format!(", so it may be {measured}, against {limit}")),
            (Some(measured), None) => Some(format!(", so it may be {measured}")),
            (None, limit) => limit.map(|limit| format!(", so the limit may be {limit}")),
        }
    }
}

/// To the millisecond, as neighbouring windows must not read the same.
fn offset(time: Duration) -> String {
    format!("{}s", (time.as_secs_f64() * 1e3).round() / 1e3)
}

pub fn constant_limit(comparison: &Comparison) -> Option<f64> {
    let side = [&comparison.right, &comparison.left].into_iter().find(|side| side.operands.is_empty())?;
    Some(side.formula.evaluate(&[])).filter(|limit| limit.is_finite())
}
