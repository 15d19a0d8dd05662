//! Cuts a curve into pieces, lazily and from left to right, up to its first bad value.
//!
//! The cuts are at the curve's steps and corners. Interval arithmetic finds those, so no spike is missed as it could be
//! between samples. Each step and each wave costs work. Once a curve such as `mod(t, 1e-9)` has used up the budget for
//! that work, the rest of it is sampled.

use super::limits::{CurveFault, MAX_LOAD};
use super::piece::{Piece, Shape, time_epsilon};
use super::series::{Series, TERMS};
use crate::plan::formula::{Break, Outline};
use crate::plan::scenario::Curve;

/// In operations of the formula: about 100,000 steps or 5,000 waves of a short one.
const WORK_BUDGET: u64 = 6_000_000;
/// Rounding takes a curve that only touches 0, or the limit, a little past it.
const ROUNDING: f64 = 1e-9;
/// In seconds. A piece this short is not halved to make its series fit better.
const SHORT_PIECE: f64 = 1e-3;
/// Where two curves touch, as in `min(25, t*(10-t))`, loose bounds suggest steps ever closer together, without end.
/// After this many short pieces in a row that end at such a step, the next piece is fitted without looking for one.
const MAX_CLOSE_STEPS: u32 = 200;

pub struct Segmenter {
    curve: Curve,
    position: f64,
    /// Where the pieces end: at the horizon, or earlier once there is a fault.
    end: f64,
    horizon: f64,
    next_width: f64,
    budget: u64,
    /// How many searches for a step in a row have found one close by.
    close_steps: u32,
    samples: u64,
    fault: Option<CurveFault>,
}

/// A time at which the curve's value is bad.
struct BadAt(f64);

impl Segmenter {
    pub fn new(curve: &Curve, horizon: f64) -> Self {
        let curve = curve.clone();
        Self {
            curve,
            position: 0.0,
            end: horizon,
            horizon,
            next_width: horizon,
            budget: WORK_BUDGET,
            close_steps: 0,
            samples: 0,
            fault: None,
        }
    }

    /// Once exhausted, why it stopped before the horizon.
    pub fn fault(&self) -> Option<CurveFault> {
        self.fault
    }

    /// Whether no piece so far was sampled.
    pub fn is_exact(&self) -> bool {
        self.samples == 0
    }

    pub fn add_budget(&mut self, operations: u64) {
        self.budget = (self.budget + operations).min(WORK_BUDGET);
    }

    fn spend(&mut self, evaluations: usize) {
        self.budget = self.budget.saturating_sub(evaluations as u64 * self.curve.formula.cost());
    }

    fn value(&self, seconds: f64) -> Result<f64, BadAt> {
        checked(seconds, self.curve.at(seconds))
    }

    fn outline(&mut self, end: f64) -> Result<Outline, Break> {
        self.spend(1);
        self.curve.formula.outline(self.position + time_epsilon(self.position), end - time_epsilon(end))
    }

    /// `None` asks for another try with a narrower piece.
    fn cut(&mut self) -> Result<Option<Piece>, BadAt> {
        let start = self.position;
        let (inside, earliest_end) = (start + time_epsilon(start), (start + 4.0 * time_epsilon(start)).min(self.end));
        let mut end = (start + self.next_width).min(self.end);
        while end > earliest_end {
            match self.outline(end) {
                Ok(outline) => {
                    self.close_steps = 0;
                    return self.fit(outline, end);
                }
                Err(Break::Step(Some(after))) if (earliest_end..end).contains(&(inside + after)) => {
                    end = inside + after
                }
                Err(Break::Step(None))
                    if self.close_steps >= MAX_CLOSE_STEPS && self.outline(end.min(start + SHORT_PIECE)).is_err() =>
                {
                    return self.fit_series(end.min(start + SHORT_PIECE), 0.0, MAX_LOAD);
                }
                Err(Break::Step(_)) => match self.find_step(earliest_end, end) {
                    Some((outline, end)) => return self.fit(outline, end),
                    None => break,
                },
                Err(Break::Steep) => {
                    self.next_width = (end - start) / 2.0;
                    return Ok(None);
                }
            }
        }
        self.spend(1);
        Ok(Some(Piece::constant(start, earliest_end, self.value(start)?)))
    }

    /// The furthest end between `near` and `far` that still has an outline.
    fn find_step(&mut self, mut near: f64, mut far: f64) -> Option<(Outline, f64)> {
        let mut found = None;
        while far - near > time_epsilon(far) / 2.0 && self.budget > 0 {
            let middle = near.midpoint(far);
            match self.outline(middle) {
                Ok(outline) => (found, near) = (Some((outline, middle)), middle),
                Err(_) => far = middle,
            }
        }
        self.close_steps = if near - self.position < SHORT_PIECE { self.close_steps + 1 } else { 0 };
        found
    }

    fn fit(&mut self, outline: Outline, end: f64) -> Result<Option<Piece>, BadAt> {
        let start = self.position;
        self.spend(1);
        self.value(start)?;
        match outline {
            Outline::Line { first, last, slope } => {
                checked(start + time_epsilon(start), first)?;
                checked(end - time_epsilon(end), last)?;
                let first = (first - slope * time_epsilon(start)).max(0.0);
                Ok(Some(Piece { start, end, shape: Shape::Line { first, slope } }))
            }
            Outline::Gentle { low, high } => self.fit_series(end, low, high),
        }
    }

    fn fit_series(&mut self, end: f64, low: f64, high: f64) -> Result<Option<Piece>, BadAt> {
        let (start, width) = (self.position, end - self.position);
        let time_of =
            |x: f64| (start + (x + 1.0) / 2.0 * width).max(start + time_epsilon(start)).min(end - time_epsilon(end));
        self.spend(2 * TERMS);
        let mut samples = Series::nodes();
        for sample in &mut samples {
            *sample = self.value(time_of(*sample))?;
        }
        let series = Series::through(&samples);
        // The second term is the error from rounding the times of the samples.
        let tolerance = 1e-11 * series.area_to(1.0).abs() + (high - low) * 4.0 * time_epsilon(end) / width + 1e-12;
        if series.error() > tolerance && width > SHORT_PIECE {
            self.next_width = width / 2.0;
            return Ok(None);
        }
        for (sign, may_be_bad) in [(-1.0, low < 0.0), (1.0, high > MAX_LOAD)] {
            if may_be_bad {
                self.value(time_of(series.extreme(sign, 1.0)))?;
            }
        }
        Ok(Some(Piece { start, end, shape: Shape::Series(Box::new(series)) }))
    }

    /// A constant piece from one sample. Pieces widen with time, so that even 30 days take a bounded amount of work.
    fn sample(&mut self) -> Result<Piece, BadAt> {
        let start = self.position;
        let end = (start + start.max(10.0) * self.curve.formula.cost().max(10) as f64 / 100_000.0).min(self.end);
        self.samples += 1;
        // Multiples of the golden ratio spread the samples evenly over the phases of any periodic curve.
        let place = (self.samples as f64 * 0.618_033_988_749_895).fract();
        Ok(Piece::constant(start, end, self.value(start + place * (end - start))?))
    }

    /// Moves the end back to the last good time before `bad`.
    fn stop_before(&mut self, bad: f64) {
        let (mut good, mut near) = (self.position, bad);
        while near - good > time_epsilon(near) {
            let middle = good.midpoint(near);
            match self.value(middle) {
                Ok(_) => good = middle,
                Err(_) => near = middle,
            }
            self.spend(1);
        }
        // The message is clearer with a round time, if the value is bad there too.
        let round = [1.0, 1e1, 1e2, 1e3]
            .into_iter()
            .flat_map(|scale| [(good * scale).ceil() / scale, ((good * scale).floor() + 1.0) / scale]);
        let seconds = round.chain([near]).find(|&t| t < self.horizon && self.value(t).is_err()).unwrap_or(bad);
        self.fault = Some(CurveFault::BadValue { seconds, value: self.curve.at(seconds) });
        self.end = if self.budget == 0 { self.position } else { good };
    }
}

fn checked(seconds: f64, value: f64) -> Result<f64, BadAt> {
    if (-ROUNDING..=MAX_LOAD + ROUNDING).contains(&value) { Ok(value) } else { Err(BadAt(seconds)) }
}

impl Iterator for Segmenter {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        // A remainder as short as the rounding error is outside the stage.
        while self.end - self.position > 4.0 * time_epsilon(self.end) {
            let cut = if self.budget > 0 && self.is_exact() { self.cut() } else { self.sample().map(Some) };
            match cut {
                Ok(Some(piece)) => {
                    self.position = piece.end;
                    self.next_width = (self.next_width * 1.5).max(8.0 * time_epsilon(piece.end)).min(self.horizon);
                    return Some(piece);
                }
                Ok(None) => {}
                Err(BadAt(seconds)) => self.stop_before(seconds),
            }
        }
        None
    }
}
