//! One-sided quantiles of the normal and Student's distributions.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// Keeps a confidence where its quantiles are positive and finite.
pub(super) fn usable(confidence: f64) -> f64 {
    confidence.clamp(0.501, 1.0 - 1e-9)
}

pub fn normal(confidence: f64) -> f64 {
    Normal::standard().inverse_cdf(usable(confidence))
}

pub(super) fn confidence_of(standard_errors: f64) -> f64 {
    usable(Normal::standard().cdf(standard_errors))
}

/// For a variance that was estimated from `samples` values. `None` with fewer than two.
pub(super) fn student(confidence: f64, samples: usize) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, samples as f64 - 1.0).ok()?.inverse_cdf(usable(confidence)))
}

/// The confidence at which a true margin must be clear, for a test at `confidence` to find it in `power` of all runs.
pub fn with_power(confidence: f64, power: f64) -> f64 {
    confidence_of(normal(confidence) + normal(power))
}
