//! What would decide a comparison whose limit lies within its noise.

use super::finding::Finding;
use super::noise::{Noise, NoisyRanges};
use super::propagation::Operands;
use crate::plan::Range;
use crate::query::predicate::Predicate;
use crate::query::{Outlook, Reason};
use crate::stats::with_power;
use crate::verdict::outcome::Test;

/// Advice looks no further than a run this many times as long.
const MOST_GROWTH: f64 = 10_000.0;
/// A longer run measures other values. Were it just long enough for these, it would decide only half of the time.
const POWER: f64 = 0.9;
/// A range that is narrower than this share of the noise is not worth a remedy of its own.
const LEAST_RANGE_SHARE: f64 = 0.25;

pub struct Undecided<'u, 'o, 'a> {
    pub predicate: Predicate<'a>,
    pub noise: &'u Noise<'o, 'a>,
    /// Without noise.
    pub margin: Range,
    /// That of its bounds.
    pub confidence: f64,
}

impl Undecided<'_, '_, '_> {
    /// `asked` is the scenario's confidence.
    pub fn reason(&self, finding: &Finding, operands: &Operands, asked: f64) -> Reason {
        let reach = self.reach_of_noise();
        if let Some(reason) = operands.reason().filter(|_| self.is_range_the_cause(operands, reach)) {
            return reason.clone();
        }
        let of_limit = finding.test.and(finding.limit).and_then(|limit| Some(reach / limit.value?.abs()));
        let smallest_change = of_limit.filter(|change| change.is_finite() && *change > 0.0);
        Reason::Noise { confidence: asked, smallest_change, outlook: self.outlook(finding) }
    }

    /// How far noise moves the margin towards the limit.
    fn reach_of_noise(&self) -> f64 {
        let noisy = self.noise.ranges(self.confidence, 1.0).of_unshifted(|it| self.predicate.margin(it));
        if self.margin.low >= 0.0 { self.margin.low - noisy.low } else { noisy.high - self.margin.high }
    }

    /// The measured values are beyond noise, and their ranges take up the room that is left.
    fn is_range_the_cause(&self, operands: &Operands, reach: f64) -> bool {
        let Some(values) = operands.values() else { return false };
        let measured = self.predicate.margin(&values.into_iter().map(Range::point).collect::<Vec<_>>()).low.abs();
        let lost_to_ranges = measured - self.margin.low.abs().min(self.margin.high.abs());
        measured > reach && lost_to_ranges > LEAST_RANGE_SHARE * reach
    }

    fn outlook(&self, finding: &Finding) -> Outlook {
        if let Some((growth, count)) = self.growth_needed(finding).zip(finding.count) {
            return Outlook::Requests { more: roughly((growth - 1.0) * count as f64), in_each: finding.test.is_some() };
        }
        match finding.test {
            _ if !self.noise.ranges(self.confidence, MOST_GROWTH).are_bounded() => Outlook::NoInterval,
            Some(Test::History) => Outlook::Spread,
            Some(_) if self.noise.has_drift() => Outlook::Drift,
            _ => Outlook::TooClose,
        }
    }

    /// How many times longer the run must be to decide, if the measured values are the true ones.
    fn growth_needed(&self, finding: &Finding) -> Option<f64> {
        let decides =
            |ranges: NoisyRanges| self.predicate.holds_with(ranges.of(|it| self.predicate.margin(it))).is_some();
        // A run that lacks only the count for a bound, or has no request on the wrong side, has no value to repeat.
        let lacks_only_count = finding.is_all_or_none() || !self.noise.ranges(self.confidence, 1.0).are_bounded();
        let confidence = if lacks_only_count { self.confidence } else { with_power(self.confidence, POWER) };
        let is_enough = |growth| decides(self.noise.ranges(confidence, growth));
        let (mut short, mut enough) = (1.0_f64, is_enough(MOST_GROWTH).then_some(MOST_GROWTH)?);
        for _ in 0..9 {
            let middle = (short * enough).sqrt();
            *(if is_enough(middle) { &mut enough } else { &mut short }) = middle;
        }
        Some(enough)
    }
}

/// Rounded up to two digits.
fn roughly(count: f64) -> u64 {
    let step = 10_f64.powf((count.log10().floor() - 1.0).max(0.0));
    (((count / step).ceil() * step) as u64).max(1)
}
