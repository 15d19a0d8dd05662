//! A stretch of a curve in a form whose area can be found and inverted.

use super::series::Series;

#[derive(Clone, Debug)]
pub struct Piece {
    pub start: f64,
    pub end: f64,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    Line { first: f64, slope: f64 },
    Series(Box<Series>),
}

/// How far rounding may move a time. Within this of a step, the curve is not looked at.
pub fn time_epsilon(seconds: f64) -> f64 {
    4.0 * f64::EPSILON * seconds.max(1.0)
}

impl Piece {
    pub fn level(start: f64, end: f64, value: f64) -> Self {
        Self { start, end, form: Form::Line { first: value.max(0.0), slope: 0.0 } }
    }

    fn width(&self) -> f64 {
        self.end - self.start
    }

    /// The time of a series' `x`.
    pub fn time_of(&self, x: f64) -> f64 {
        self.start + (x + 1.0) / 2.0 * self.width()
    }

    pub fn area(&self) -> f64 {
        let mean = match &self.form {
            Form::Line { first, slope } => first + slope * self.width() / 2.0,
            Form::Series(series) => series.area_to(1.0) / 2.0,
        };
        mean.max(0.0) * self.width()
    }

    /// A bound on the error of `area`.
    pub fn area_error(&self) -> f64 {
        match &self.form {
            Form::Line { .. } => 2.0 * self.peak(self.end) * time_epsilon(self.end),
            Form::Series(series) => {
                2.0 * self.area() / self.width() * time_epsilon(self.end) + series.error() * self.width()
            }
        }
    }

    /// When the area from its start comes to `area`.
    pub fn time_at(&self, area: f64) -> f64 {
        let seconds = match &self.form {
            _ if area <= 0.0 => self.start,
            Form::Line { first, slope: 0.0 } => self.start + area / first,
            // The root of `first x + slope x² / 2 = area`, in the form that does not cancel.
            Form::Line { first, slope } => {
                self.start + 2.0 * area / (first + (first * first + 2.0 * slope * area).max(0.0).sqrt())
            }
            Form::Series(series) => {
                let guess = (2.0 * area / self.area() - 1.0).min(1.0);
                self.time_of(series.solve(2.0 * area / self.width(), guess))
            }
        };
        seconds.max(self.start).min(self.end)
    }

    /// The highest value up to the time `until`.
    pub fn peak(&self, until: f64) -> f64 {
        let width = (until - self.start).max(0.0).min(self.width());
        match &self.form {
            Form::Line { first, slope } => first + slope.max(0.0) * width,
            Form::Series(series) => series.at(series.extreme(1.0, 2.0 * width / self.width() - 1.0)),
        }
    }
}
