//! One of a server's metrics through a run, and its statistics over any periods of time.

mod histogram;

use std::collections::HashMap;
use std::time::Duration;

use self::histogram::{Observations, Origin, Spread};
use super::estimate::{Estimate, Missing, Reading};
use super::reason::Reason;
use crate::measure::{Histogram, Moment, Scrape, ServerMetric, Stalls, nearest_rank};
use crate::plan::{Range, ServerStatistic, Statistic, ms_per_unit};

/// The time between scrapes.
const INTERVAL: Duration = Duration::from_secs(1);
/// A scrape counts as missed once it is this late.
const OVERDUE: Duration = Duration::from_millis(900);

type Period = (Moment, Moment);

pub struct ServerTrack {
    name: String,
    target: String,
    metric: ServerMetric,
    samples: Vec<Sample>,
    /// The error of the last scrape that failed, and whether it showed that there is no endpoint.
    failure: Option<(String, bool)>,
    /// Each series as it was last seen.
    counters: HashMap<String, f64>,
    histograms: HashMap<String, Histogram>,
    counter_fell: bool,
    /// When each process behind the endpoint started, as first seen.
    start_times: Option<Vec<f64>>,
    process_changed: bool,
}

struct Sample {
    at: Moment,
    /// `None` where the server answered without this metric.
    value: Option<f64>,
    /// As a counter, since the sample before. For a histogram, that is the number of observations.
    increase: f64,
    /// As a histogram, since the sample before. One for each series that gained any.
    observations: Vec<Observations>,
}

/// The time from one scrape to the next.
struct Interval<'a> {
    last: &'a Sample,
    origin: Origin,
}

impl ServerTrack {
    pub fn new(name: &str, target: &str) -> Result<Self, Missing> {
        let malformed = || Missing::Absent(format!("`{name}` is not of the form `name{{label='value'}}`"));
        Ok(Self {
            name: name.to_owned(),
            target: target.to_owned(),
            metric: ServerMetric::named(name).ok_or_else(malformed)?,
            samples: Vec::new(),
            failure: None,
            counters: HashMap::new(),
            histograms: HashMap::new(),
            counter_fell: false,
            start_times: None,
            process_changed: false,
        })
    }

    pub fn observe(&mut self, scrape: &Scrape) {
        if scrape.target != self.target {
            return;
        }
        if let Some(error) = &scrape.error {
            self.failure = Some((error.clone(), scrape.no_endpoint));
        } else if self.samples.last().is_none_or(|last| last.at <= scrape.at) {
            let observations = self.observe_histograms(scrape);
            let increase = self.observe_counters(scrape) + observations.iter().map(Observations::count).sum::<f64>();
            self.samples.push(Sample { at: scrape.at, value: self.metric.value(scrape), increase, observations });
            self.observe_processes(scrape);
        }
    }

    fn observe_counters(&mut self, scrape: &Scrape) -> f64 {
        let mut increase = 0.0;
        for (series, value) in self.metric.select(scrape) {
            // A counter that is new began at zero.
            let before = self.counters.insert(series, value).unwrap_or(0.0);
            self.counter_fell |= value < before;
            increase += if value < before { value } else { value - before };
        }
        increase
    }

    fn observe_histograms(&mut self, scrape: &Scrape) -> Vec<Observations> {
        let mut all = Vec::new();
        for (series, histogram) in self.metric.histograms(scrape) {
            let (scale, is_time) = (self.metric.scale_of(&series), ms_per_unit(&series).is_some());
            let before = self.histograms.insert(series, histogram.clone());
            let gained = Observations::between(before.as_ref(), histogram, scale, is_time);
            self.counter_fell |= gained.is_none();
            all.extend(gained.filter(|gained| gained.count() > 0.0));
        }
        all
    }

    fn observe_processes(&mut self, scrape: &Scrape) {
        let started = scrape.series.iter().filter(|(series, _)| series.starts_with("process_start_time_seconds"));
        let start_times: Vec<f64> = started.map(|(_, time)| *time).collect();
        if !start_times.is_empty() {
            self.process_changed |= *self.start_times.get_or_insert_with(|| start_times.clone()) != start_times;
        }
    }

    pub fn forget_before(&mut self, moment: Moment) {
        self.samples.drain(..self.samples.partition_point(|sample| sample.at < moment).saturating_sub(1));
    }

    /// From the first scrape that it still holds to the last.
    pub fn period(&self) -> Option<Period> {
        Some((self.samples.first()?.at, self.samples.last()?.at))
    }

    pub fn was_seen(&self) -> bool {
        !self.counters.is_empty() || self.is_histogram()
    }

    pub fn is_histogram(&self) -> bool {
        !self.histograms.is_empty()
    }

    /// The values read after the start of a period, up to its end.
    pub fn values(&self, period: Period) -> impl Iterator<Item = f64> {
        self.readings(period).map(|(_, value)| value)
    }

    fn readings(&self, (start, end): Period) -> impl Iterator<Item = (Moment, f64)> {
        let within = &self.samples[self.count_until(start)..self.count_until(end.max(start))];
        within.iter().filter_map(|sample| Some((sample.at, sample.value?)))
    }

    /// `others` is the time in which the server had other load, which may share an interval between scrapes.
    pub fn read(&self, statistic: ServerStatistic, periods: &[Period], others: &[Period], stalls: &Stalls) -> Reading {
        if !self.was_seen() {
            return self.never_seen(periods);
        }
        Ok(match statistic {
            ServerStatistic::Gauge(Statistic::Count) if self.is_histogram() => self.increase(periods, others, stalls),
            ServerStatistic::Gauge(statistic) if self.is_histogram() => {
                return self.of_histogram(statistic, periods, others, stalls);
            }
            ServerStatistic::Gauge(statistic) => self.gauge(statistic, periods, stalls),
            ServerStatistic::Increase => self.increase(periods, others, stalls),
            ServerStatistic::Rate => {
                let seconds: f64 = periods.iter().map(|&(start, end)| (end - start).as_secs_f64()).sum();
                self.increase(periods, others, stalls).per_seconds(seconds)
            }
        })
    }

    fn never_seen(&self, periods: &[Period]) -> Reading {
        match &self.failure {
            // Only a reading from the end shows that it is absent, since a server may add it under load.
            _ if self.period().zip(periods.last()).is_some_and(|((_, last), (_, end))| last + INTERVAL >= *end) => {
                Err(Missing::Absent(format!("the server's metrics have no `{}`", self.name)))
            }
            Some((error, true)) => Err(Missing::Absent(format!(
                "the server gave no metrics ({error}); turn them on, or set the target's `metrics_url`"
            ))),
            _ => Ok(Estimate::unknown(self.domain(), self.missed(0.0))),
        }
    }

    fn domain(&self) -> Range {
        let values = || self.counters.values();
        let high = if self.metric.is_share && values().all(|value| *value <= 1.0) { 1.0 } else { f64::INFINITY };
        Range::new(if values().any(|value| *value < 0.0) { f64::NEG_INFINITY } else { 0.0 }, high)
    }

    fn missed(&self, seen: f64) -> Reason {
        Reason::MissedScrapes { seen, error: self.failure.as_ref().map(|(error, _)| error.clone()) }
    }

    fn count_until(&self, moment: Moment) -> usize {
        self.samples.partition_point(|sample| sample.at <= moment)
    }

    fn gauge(&self, statistic: Statistic, periods: &[Period], stalls: &Stalls) -> Estimate {
        let missed: usize = periods.iter().map(|&period| self.missed_scrapes(period)).sum();
        let mut readings: Vec<_> = periods.iter().flat_map(|&period| self.readings(period)).collect();
        if readings.is_empty() && missed == 0 {
            // A period too short to hold a scrape takes those beside it.
            let nearby = periods.iter().map(|&(start, end)| (start.earlier_by(INTERVAL), end + INTERVAL));
            readings.extend(nearby.flat_map(|period| self.readings(period)));
        }
        let values: Vec<f64> = readings.iter().map(|(_, value)| *value).collect();
        let (domain, seen) = (self.domain(), values.len() as f64 / (values.len() + missed).max(1) as f64);
        if values.is_empty() {
            return Estimate::unknown(domain, self.missed(seen));
        }
        let with_missed = |value: f64| of_gauge([values.clone(), vec![value; missed]].concat(), statistic);
        let mut estimate = Estimate::exact(of_gauge(values.clone(), statistic), None);
        if missed > 0 {
            let range = Range::spanning([with_missed(domain.low), with_missed(domain.high)]);
            estimate.widen(if statistic == Statistic::Sd { Range::NOT_NEGATIVE } else { range }, self.missed(seen));
            estimate.coverage.share = Some(seen);
        }
        let without_bursts =
            readings.iter().map(|&(at, value)| if stalls.had_burst(at, at) { domain.low } else { value });
        let lowest: Vec<f64> = without_bursts.chain(vec![domain.low; missed]).collect();
        if lowest[..values.len()] != values {
            let range = Range::point(of_gauge(lowest, statistic));
            estimate.widen(if statistic == Statistic::Sd { Range::NOT_NEGATIVE } else { range }, Reason::ClientDelay);
        }
        if self.process_changed {
            // Each reading is of one replica, so a total is at least that.
            let is_total = !self.metric.is_share && statistic != Statistic::Sd;
            let low = if is_total { estimate.range.low } else { domain.low };
            estimate.widen(Range { low, ..domain }, Reason::SeveralProcesses);
        }
        estimate
    }

    /// How many of the readings that were due in a period, one each second, did not come or lacked the metric.
    fn missed_scrapes(&self, (start, end): Period) -> usize {
        let (earlier, later) = self.samples.split_at(self.count_until(start));
        let seen = |sample: &Sample| sample.value.map(|_| sample.at);
        let mut previous = earlier.iter().rev().find_map(seen).unwrap_or(start);
        let mut missed = 0;
        for next in later.iter().filter_map(seen).chain([end + OVERDUE / 2]) {
            let due_by = |moment: Moment| (moment - previous).div_duration_f64(INTERVAL) as usize;
            missed += due_by(next.earlier_by(OVERDUE).min(end)).saturating_sub(due_by(start));
            previous = next;
            if next >= end {
                break;
            }
        }
        missed
    }

    /// The intervals between scrapes that overlap the periods.
    fn intervals(&self, periods: &[Period], others: &[Period], stalls: &Stalls) -> impl Iterator<Item = Interval<'_>> {
        let (start, end) = (periods[0].0, periods[periods.len() - 1].1);
        let first = self.count_until(start).saturating_sub(1);
        let pairs = self.samples[first..].array_windows().take_while(move |[earlier, _]| earlier.at < end);
        pairs.filter_map(move |[earlier, later]| {
            let overlap = |periods: &[Period]| -> f64 {
                periods.iter().map(|&(start, end)| (end.min(later.at) - start.max(earlier.at)).as_secs_f64()).sum()
            };
            let (ours, theirs) = (overlap(periods), overlap(others));
            let origin = Origin { share: ours / (ours + theirs), had_burst: stalls.had_burst(earlier.at, later.at) };
            (ours > 0.0).then_some(Interval { last: later, origin })
        })
    }

    fn of_histogram(&self, statistic: Statistic, periods: &[Period], others: &[Period], stalls: &Stalls) -> Reading {
        let (start, end) = (periods[0].0, periods[periods.len() - 1].1);
        if self.process_changed || self.counter_fell {
            return Ok(Estimate::unknown(Range::NOT_NEGATIVE, Reason::SeveralProcesses));
        }
        // What the server observed before its first reading may be of this load or not.
        let lacks_start = self.samples.first().is_none_or(|first| first.at > start && first.increase > 0.0);
        if lacks_start || self.samples.last().is_none_or(|last| last.at < end) {
            return Ok(Estimate::unknown(Range::NOT_NEGATIVE, Reason::NoEdgeReading));
        }
        let mut spread = Spread::default();
        for Interval { last, origin } in self.intervals(periods, others, stalls) {
            last.observations.iter().for_each(|observations| spread.add(observations, origin));
        }
        let nothing_observed = || Missing::Absent(format!("the server's `{}` counted nothing in this time", self.name));
        spread.estimate(statistic).ok_or_else(nothing_observed)
    }

    fn increase(&self, periods: &[Period], others: &[Period], stalls: &Stalls) -> Estimate {
        let (start, end) = (periods[0].0, periods[periods.len() - 1].1);
        let (mut likely, mut range, mut in_bursts) = (0.0, Range::point(0.0), 0.0);
        for Interval { last, origin } in self.intervals(periods, others, stalls) {
            let surely_ours = if origin.is_shared() { 0.0 } else { last.increase };
            in_bursts += if origin.had_burst { surely_ours } else { 0.0 };
            likely += last.increase * origin.share;
            range = Range::new(range.low + surely_ours, range.high + last.increase);
        }
        let mut estimate = Estimate::exact(likely, None);
        estimate.widen(range, Reason::SharedScrapeInterval);
        estimate.widen(Range::point(range.low - in_bursts), Reason::ClientDelay);
        if let Some(first) = self.samples.first().filter(|first| first.at > start) {
            // All that it had counted by its first reading may have happened in this period.
            estimate.allow(range.high + first.increase, Reason::NoEdgeReading);
        }
        if self.samples.last().is_none_or(|last| last.at < end) {
            estimate.allow(f64::INFINITY, Reason::NoEdgeReading);
        }
        if self.process_changed || self.counter_fell {
            estimate = Estimate::unknown(Range::NOT_NEGATIVE, Reason::SeveralProcesses);
        }
        estimate
    }
}

fn of_gauge(mut values: Vec<f64>, statistic: Statistic) -> f64 {
    values.sort_by(f64::total_cmp);
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    match statistic {
        Statistic::Mean => mean,
        Statistic::Min => values[0],
        Statistic::Max => values[values.len() - 1],
        Statistic::Sd => (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt(),
        Statistic::Count => count,
        Statistic::Percentile(percent) => values[nearest_rank(percent, values.len() as u64) as usize - 1],
    }
}
