//! What the number of requests in flight shows of a queue that a run barely met.
//!
//! Near saturation, a run that happened to meet no long queue has low values that also look independent. But its
//! slowest requests came when the server was fullest, and the number in flight changes slowly. As far as the two go
//! together, the run is worth only as many requests as it had independent readings of that number.
//!
//! A run may also meet no queue at all. What then shows that the server was nearly full is that each request slowed
//! the others: the number in flight varies more than its arrivals explain.

use itertools::Itertools;
use statrs::statistics::Statistics;

use super::batches::Batches;
use super::deviations::BATCHES;

/// The busiest moments are those that hold this share of the samples, and at least `FEWEST_BUSIEST`.
const BUSIEST_SHARE: f64 = 0.01;
const FEWEST_BUSIEST: f64 = 20.0;
/// The readings' variance is widened as a bound at this confidence would be.
const CONFIDENCE: f64 = 0.95;
/// Any batching server has some excess variance at half load, and this power leaves little of that.
const EXCESS_POWER: i32 = 3;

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
    coupling: f64,
    /// The share of the variance of the number in flight that its arrivals do not explain.
    excess: f64,
    /// How many samples are worth one independent reading of the number in flight.
    dependence: f64,
}

impl Congestion {
    /// `is_steady` says that requests came at one rate, and no burstier than Poisson.
    pub fn of(readings: &[LoadReading], is_steady: bool) -> Self {
        let samples = readings.iter().map(|reading| reading.samples).sum::<u64>() as f64;
        Self {
            coupling: coupling(readings, samples).unwrap_or(0.0),
            excess: if is_steady { excess_variance(readings) } else { 0.0 },
            dependence: samples * share_of_variance_left(readings).unwrap_or(0.0),
        }
    }

    /// A few slow requests at the busiest moment are chance, and squaring leaves those out.
    pub(super) fn dependence_of_tail(self) -> f64 {
        self.coupling.powi(2).max(self.excess.powi(EXCESS_POWER)) * self.dependence
    }

    /// One long queue moves a mean further than a percentile, so here the coupling counts in full.
    pub(super) fn dependence_of_mean(self) -> f64 {
        self.dependence_of_tail().max(self.coupling * self.dependence)
    }
}

/// With Poisson arrivals and requests that do not slow each other, the variance equals the mean.
fn excess_variance(readings: &[LoadReading]) -> f64 {
    let (usual, _) = mean_and_variance(readings);
    // An idle server first has to fill.
    let filled = readings.iter().position(|reading| reading.in_flight as f64 >= usual).unwrap_or(0);
    let (mean, variance) = mean_and_variance(&readings[filled..]);
    if variance > mean { 1.0 - mean / variance } else { 0.0 }
}

fn mean_and_variance(readings: &[LoadReading]) -> (f64, f64) {
    let in_flight = || readings.iter().map(|reading| reading.in_flight as f64);
    (in_flight().mean(), in_flight().population_variance())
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
    let (_, variance) = mean_and_variance(readings);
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
        Congestion::of(&(0..1024).map(reading).collect_vec(), false)
    }

    #[test]
    fn slow_requests_at_the_fullest_moments_make_a_run_worth_only_a_few_readings() {
        let coupled = with_slow_requests_at(256);
        assert!(coupled.coupling == 1.0 && coupled.dependence > 100.0, "{coupled:?}");
        assert_eq!(with_slow_requests_at(40).coupling, 0.0);
    }

    #[test]
    fn a_steady_load_whose_number_in_flight_varies_more_than_poisson_is_worth_fewer_readings() {
        let dependence = |swing: u64, is_steady| {
            let reading = |index: u64| LoadReading { in_flight: 100 + swing * (index / 64 % 2), samples: 3, slow: 0 };
            Congestion::of(&(0..1024).map(reading).collect_vec(), is_steady).dependence_of_tail()
        };
        assert!(dependence(60, true) > 100.0);
        assert_eq!((dependence(10, true), dependence(60, false)), (0.0, 0.0));
    }
}
