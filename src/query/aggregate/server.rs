//! One of a server's metrics through a run, and its statistics over any stretches of time.

use std::collections::HashMap;
use std::time::Duration;

use crate::measure::figure::counted;
use crate::measure::{Moment, Scrape, ServerMetric, nearest_rank};
use crate::plan::{ServerStatistic, Statistic};
use crate::query::scope::{Estimate, Gap, Reading};

/// A stretch too short to hold a scrape takes those this close to it.
const NEARBY: Duration = Duration::from_secs(1);

/// An endpoint tends to fail when the server is at its worst, so what is left of many failures proves nothing.
const MOST_FAILED: f64 = 0.1;

type Stretch = (Moment, Moment);

pub struct ServerTrack {
    name: String,
    target: String,
    metric: ServerMetric,
    samples: Vec<Sample>,
    failures: Vec<Moment>,
    last_failure: String,
    /// Each series as it was last seen, since each can be reset by itself.
    counters: HashMap<String, f64>,
}

struct Sample {
    at: Moment,
    /// `None` where the server answered without this metric.
    value: Option<f64>,
    /// As a counter, since the sample before.
    increase: f64,
}

impl ServerTrack {
    pub fn new(name: &str, target: &str) -> Result<Self, Gap> {
        let malformed = || Gap::Absent(format!("`{name}` is not of the form `name{{label='value'}}`"));
        Ok(Self {
            name: name.to_owned(),
            target: target.to_owned(),
            metric: ServerMetric::named(name).ok_or_else(malformed)?,
            samples: Vec::new(),
            failures: Vec::new(),
            last_failure: String::new(),
            counters: HashMap::new(),
        })
    }

    pub fn observe(&mut self, scrape: &Scrape) {
        if scrape.target != self.target {
            return;
        }
        if let Some(error) = &scrape.error {
            self.failures.insert(self.failures.partition_point(|&at| at <= scrape.at), scrape.at);
            self.last_failure.clone_from(error);
        } else if self.samples.last().is_none_or(|last| last.at <= scrape.at) {
            let mut increase = 0.0;
            for (series, value) in self.metric.select(scrape) {
                // A counter that fell was reset, and one that is new began at zero.
                increase +=
                    value - self.counters.insert(series.clone(), *value).filter(|was| was <= value).unwrap_or(0.0);
            }
            self.samples.push(Sample { at: scrape.at, value: self.metric.value(scrape), increase });
        }
    }

    pub fn forget_before(&mut self, moment: Moment) {
        self.samples.drain(..self.samples.partition_point(|sample| sample.at < moment).saturating_sub(1));
        self.failures.retain(|&at| at >= moment);
    }

    /// The values read after the start of a stretch, up to its end.
    pub fn values(&self, (start, end): Stretch) -> impl Iterator<Item = f64> {
        let after = |moment: Moment| self.samples.partition_point(|sample| sample.at <= moment);
        self.samples[after(start)..after(end.max(start))].iter().filter_map(|sample| sample.value)
    }

    /// `others` is the time in which the server had other load, which may share an interval between scrapes.
    pub fn read(&self, statistic: ServerStatistic, stretches: &[Stretch], others: &[Stretch]) -> Reading {
        let mut values: Vec<f64> = stretches.iter().flat_map(|&stretch| self.values(stretch)).collect();
        let failed_by = |moment: Moment| self.failures.partition_point(|&at| at <= moment);
        let failed: usize = stretches.iter().map(|&(start, end)| failed_by(end).saturating_sub(failed_by(start))).sum();
        let tried = failed + values.len();
        let failures = || format!("{failed} of {} failed: {}", counted(tried as u64, "scrape"), self.last_failure);
        if failed as f64 > MOST_FAILED * tried as f64 {
            return Err(Gap::Absent(failures()));
        }
        if values.is_empty() {
            let nearby = stretches.iter().map(|&(start, end)| (start.earlier_by(NEARBY), end + NEARBY));
            values.extend(nearby.flat_map(|stretch| self.values(stretch)));
        }
        if values.is_empty() {
            return Err(Gap::Absent(self.why_none()));
        }
        let estimate = match statistic {
            ServerStatistic::Gauge(statistic) => Estimate::exact(of_gauge(values, statistic), None),
            ServerStatistic::Increase | ServerStatistic::Rate => {
                let too_short = || Gap::Absent("a counter needs two scrapes, and there was one".into());
                let (likely, most) = self.increase(stretches, others).ok_or_else(too_short)?;
                let seconds: f64 = stretches.iter().map(|&(start, end)| (end - start).as_secs_f64()).sum();
                match statistic {
                    ServerStatistic::Rate => Estimate::exact(likely / seconds, None),
                    _ => Estimate { least: likely, ..Estimate::exact(most, None) },
                }
            }
        };
        Ok(Estimate { warning: (failed > 0).then(failures), ..estimate })
    }

    /// The increase with intervals at the edges shared out by time, and with all of them.
    fn increase(&self, stretches: &[Stretch], others: &[Stretch]) -> Option<(f64, f64)> {
        let first = self.samples.partition_point(|sample| sample.at <= stretches[0].0).saturating_sub(1);
        let pairs = self.samples[first..].windows(2).take_while(|pair| pair[0].at < stretches[stretches.len() - 1].1);
        let shares = pairs.filter_map(|pair| {
            let overlap = |stretches: &[Stretch]| -> f64 {
                stretches.iter().map(|&(start, end)| (end.min(pair[1].at) - start.max(pair[0].at)).as_secs_f64()).sum()
            };
            let ours = overlap(stretches);
            (ours > 0.0).then(|| (pair[1].increase * (ours / (ours + overlap(others))), pair[1].increase))
        });
        shares.reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    }

    fn why_none(&self) -> String {
        if self.samples.iter().any(|sample| sample.value.is_some()) {
            "no scrape in that time had it".into()
        } else if !self.samples.is_empty() {
            format!("the server's metrics have no `{}`", self.name)
        } else if !self.failures.is_empty() {
            format!("the server's metrics could not be read: {}", self.last_failure)
        } else {
            "the server gave no metrics; turn them on, or set the target's `metrics_url`".into()
        }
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
