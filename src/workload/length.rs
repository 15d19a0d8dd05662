//! Drawing lengths, counts and times from their distributions.

use rand_distr::{Distribution, StandardNormal};

use crate::plan::{Key, Length};

/// No request is made longer than this, which is about the 64 MiB that a dataset's row may have.
pub const MAX_TOKENS: u32 = 10_000_000;

/// From 0 up to 1, but never 1.
pub fn fraction(key: Key) -> f64 {
    (key.bits() >> 11) as f64 / (1u64 << 53) as f64
}

pub fn draw(length: Length, key: Key) -> f64 {
    let normal = || -> f64 { StandardNormal.sample(&mut key.generator()) };
    match length {
        Length::Fixed(value) => value,
        Length::Uniform { low, high } => low + (high - low) * fraction(key),
        Length::Normal { mean, sd } => mean + sd * normal(),
        Length::Lognormal { median, sigma } => median * (sigma * normal()).exp(),
    }
}

/// A whole number from 1 to `most`. Both ends of a uniform range are as likely as any number between.
pub fn draw_count(length: Length, key: Key, most: u32) -> u32 {
    let value = match length {
        Length::Uniform { low, high } => draw(Length::Uniform { low: low.round(), high: high.round() + 1.0 }, key),
        _ => draw(length, key).round(),
    };
    (value as u32).clamp(1, most.max(1))
}

pub fn median(length: Length) -> f64 {
    match length {
        Length::Fixed(median) | Length::Normal { mean: median, .. } | Length::Lognormal { median, .. } => median,
        Length::Uniform { low, high } => (low + high) / 2.0,
    }
}
