//! A chart's axis: where a value falls on it, and which values are marked.

use serde::Serialize;

use crate::plan::Unit;
use crate::report::figure::{self, in_unit};

/// Durations that differ by more than this are drawn on a logarithmic axis, or the small ones would be a flat line.
const WIDEST_LINEAR_RATIO: f64 = 400.0;
const MOST_TICKS: usize = 12;

pub struct Axis {
    low: f64,
    high: f64,
    scale: Scale,
    marks: Vec<(f64, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    Logarithmic,
    /// Percentiles, with p90, p99 and p99.9 evenly spaced.
    Nines,
}

#[derive(Serialize)]
pub struct Tick {
    /// In percent of the axis.
    at: f64,
    label: String,
}

impl Axis {
    /// From zero to a round number that covers `values`.
    pub fn covering(values: &[f64], unit: Unit) -> Self {
        let most = values.iter().copied().filter(|value| value.is_finite()).fold(0.0, f64::max);
        let least = values.iter().copied().filter(|value| *value > 0.0).fold(most, f64::min);
        if unit == Unit::Ms && most > WIDEST_LINEAR_RATIO * least.max(1.0) {
            return Self::logarithmic(least.max(1.0), most);
        }
        let most = if most > 0.0 { most } else { 1.0 };
        let step = round_step(most / 4.0);
        let step = if unit == Unit::Number { step.max(1.0) } else { step };
        Self::linear((most / step).ceil() * step, step, |value| in_unit(value, unit))
    }

    /// Round numbers on both sides of `values`. It spans a tenth of the largest or more, so that a steady figure looks
    /// steady.
    pub fn around(values: &[f64], unit: Unit) -> Self {
        let least = values.iter().copied().fold(f64::INFINITY, f64::min);
        let most = values.iter().copied().fold(0.0, f64::max);
        if least < most / 2.0 || most <= 0.0 {
            return Self::covering(values, unit);
        }
        let margin = (most / 10.0 - (most - least)).max(0.0) / 2.0;
        let most = if unit == Unit::Share { (most + margin).min(1.0) } else { most + margin };
        let least = least - margin;
        let step = round_step((most - least) / 3.0);
        let (first, last) = ((least / step).floor() as i64, (most / step).ceil() as i64);
        let marks = (first..=last).map(|index| index as f64 * step).map(|value| (value, in_unit(value, unit)));
        Self { low: first as f64 * step, high: last as f64 * step, scale: Scale::Linear, marks: marks.collect() }
    }

    /// `count` slots of equal width, whose middles are at 0, 1, 2 and so on.
    pub fn slots(count: usize, marks: Vec<(f64, String)>) -> Self {
        Self { low: -0.5, high: count as f64 - 0.5, scale: Scale::Linear, marks }
    }

    /// Seconds from zero to `end`.
    pub fn time(end: f64) -> Self {
        let end = end.max(0.001);
        let clock_steps = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0];
        let step = match end / 7.0 {
            least if least <= 10.0 => round_step(least),
            least => clock_steps.into_iter().find(|step| *step >= least).unwrap_or(3600.0 * round_step(least / 3600.0)),
        };
        Self::linear(end, step, figure::seconds)
    }

    /// From the least value to the percentile `top`, which is under 100.
    pub fn percentiles(top: f64) -> Self {
        let marks = [50.0, 90.0, 99.0, 99.9, 99.99].into_iter().filter(|percent| *percent <= top);
        let marks = marks.map(|percent| (percent, format!("p{percent}"))).collect();
        Self { low: 0.0, high: top, scale: Scale::Nines, marks }
    }

    fn linear(high: f64, step: f64, show: impl Fn(f64) -> String) -> Self {
        let values = (0..MOST_TICKS).map(|index| index as f64 * step).take_while(|value| *value <= high * 1.000_001);
        let marks = values.map(|value| (value, if value == 0.0 { "0".to_owned() } else { show(value) })).collect();
        Self { low: 0.0, high, scale: Scale::Linear, marks }
    }

    fn logarithmic(least: f64, most: f64) -> Self {
        let (low, high) = (10f64.powf(least.log10().floor()), most * 1.3);
        let values = (0..MOST_TICKS).map(|index| low * 10f64.powi(index as i32)).take_while(|value| *value <= high);
        let marks = values.map(|value| (value, figure::millis(value))).collect();
        Self { low, high, scale: Scale::Logarithmic, marks }
    }

    pub fn is_logarithmic(&self) -> bool {
        self.scale == Scale::Logarithmic
    }

    pub fn holds(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// From 0 to 100, to two decimals. A value past an end is at that end.
    pub fn percent(&self, value: f64) -> f64 {
        let warp = |value: f64| match self.scale {
            Scale::Linear => value,
            Scale::Logarithmic => value.ln(),
            Scale::Nines => -(1.0 - value / 100.0).ln(),
        };
        let share = (warp(value.max(self.low).min(self.high)) - warp(self.low)) / (warp(self.high) - warp(self.low));
        if share.is_finite() { (share * 1e4).round() / 100.0 } else { 0.0 }
    }

    pub fn ticks(&self) -> Vec<Tick> {
        self.marks.iter().map(|(value, label)| Tick { at: self.percent(*value), label: label.clone() }).collect()
    }
}

/// The least of 1, 2 and 5 times a power of ten that is at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<String> {
        axis.ticks().into_iter().map(|tick| tick.label).collect()
    }

    #[test]
    fn an_axis_ends_at_a_round_number() {
        let axis = Axis::covering(&[20.0, 612.0], Unit::Ms);
        assert_eq!(labels(&axis), ["0", "200ms", "400ms", "600ms", "800ms"]);
        assert_eq!(axis.percent(612.0), 76.5);
        assert_eq!(labels(&Axis::covering(&[0.0], Unit::Number)), ["0", "1"]);
    }

    #[test]
    fn durations_far_apart_get_a_logarithmic_axis() {
        assert_eq!(labels(&Axis::covering(&[12.0, 9000.0], Unit::Ms)), ["10ms", "100ms", "1s", "10s"]);
    }

    #[test]
    fn an_axis_around_close_values_leaves_out_zero_and_does_not_magnify_noise() {
        assert_eq!(labels(&Axis::around(&[100.0, 100.2], Unit::Ms)), ["95ms", "100ms", "105ms", "110ms"]);
        assert_eq!(labels(&Axis::around(&[0.0, 0.0], Unit::Number)), ["0", "1"]);
    }

    #[test]
    fn time_is_marked_as_on_a_clock() {
        assert_eq!(labels(&Axis::time(3700.0)), ["0", "10m", "20m", "30m", "40m", "50m", "1h"]);
    }

    #[test]
    fn nines_are_evenly_spaced() {
        assert_eq!([90.0, 99.0, 100.0].map(|percent| Axis::percentiles(99.9).percent(percent)), [33.33, 66.67, 100.0]);
    }
}
