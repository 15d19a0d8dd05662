//! Confidence bounds for correlated samples.

pub mod bounds;
