//! The spread of a figure over several runs, which holds all the noise between them, whatever its cause.

use super::quantiles::student;

/// How a figure varies: by factors, as a timing does, or by amounts, as a share that may be zero does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    Logarithmic,
    Linear,
}

impl Scale {
    /// The distance on this scale that a small change of one unit makes at `value`.
    pub fn slope(self, value: f64) -> f64 {
        match self {
            Self::Logarithmic => 1.0 / value,
            Self::Linear => 1.0,
        }
    }

    pub fn distance(self, from: f64, to: f64) -> f64 {
        match self {
            Self::Logarithmic => (to / from).ln(),
            Self::Linear => to - from,
        }
    }

    /// No figure is negative.
    pub fn moved(self, value: f64, distance: f64) -> f64 {
        match self {
            Self::Logarithmic => value * distance.exp(),
            Self::Linear => (value + distance).max(0.0),
        }
    }

    /// `None` of no values.
    pub fn mean(self, values: &[f64]) -> Option<f64> {
        let first = *values.first()?;
        let distances = values.iter().map(|value| self.distance(first, *value));
        Some(self.moved(first, distances.sum::<f64>() / values.len() as f64))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub scale: Scale,
    sd: f64,
    runs: usize,
}

impl Spread {
    /// Fewer runs say less of the spread than a fixed `drift` does.
    const FEWEST_RUNS: usize = 5;

    pub fn of(values: &[f64], scale: Scale) -> Option<Self> {
        let (mean, runs) = (scale.mean(values)?, values.len());
        let squares: f64 = values.iter().map(|value| scale.distance(mean, *value).powi(2)).sum();
        (runs >= Self::FEWEST_RUNS).then(|| Self { scale, sd: (squares / (runs - 1) as f64).sqrt(), runs })
    }

    /// How far from their mean one more run may lie, on its scale: Student's prediction bound.
    pub fn reach(self, confidence: f64) -> f64 {
        student(confidence, self.runs).unwrap_or(f64::INFINITY) * self.sd * (1.0 + 1.0 / self.runs as f64).sqrt()
    }
}
