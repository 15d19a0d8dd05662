//! The size and price of a target, and the metrics that follow from them and its output throughput.

use serde::Serialize;

use super::metric::Total;

const SECONDS_PER_HOUR: f64 = 3600.0;

/// Both are of the whole deployment behind a target's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Deployment {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<f64>,
}

/// How a metric follows from output tokens a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conversion {
    /// The rate times this.
    Times(f64),
    /// This divided by the rate.
    Over(f64),
}

impl Deployment {
    /// `None` if the target lacks the key that `total` needs, or `total` needs none.
    pub fn conversion(self, total: Total) -> Option<Conversion> {
        match total {
            Total::OutputThroughputPerGpu => Some(Conversion::Times(1.0 / self.gpus?)),
            Total::CostPerMillionTokens => Some(Conversion::Over(self.price_per_hour? * 1e6 / SECONDS_PER_HOUR)),
            _ => None,
        }
    }
}

impl Conversion {
    pub fn of(self, rate: f64) -> f64 {
        match self {
            Self::Times(factor) => rate * factor,
            Self::Over(numerator) => numerator / rate,
        }
    }

    /// The lower and the upper end, given those of the rate.
    pub fn of_ends(self, low: f64, high: f64) -> (f64, f64) {
        let (a, b) = (self.of(low), self.of(high));
        (a.min(b), a.max(b))
    }

    /// How far the metric moves for each token a second, near `rate`.
    pub fn slope(self, rate: f64) -> f64 {
        match self {
            Self::Times(factor) => factor,
            Self::Over(numerator) => -numerator / (rate * rate),
        }
    }
}

impl Total {
    /// The key of the target that it needs.
    pub fn deployment_key(self) -> Option<&'static str> {
        match self {
            Self::OutputThroughputPerGpu => Some("gpus"),
            Self::CostPerMillionTokens => Some("price_per_hour"),
            _ => None,
        }
    }
}
