//! What the number of requests in flight shows of a queue that a run barely met.
//!
//! Near saturation, a run that happened to meet no long queue has low values that also look independent. But its
//! slowest requests came when the server was fullest, and the number in flight changes slowly. As far as the two go
//! together, the run is worth only as many requests as it had independent readings of that number.

use itertools::Itertools;

use super::batches::Batches;
use super::deviations::BATCHES;

/// The busiest moments are those that hold this share of the samples, and at least `FEWEST_BUSIEST`.
const BUSIEST_SHARE: f64 = 0.01;
const FEWEST_BUSIEST: f64 = 20.0;
/// The readings' variance is widened as a bound at this confidence would be.
const CONFIDENCE: f64 = 0.95;

/// One of many equal slices of a run's time.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoadReading {
    /// At its end.
    pub in_flight: u64,
    /// The samples of the requests that came due in it, and how many of those were slow or missed their condition.
    pub samples: u64,
    pub slow: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Congestion {
    /// 0 if the samples of the busiest moments were no slower than the rest, and 1 if they all were slow.
    pub(super) coupling: f64,
    /// How many samples are worth one independent reading of the number in flight.
    pub(super) dependence: f64,
}

impl Congestion {
    pub fn of(readings: &[LoadReading]) -> Self {
        let samples = readings.iter().map(|reading| reading.samples).sum::<u64>() as f64;
        let found = coupling(readings, samples).zip(share_of_variance_left(readings));
        found.map_or_else(Self::default, |(coupling, left)| Self { coupling, dependence: samples * left })
    }
}

fn coupling(readings: &[LoadReading], samples: f64) -> Option<f64> {
    let (wanted, mut seen) = ((BUSIEST_SHARE * samples).max(FEWEST_BUSIEST), 0.0);
    let mut fullest_first = readings.iter().sorted_by_key(|reading| reading.in_flight).rev();
    let least_busy = fullest_first.find(|reading| {
        seen += reading.samples as f64;
        seen >= wanted
    })?;
    let slow_share = |least_in_flight: u64| {
        let chosen = readings.iter().filter(|reading| reading.in_flight >= least_in_flight);
        let (slow, all) = chosen.fold((0, 0), |(slow, all), reading| (slow + reading.slow, all + reading.samples));
        slow as f64 / all as f64
    };
    let (when_busiest, always) = (slow_share(least_busy.in_flight), slow_share(0));
    (when_busiest > always).then(|| (when_busiest - always) / (1.0 - always))
}

/// The variance of the mean number in flight, over that of one reading.
fn share_of_variance_left(readings: &[LoadReading]) -> Option<f64> {
    let (mut batches, count) = (Batches::default(), readings.len());
    readings.iter().enumerate().for_each(|(index, it)| batches.add(index * BATCHES / count, it.in_flight));
    let mean = batches.mean();
    let variance = readings.iter().map(|it| (it.in_flight as f64 - mean).powi(2)).sum::<f64>() / count as f64;
    Some(batches.variance(CONFIDENCE)? / variance).filter(|share| share.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number in flight rises and falls twice, and is highest at readings 256 and 768.
    fn with_slow_requests_at(centre: usize) -> Congestion {
        let reading = |index: usize| LoadReading {
            in_flight: (256 - (index % 512).abs_diff(256)) as u64,
            samples: 3,
            slow: if (index % 512).abs_diff(centre) < 8 { 3 } else { 0 },
        };
        Congestion::of(&(0..1024).map(reading).collect_vec())
    }

    #[test]
    fn slow_requests_at_the_fullest_moments_make_a_run_worth_only_a_few_readings() {
        let coupled = with_slow_requests_at(256);
        assert!(coupled.coupling == 1.0 && coupled.dependence > 100.0, "{coupled:?}");
        assert_eq!(with_slow_requests_at(40).coupling, 0.0);
    }
}
