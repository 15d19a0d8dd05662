//! The arithmetic and the formatting that both tools' formats share.

use itertools::Itertools;

use crate::measure::{Moment, Record, figure};
use crate::plan::Curve;

pub fn constant(curve: &Curve) -> Option<f64> {
    curve.formula.is_constant().then(|| curve.at(0.0))
}

pub fn quoted<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| format!("`{name}`")).join(", ")
}

/// Milliseconds from when the request was sent.
pub fn since_sent(record: &Record, moment: Option<Moment>) -> Option<f64> {
    Some((moment? - record.sent?).as_micros() as f64 / 1e3)
}

/// `None` for no time, where both tools would divide by zero.
pub fn per_second(amount: Option<f64>, seconds: f64) -> Option<f64> {
    amount.filter(|_| seconds > 0.0).map(|amount| amount / seconds)
}

/// A sum that stays `None` until it has a term.
pub fn add(total: &mut Option<u64>, term: Option<u32>) {
    if let Some(term) = term {
        *total.get_or_insert(0) += u64::from(term);
    }
}

pub fn two_decimals(value: Option<f64>) -> String {
    figure::or_absent(value, |value| format!("{value:.2}"))
}

pub fn pretty(json: &serde_json::Value) -> String {
    format!("{json:#}\n")
}
