//! The running area under a rate curve, and the times at which it passes given amounts.

use super::piece::Piece;
use super::segmenter::Segmenter;
use crate::plan::scenario::Curve;

/// The cap on `slack`, so that rounding error never delays a request by more than this share of a gap.
const MAX_SLACK: f64 = 0.01;

pub struct Area {
    pub segmenter: Segmenter,
    /// The latest piece that has any area.
    pub piece: Piece,
    before: f64,
    total: f64,
    /// A bound on the error in `total`. Without it, an area of 360.0000000000001 would plan a 361st request.
    slack: f64,
}

impl Area {
    pub fn new(curve: &Curve, horizon: f64) -> Self {
        let piece = Piece::constant(0.0, 0.0, 0.0);
        Self { segmenter: Segmenter::new(curve, horizon), piece, before: 0.0, total: 0.0, slack: 0.0 }
    }

    /// Adds the next piece that has any area, if there is one.
    pub fn advance(&mut self) -> bool {
        let Some(piece) = self.segmenter.find(|piece| piece.area() > 0.0) else { return false };
        self.before = self.total;
        self.total += piece.area();
        self.slack = (self.slack + piece.area_error() + self.total * f64::EPSILON).min(MAX_SLACK);
        self.piece = piece;
        true
    }

    /// The least that the area so far can be.
    pub fn at_least(&self) -> f64 {
        self.total - self.slack
    }

    pub fn has_reached(&self, amount: f64) -> bool {
        amount <= self.total + self.slack
    }

    /// When, within the latest piece, the area reaches `amount`.
    pub fn time_at(&self, amount: f64) -> f64 {
        if amount >= self.at_least() { self.piece.end } else { self.piece.time_at(amount - self.before) }
    }

    /// When the area first exceeds `amount`, which must not fall from call to call.
    pub fn time_past(&mut self, amount: f64) -> Option<f64> {
        while amount >= self.at_least() {
            if !self.advance() {
                return None;
            }
        }
        Some(self.time_at(amount))
    }

    /// When the area reaches `amount`, or else when it stops growing.
    pub fn time_reaching(&mut self, amount: f64) -> f64 {
        while !self.has_reached(amount) && self.advance() {}
        self.time_at(amount)
    }
}
