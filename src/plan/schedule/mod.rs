//! When requests are due: a pure, lazy function of the plan.
//!
//! `segmenter` cuts a curve into pieces that have a known area, `area` adds them up, and both `Arrivals` and the surveys
//! read that one sum, which is why they agree.

mod area;
mod arrivals;
mod piece;
mod segmenter;
mod series;
#[cfg(test)]
mod tests;

use std::time::Duration;

use super::Curve;
use area::Area;
pub use arrivals::Arrivals;
use segmenter::Segmenter;

/// The highest rate or concurrency.
const MAX_LOAD: f64 = 1e6;
const MAX_STAGE_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_STAGE_REQUESTS: u64 = 1_000_000_000;

/// What the area under a rate curve says of a stage, without drawing any arrival.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Survey {
    /// Exact for even arrivals, else the mean.
    pub requests: u64,
    pub duration: Duration,
    pub peak: f64,
    /// False if the curve has too many steps or waves to follow quickly, so that the figures are estimates.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CurveFault {
    /// Negative, not finite, or past the limit of a million.
    BadValue { seconds: f64, value: f64 },
    /// Thirty days of this load give only so many requests.
    NeverReaches { requests: u64 },
    /// More than a billion requests.
    TooManyRequests,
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
    Ok(Survey { requests: planned, duration, peak: tidy(peak), exact: area.segmenter.is_exact() })
}

/// Checks a concurrency curve and gives its peak. With no duration, it must not stay below 1 for ever.
pub fn survey_concurrency(curve: &Curve, duration: Option<Duration>) -> Result<f64, CurveFault> {
    let horizon = duration.unwrap_or(MAX_STAGE_DURATION).as_secs_f64();
    let mut segmenter = Segmenter::new(curve, horizon);
    let (mut peak, mut busy_until) = (0f64, 0.0);
    for piece in &mut segmenter {
        let height = tidy(piece.peak(piece.end));
        peak = peak.max(height);
        if height >= 1.0 {
            busy_until = piece.end;
        }
    }
    match segmenter.fault() {
        // Any rising curve gets there in the end, but only the run can tell whether the stage lasts that long.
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
    tidy(curve.at(elapsed.as_secs_f64())).clamp(0.0, MAX_LOAD) as u32
}

/// Rounds off the error of arithmetic, so that a peak of 40 is not refused by a `max_rate` of 40.
fn tidy(load: f64) -> f64 {
    let scale = 10f64.powi(9 - load.abs().max(1e-9).log10().ceil().min(9.0) as i32);
    let rounded = (load * scale).round() / scale;
    if (rounded - load).abs() <= load.abs() * 1e-10 { rounded } else { load }
}

fn to_duration(seconds: f64) -> Duration {
    Duration::from_nanos((seconds * 1e9).round() as u64)
}
