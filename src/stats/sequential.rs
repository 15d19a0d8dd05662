//! A boundary that stays valid however often a growing run is looked at.
//!
//! With a share `t` of the budget used and the truth on the limit, the evidence so far is a Brownian motion `B(t)`, and
//! the measured value is `B(t) / √t` standard errors from the limit. A test stops when `B(t)` reaches the line
//! `a (1 + t)`. The chance that it ever does by `t = 1` is `Φ(−2a) + exp(−2a²) / 2`, which `a` sets to the error
//! that is allowed.

use statrs::distribution::{ContinuousCDF, Normal};

use super::quantiles::{confidence_of, usable};

/// The confidence that bounds need at one look, for all looks together to have `confidence`.
/// For 95% they lie 3.96 standard errors out at a tenth of the budget, 2.41 at half and 2.27 at its end.
pub fn confidence_at_look(confidence: f64, budget_used: f64) -> f64 {
    let share = budget_used.clamp(f64::MIN_POSITIVE, 1.0);
    confidence_of(intercept(1.0 - usable(confidence)) * (1.0 + share) / share.sqrt())
}

fn intercept(error: f64) -> f64 {
    let crossing_chance = |a: f64| Normal::standard().cdf(-2.0 * a) + (-2.0 * a * a).exp() / 2.0;
    let (mut low, mut high) = (0.0, 4.0);
    for _ in 0..30 {
        let middle = f64::midpoint(low, high);
        *(if crossing_chance(middle) > error { &mut low } else { &mut high }) = middle;
    }
    high
}

#[cfg(test)]
mod tests {
    use rand_distr::{Distribution, StandardNormal};

    use super::*;
    use crate::plan::Key;
    use crate::stats::normal;

    #[test]
    fn two_hundred_looks_err_no_more_often_than_one() {
        const LOOKS: usize = 200;
        let share_crossing = |boundary: &dyn Fn(f64) -> f64| {
            let limits: Vec<f64> = (1..=LOOKS).map(|n| boundary(n as f64 / LOOKS as f64) * (n as f64).sqrt()).collect();
            let crosses = |trial: &u64| {
                let (mut generator, mut sum) = (Key::new(*trial).generator(), 0.0);
                limits.iter().any(|limit| {
                    sum += Distribution::<f64>::sample(&StandardNormal, &mut generator);
                    sum >= *limit
                })
            };
            (0..4000).filter(crosses).count() as f64 / 4000.0
        };
        let wrong = share_crossing(&|used| normal(confidence_at_look(0.95, used)));
        assert!((0.035..0.055).contains(&wrong), "{wrong}");
        assert!(share_crossing(&|_| normal(0.95)) > 0.3);
    }
}
