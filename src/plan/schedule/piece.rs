//! An interval of a curve, as a line or a polynomial, whose integral can be computed and inverted.

use std::time::Duration;

use super::series::Series;

#[derive(Clone, Debug)]
pub struct Piece {
    pub start: f64,
    pub end: f64,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Line { first: f64, slope: f64 },
    Series(Box<Series>),
}

/// The rounding error of a time. The curve is not evaluated this close to a step.
pub fn time_epsilon(seconds: f64) -> f64 {
    4.0 * f64::EPSILON * seconds.max(1.0)
}

pub fn to_duration(seconds: f64) -> Duration {
    Duration::from_nanos((seconds * 1e9).round() as u64)
}

impl Piece {
    pub fn constant(start: f64, end: f64, value: f64) -> Self {
        Self { start, end, shape: Shape::Line { first: value.max(0.0), slope: 0.0 } }
    }

    fn width(&self) -> f64 {
        self.end - self.start
    }

    /// The time of a series' `x`.
    pub fn time_of(&self, x: f64) -> f64 {
        self.start + (x + 1.0) / 2.0 * self.width()
    }

    pub fn area(&self) -> f64 {
        let mean = match &self.shape {
            Shape::Line { first, slope } => first + slope * self.width() / 2.0,
            Shape::Series(series) => series.area_to(1.0) / 2.0,
        };
        mean.max(0.0) * self.width()
    }

    /// A bound on the error of `area`.
    pub fn area_error(&self) -> f64 {
        match &self.shape {
            Shape::Line { .. } => 2.0 * self.peak(self.end) * time_epsilon(self.end),
            Shape::Series(series) => {
                2.0 * self.area() / self.width() * time_epsilon(self.end) + series.error() * self.width()
            }
        }
    }

    /// When the area from its start reaches `area`.
    pub fn time_at(&self, area: f64) -> f64 {
        let seconds = match &self.shape {
            _ if area <= 0.0 => self.start,
            Shape::Line { first, slope: 0.0 } => self.start + area / first,
            // The root of `first x + slope x² / 2 = area`, in the form that avoids cancellation.
            Shape::Line { first, slope } => {
                self.start + 2.0 * area / (first + (first * first + 2.0 * slope * area).max(0.0).sqrt())
            }
            Shape::Series(series) => {
                let guess = (2.0 * area / self.area() - 1.0).min(1.0);
                self.time_of(series.solve(2.0 * area / self.width(), guess))
            }
        };
        seconds.max(self.start).min(self.end)
    }

    /// The highest value up to the time `until`.
    pub fn peak(&self, until: f64) -> f64 {
        let width = (until - self.start).max(0.0).min(self.width());
        match &self.shape {
            Shape::Line { first, slope } => first + slope.max(0.0) * width,
            Shape::Series(series) => series.at(series.extreme(1.0, 2.0 * width / self.width() - 1.0)),
        }
    }
}
