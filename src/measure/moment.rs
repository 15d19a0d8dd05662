//! A point on a scenario's clock.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Whole microseconds since the scenario began, saved as milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Moment(u64);

impl Moment {
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Never before zero.
    pub fn earlier_by(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    pub fn micros(self) -> u64 {
        self.0
    }

    pub fn ms(self) -> f64 {
        self.0 as f64 / 1e3
    }
}

impl From<f64> for Moment {
    fn from(ms: f64) -> Self {
        Self((ms * 1e3).round() as u64)
    }
}

impl From<Moment> for f64 {
    fn from(moment: Moment) -> Self {
        moment.ms()
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}
