//! Confidence bounds that allow for correlated neighbours, by batch means. docs/gating.md gives the method.
//!
//! The spread between batches of consecutive requests says how many independent requests a run is worth. Bounds on
//! shares and percentiles are the exact binomial ones for that smaller number, so they are never narrower than for independent requests.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::checked_beta_reg;

use super::batches::Batches;
use super::congestion::Congestion;
use super::quantiles::{normal, usable};
use crate::measure::{Distribution, Summary, nearest_rank};

/// A run that happened to miss a queue's rare long backlogs has low values and also a small spread.
/// So measured dependence is raised to this power, and a mean's upper bound is stretched by this much of its relative
/// error. Both were set on a queue at 85% utilisation, and neither changes much where requests are independent.
const DEPENDENCE_POWER: f64 = 1.1;
const SKEW_ALLOWANCE: f64 = 4.0;

/// How many samples are worth one independent one. `marks[0]` tell which were in the tail, or missed a condition. The
/// rest are of commoner events that come at the same times.
pub fn tail_dependence(marks: &[Batches], congestion: Congestion, confidence: f64) -> f64 {
    let of_queue = congestion.dependence_of_tail();
    marks.iter().map(|marks| marks.dependence(confidence)).fold(of_queue.max(1.0), f64::max).powf(DEPENDENCE_POWER)
}

/// The chance of at most `hits` in `trials`. Neither need be whole.
fn binomial_cdf(hits: f64, trials: f64, chance: f64) -> f64 {
    let variance = trials * chance * (1.0 - chance);
    if hits >= trials {
        1.0
    } else if variance > 2000.0 {
        // The incomplete beta function converges slowly here, and the normal curve is as good.
        Normal::standard().cdf((hits + 0.5 - trials * chance) / variance.sqrt())
    } else {
        checked_beta_reg(trials - hits, hits + 1.0, 1.0 - chance).unwrap_or(1.0)
    }
}

/// The Clopper-Pearson upper bound on a share.
fn most_share(share: f64, trials: f64, confidence: f64) -> f64 {
    let (mut low, mut high) = (share, 1.0);
    for _ in 0..44 {
        let middle = (low + high) / 2.0;
        let plausible = binomial_cdf(share * trials, trials, middle) > 1.0 - usable(confidence);
        *(if plausible { &mut low } else { &mut high }) = middle;
    }
    high
}

/// The fewest independent requests that can show a share to be below `share`: 299 for 1% at 95%.
pub fn fewest_requests(share: f64, confidence: f64) -> f64 {
    ((1.0 - usable(confidence)).ln() / (-share).ln_1p()).ceil()
}

/// Bounds on the mean of `hits`.
pub fn share_bounds(hits: &Batches, dependence: f64, confidence: f64, growth: f64) -> (f64, f64) {
    let (share, trials) = (hits.mean(), hits.count() * growth / dependence);
    (1.0 - most_share(1.0 - share, trials, confidence), most_share(share, trials, confidence))
}

pub fn percentile_bounds(
    values: &Distribution,
    percent: f64,
    dependence: f64,
    confidence: f64,
    growth: f64,
) -> (f64, f64) {
    let (count, tail) = (values.count(), 1.0 - percent / 100.0);
    let trials = count as f64 * growth / dependence;
    // The most values that may lie beyond a bound which leaves at most `share` of the population there.
    let most_beyond = |share: f64| {
        let is_shown = |beyond: u64| {
            binomial_cdf(beyond as f64 / count as f64 * trials, trials, share) <= 1.0 - usable(confidence)
        };
        let (mut shown, mut not_shown) = (is_shown(0).then_some(0)?, count);
        while not_shown - shown > 1 {
            let middle = shown.midpoint(not_shown);
            *(if is_shown(middle) { &mut shown } else { &mut not_shown }) = middle;
        }
        Some(shown)
    };
    let rank = nearest_rank(percent, count);
    let low = most_beyond(1.0 - tail).and_then(|below| values.at_rank(rank.min(below + 1))).map(|at| at.0);
    let high = match most_beyond(tail) {
        Some(above) => values.at_rank(rank.max(count - above)).map(|at| at.1),
        None if count as f64 * growth < fewest_requests(tail, confidence) => None,
        None => beyond_the_worst(values, tail, most_share(0.0, trials, confidence)),
    };
    (low.unwrap_or(0.0), high.unwrap_or(f64::INFINITY))
}

/// When the whole tail came in one or two bursts, up to a share `unseen` of the population may be worse than the worst
/// value. The bound then follows an exponential tail, as a queue has, through the median and that worst value.
fn beyond_the_worst(values: &Distribution, tail: f64, unseen: f64) -> Option<f64> {
    let (median, worst) = (values.percentile(50.0)?, values.at_rank(values.count())?.1);
    (unseen < 0.5).then(|| worst + (worst - median) * (unseen / tail).ln().max(0.0) / (0.5 / unseen).ln())
}

pub fn mean_bounds(
    values: &Distribution,
    sums: &Batches,
    congestion: Congestion,
    confidence: f64,
    growth: f64,
) -> (f64, f64) {
    let (Some(Summary { mean, sd, min, .. }), Some(variance)) = (values.summary(), sums.variance(confidence)) else {
        return (0.0, f64::INFINITY);
    };
    if sd == 0.0 {
        return (mean, mean);
    }
    let independent = sd * sd / sums.count();
    let measured = values.in_units(variance.sqrt()).powi(2) / independent;
    let dependence = measured.max(congestion.dependence_of_mean()).max(1.0).powf(DEPENDENCE_POWER);
    let reach = normal(confidence) * (independent * dependence / growth).sqrt();
    let above_floor = mean - min;
    let high = mean + reach * (1.0 + SKEW_ALLOWANCE * reach / above_floor);
    ((mean - reach).max(0.0), high)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::BATCHES;

    fn bounds(count: usize, is_hit: impl Fn(usize) -> bool) -> (f64, f64) {
        let mut hits = Batches::default();
        (0..count).for_each(|index| hits.add(index * BATCHES / count, is_hit(index).into()));
        share_bounds(&hits, tail_dependence(std::slice::from_ref(&hits), Congestion::default(), 0.95), 0.95, 1.0)
    }

    #[test]
    fn evenly_spread_hits_get_the_exact_binomial_bounds() {
        let (low, high) = bounds(3200, |index| index % 100 == 0);
        assert!((low - 0.007_289).abs() < 1e-5 && (high - 0.013_408).abs() < 1e-5, "{low} {high}");
        let (low, high) = bounds(299, |_| false);
        assert!(low == 0.0 && high < 0.01 && high > 0.0099, "{low} {high}");
        assert_eq!(fewest_requests(0.01, 0.95), 299.0);
    }

    #[test]
    fn hits_in_one_burst_give_much_wider_bounds() {
        let (low, high) = bounds(3200, |index| index < 32);
        assert!(low < 0.001 && high > 0.04, "{low} {high}");
    }
}
