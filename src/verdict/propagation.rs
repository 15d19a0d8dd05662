//! Decides one comparison from the estimates of its operands, by the measured values or at a confidence.

use super::logic::Test;
use super::{Interval, Verdict};
use crate::plan::Measure;
use crate::query::scope::{Estimate, Scope};

/// The confidence of the intervals that are shown where a scenario asks for none.
pub const USUAL_CONFIDENCE: f64 = 0.95;

/// The most points at which a formula is tried within its operands' bounds.
const MOST_POINTS: f64 = 2500.0;

/// The operands of one comparison. The same figure written twice is one variable.
pub struct Variables<'a> {
    known: Vec<(Scope, &'a Measure, Estimate)>,
    /// For each operand, its place in `known`.
    places: Vec<usize>,
}

impl<'a> Variables<'a> {
    pub fn new(operands: impl IntoIterator<Item = (Scope, &'a Measure, Estimate)>) -> Self {
        let (mut known, mut places) = (Vec::<(Scope, &Measure, Estimate)>::new(), Vec::new());
        for operand in operands {
            let place = known.iter().position(|seen| seen.0 == operand.0 && seen.1 == operand.1);
            places.push(place.unwrap_or(known.len()));
            known.extend(place.is_none().then_some(operand));
        }
        Self { known, places }
    }

    pub fn estimates(&self) -> impl Iterator<Item = &Estimate> {
        self.known.iter().map(|(_, _, estimate)| estimate)
    }

    pub fn has_noise(&self) -> bool {
        self.estimates().any(|estimate| estimate.noise.is_some())
    }

    fn by_operand(&self, values: &[f64]) -> Vec<f64> {
        self.places.iter().map(|&place| values[place]).collect()
    }

    /// The operands' values, each rounded against the test, so that rounding never makes a pass.
    pub fn measured(&self, test: Test) -> Vec<f64> {
        let mut values: Vec<f64> = self.estimates().map(|estimate| estimate.value).collect();
        for (place, estimate) in self.estimates().enumerate().filter(|(_, it)| it.least < it.value) {
            let rounded_up = test.margin(&self.by_operand(&values));
            values[place] = estimate.least;
            if test.margin(&self.by_operand(&values)) >= rounded_up {
                values[place] = estimate.value;
            }
        }
        self.by_operand(&values)
    }

    /// Where each may lie: by what was measured alone, or at a confidence in a run `growth` times as long.
    pub fn region(&self, noise: Option<(f64, f64)>) -> Region<'_, 'a> {
        let bounds = self.estimates().map(|estimate| {
            let (low, high) = match (&estimate.noise, noise) {
                (Some(bounds), Some((confidence, growth))) => bounds(confidence, growth),
                _ => (estimate.value, estimate.value),
            };
            (low.min(estimate.value), high.max(estimate.open_to.unwrap_or(estimate.value)))
        });
        Region { variables: self, bounds: bounds.collect() }
    }

    /// How many times longer the run must be to decide the test, if the measured values stay as they are.
    pub fn growth_needed(&self, test: Test, confidence: f64) -> Option<f64> {
        let decides = |growth: f64| self.region(Some((confidence, growth))).verdict(test) != Verdict::Inconclusive;
        let (mut short, mut enough) = (1.0_f64, decides(10_000.0).then_some(10_000.0)?);
        for _ in 0..9 {
            let middle = (short * enough).sqrt();
            *(if decides(middle) { &mut enough } else { &mut short }) = middle;
        }
        Some(enough)
    }
}

pub struct Region<'v, 'a> {
    variables: &'v Variables<'a>,
    bounds: Vec<(f64, f64)>,
}

impl Region<'_, '_> {
    pub fn is_bounded(&self) -> bool {
        self.bounds.iter().all(|bounds| bounds.1.is_finite())
    }

    pub fn verdict(&self, test: Test) -> Verdict {
        let (least, most) = self.range(|values| test.margin(values));
        let measured = test.holds(&self.variables.measured(test));
        match (test.is_met_by(least), measured, test.is_met_by(most)) {
            (true, true, _) => Verdict::Pass,
            (_, false, false) => Verdict::Fail,
            _ => Verdict::Inconclusive,
        }
    }

    pub fn interval(&self, confidence: f64, of: impl Fn(&[f64]) -> f64) -> Interval {
        let (low, high) = self.range(of);
        Interval { low: low.is_finite().then_some(low), high: high.is_finite().then_some(high), confidence }
    }

    /// The least and most of a formula of the operands.
    ///
    /// Independent errors add in squares, so the operands do not all go to their bounds at once: they range over the
    /// ellipse through those bounds. For a difference this is the method of variance estimates recovery. Operands
    /// that share requests may err together, and range over their whole box.
    fn range(&self, of: impl Fn(&[f64]) -> f64) -> (f64, f64) {
        let unknown = (f64::NEG_INFINITY, f64::INFINITY);
        let free: Vec<usize> = (0..self.bounds.len()).filter(|&at| self.bounds[at].0 < self.bounds[at].1).collect();
        let steps = ((MOST_POINTS.powf(1.0 / free.len().max(1) as f64) as usize - 1) / 2).clamp(1, 16);
        let levels = 2 * steps + 1;
        let Some(points) = levels.checked_pow(free.len() as u32).filter(|&points| points < 1_000_000) else {
            return unknown;
        };
        let families = self.families();
        let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
        for point in 0..points {
            let mut moves = vec![0.0; self.bounds.len()];
            for (digit, &at) in free.iter().enumerate() {
                moves[at] = (point / levels.pow(digit as u32) % levels) as f64 / steps as f64 - 1.0;
            }
            let value = of(&self.variables.by_operand(&self.moved(&moves, &families)));
            if value.is_nan() {
                return unknown;
            }
            (least, most) = (least.min(value), most.max(value));
        }
        (least, most)
    }

    /// A label for each variable, the same for those that may err together.
    fn families(&self) -> Vec<usize> {
        let known = &self.variables.known;
        let mut families: Vec<usize> = (0..known.len()).collect();
        for (a, b) in (0..known.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let is_certain = known[a].2.open_to.is_some() || known[b].2.open_to.is_some();
            if is_certain || !known[a].0.is_independent_of(&known[b].0) {
                let (from, to) = (families[a], families[b]);
                families.iter_mut().filter(|family| **family == from).for_each(|family| *family = to);
            }
        }
        families
    }

    /// Each variable moved by a share of the way to its lower or upper bound, and all pulled back into the ellipse.
    fn moved(&self, moves: &[f64], families: &[usize]) -> Vec<f64> {
        let mut squares = vec![0.0_f64; moves.len()];
        moves.iter().zip(families).for_each(|(step, &family)| squares[family] = squares[family].max(step * step));
        let radius = squares.iter().sum::<f64>().sqrt().max(1.0);
        let place = |((estimate, &(low, high)), step): ((&Estimate, &(f64, f64)), &f64)| match step / radius {
            0.0 => estimate.value,
            -1.0 => low,
            1.0 => high,
            step if step < 0.0 => estimate.value + step * (estimate.value - low),
            step => estimate.value + step * (high - estimate.value),
        };
        self.variables.estimates().zip(&self.bounds).zip(moves).map(place).collect()
    }
}
