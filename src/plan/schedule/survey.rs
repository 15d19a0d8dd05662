//! Checks a load curve over a whole stage, and finds its totals without drawing any arrival.

use std::time::Duration;

use super::area::Area;
use super::limits::{CurveFault, MAX_LOAD, MAX_STAGE_DURATION, MAX_STAGE_REQUESTS};
use super::piece::to_duration;
use super::segmenter::Segmenter;
use crate::plan::scenario::Curve;

/// A stage's totals, from the area under its rate curve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Survey {
    /// Exact for even arrivals, else the mean.
    pub requests: u64,
    pub duration: Duration,
    pub peak: f64,
    /// False if the curve has too many steps or waves to follow quickly, so that the figures are estimates.
    pub exact: bool,
}

/// Checks a rate curve over the time that its stage will last. It is quick for any duration.
pub fn survey_rate(curve: &Curve, duration: Option<Duration>, requests: Option<u64>) -> Result<Survey, CurveFault> {
    let horizon = duration.unwrap_or(MAX_STAGE_DURATION);
    let wanted = requests.unwrap_or(u64::MAX).min(MAX_STAGE_REQUESTS + 1);
    let mut area = Area::new(curve, horizon.as_secs_f64());
    let (mut planned, mut peak) = (0, 0f64);
    while !area.has_reached(wanted as f64) && area.advance() {
        planned = planned.max(area.at_least().ceil() as u64).min(wanted);
        peak = peak.max(area.piece.peak(area.time_at(wanted as f64)));
    }
    let duration = match area.segmenter.fault() {
        _ if planned > MAX_STAGE_REQUESTS => return Err(CurveFault::TooManyRequests),
        _ if planned == wanted => to_duration(area.time_at(wanted as f64)),
        Some(fault) => return Err(fault),
        None => duration.ok_or(CurveFault::NeverReaches { requests: planned })?,
    };
    Ok(Survey { requests: planned, duration, peak: without_rounding_error(peak), exact: area.segmenter.is_exact() })
}

/// Checks a concurrency curve and gives its peak. With no duration, it must not stay below 1 for ever.
pub fn survey_concurrency(curve: &Curve, duration: Option<Duration>) -> Result<f64, CurveFault> {
    let horizon = duration.unwrap_or(MAX_STAGE_DURATION).as_secs_f64();
    let mut segmenter = Segmenter::new(curve, horizon);
    let (mut peak, mut busy_until) = (0f64, 0.0);
    for piece in &mut segmenter {
        let height = without_rounding_error(piece.peak(piece.end));
        peak = peak.max(height);
        if height >= 1.0 {
            busy_until = piece.end;
        }
    }
    match segmenter.fault() {
        // Any rising curve reaches the limit in the end, but only the run can tell whether the stage lasts that long.
        Some(CurveFault::BadValue { value, .. })
            if duration.is_none() && peak >= 1.0 && value.is_finite() && value > 0.0 =>
        {
            Ok(MAX_LOAD)
        }
        Some(fault) => Err(fault),
        None if duration.is_none() && busy_until < horizon / 2.0 => Err(CurveFault::NeverReaches { requests: 0 }),
        None => Ok(peak),
    }
}

/// How many requests a closed loop keeps in flight at `elapsed`: the curve's value, rounded down.
pub fn concurrency_at(curve: &Curve, elapsed: Duration) -> u32 {
    without_rounding_error(curve.at(elapsed.as_secs_f64())).clamp(0.0, MAX_LOAD) as u32
}

/// Rounds to nine digits if that changes almost nothing, so that a peak of 40 is not refused by a `max_rate` of 40.
fn without_rounding_error(load: f64) -> f64 {
    let scale = 10f64.powi(9 - load.abs().max(1e-9).log10().ceil().min(9.0) as i32);
    let rounded = (load * scale).round() / scale;
    if (rounded - load).abs() <= load.abs() * 1e-10 { rounded } else { load }
}
