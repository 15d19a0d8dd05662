//! A target's part of a run in equal bins, for charts. Bins double in length as a run turns out to be longer.

use std::collections::HashMap;

use itertools::Itertools;

use super::result::{Bin, Timeline};
use crate::measure::{Distribution, Moment, Record, Span};
use crate::plan::{Measure, RequestMetric, Scenario, Statistic};
use crate::query::ServerTrack;

const MOST_BINS: u64 = 300;
const SHORTEST_BIN_MICROS: u64 = 250_000;

/// Bins with few requests make a noisy chart, so they are lengthened until they hold this many, or are this few.
const FEWEST_REQUESTS: u64 = 20;
const FEWEST_BINS: u64 = 25;

const METRICS: [RequestMetric; 3] = [RequestMetric::Ttft, RequestMetric::Tpot, RequestMetric::Latency];
/// Bounds the size of a result whose rules use very many percentiles.
const MOST_ASSERTED: usize = 12;

pub struct Chart {
    /// The statistics that rules use and bins would not have otherwise. Each has its metric's place in `METRICS`.
    asserted: Vec<(usize, Statistic)>,
    start: Moment,
    bin_micros: u64,
    slots: Vec<Slot>,
    /// The bins whose requests the second pass has not all seen, and how many it has.
    open: HashMap<usize, (u64, [Distribution; 3])>,
}

#[derive(Clone, Default)]
struct Slot {
    bin: Bin,
    in_flight_micros: u64,
}

impl Chart {
    pub fn new<'a>(spans: impl Iterator<Item = &'a Span> + Clone, plan: &Scenario) -> Self {
        let start = spans.clone().map(|span| span.start).min().unwrap_or_default();
        let end = spans.clone().map(|span| span.end).max().unwrap_or_default();
        let (length, requests) =
            ((end - start).as_micros() as u64, spans.map(|span| span.started).fold(0, u64::saturating_add));
        let mut bin_micros = SHORTEST_BIN_MICROS;
        while length / bin_micros >= 2 * FEWEST_BINS && requests / (length / bin_micros) < FEWEST_REQUESTS {
            bin_micros *= 2;
        }
        let mut chart = Self { asserted: asserted(plan), start, bin_micros, slots: Vec::new(), open: HashMap::new() };
        chart.reach(Moment::from_micros(end.micros().saturating_sub(1)));
        chart
    }

    fn offset(&self, moment: Moment) -> u64 {
        moment.micros().saturating_sub(self.start.micros())
    }

    fn index(&self, moment: Moment) -> usize {
        (self.offset(moment) / self.bin_micros) as usize
    }

    fn reach(&mut self, moment: Moment) {
        while self.offset(moment) / self.bin_micros >= MOST_BINS {
            self.bin_micros *= 2;
            let join = |pair: &[Slot]| {
                let sum = |of: fn(&Slot) -> u64| pair.iter().map(of).fold(0, u64::saturating_add);
                let (due, succeeded, failed) =
                    (sum(|it| it.bin.due), sum(|it| it.bin.succeeded), sum(|it| it.bin.failed));
                Slot {
                    bin: Bin { due, succeeded, failed, ..Bin::default() },
                    in_flight_micros: sum(|it| it.in_flight_micros),
                }
            };
            self.slots = self.slots.chunks(2).map(join).collect();
        }
        self.slots.resize(self.slots.len().max(self.index(moment) + 1), Slot::default());
    }

    /// The first pass.
    pub fn count(&mut self, record: &Record) {
        self.reach(record.done.max(record.due));
        let (due, done) = (self.index(record.due), self.index(record.done));
        self.slots[due].bin.due += 1;
        self.slots[done].bin.succeeded += u64::from(record.succeeded());
        self.slots[done].bin.failed += u64::from(record.error.is_some());
        let Some(sent) = record.sent else { return };
        let (from, to) = (self.offset(sent), self.offset(record.done));
        for index in self.index(sent)..=done {
            let start = index as u64 * self.bin_micros;
            let overlap = to.min(start.saturating_add(self.bin_micros)).saturating_sub(from.max(start));
            self.slots[index].in_flight_micros = self.slots[index].in_flight_micros.saturating_add(overlap);
        }
    }

    /// The second pass.
    pub fn measure(&mut self, record: &Record) {
        let index = self.index(record.due);
        let Some(Slot { bin, .. }) = self.slots.get_mut(index) else { return };
        let fresh = || (0, METRICS.map(Distribution::of));
        let (seen, distributions) = self.open.entry(index).or_insert_with(fresh);
        distributions.iter_mut().for_each(|distribution| distribution.observe(record));
        *seen += 1;
        if *seen == bin.due {
            let percentiles =
                |of: &Distribution| Some([of.percentile(50.0)?, of.percentile(95.0)?, of.percentile(99.0)?]);
            [bin.ttft_ms, bin.tpot_ms, bin.latency_ms] = distributions.each_ref().map(percentiles);
            for &(metric, statistic) in &self.asserted {
                let name = format!("{}.{}", METRICS[metric].name(), statistic.name());
                bin.asserted_ms.extend(distributions[metric].statistic(statistic).map(|value| (name, value)));
            }
            self.open.remove(&index);
        }
    }

    /// `gauges` are the queue, the running requests and the KV cache.
    pub fn finish(self, target: String, gauges: &[ServerTrack]) -> Timeline {
        let edge = |index: usize| {
            Moment::from_micros(self.start.micros().saturating_add(self.bin_micros.saturating_mul(index as u64)))
        };
        let bin = |(index, slot): (usize, &Slot)| {
            let highest = |gauge: usize| gauges.get(gauge)?.values((edge(index), edge(index + 1))).reduce(f64::max);
            Bin {
                in_flight: (slot.in_flight_micros as f64 / self.bin_micros as f64 * 1e3).round() / 1e3,
                queue: highest(0),
                running: highest(1),
                kv_cache: highest(2),
                ..slot.bin.clone()
            }
        };
        let bins = self.slots.iter().enumerate().map(bin).collect();
        Timeline { target, start_s: self.start.ms() / 1e3, bin_s: self.bin_micros as f64 / 1e6, bins }
    }
}

fn asserted(plan: &Scenario) -> Vec<(usize, Statistic)> {
    let rules = plan.assertions.iter().chain(plan.requirements());
    let operands = rules.flat_map(|rule| rule.condition.operands());
    let statistics = operands.filter_map(|operand| match operand.measure {
        Measure::Statistic(_, Statistic::Percentile(50.0 | 95.0 | 99.0) | Statistic::Count | Statistic::Sd) => None,
        Measure::Statistic(metric, statistic) => Some((METRICS.iter().position(|it| *it == metric)?, statistic)),
        _ => None,
    });
    statistics.unique_by(|(metric, statistic)| (*metric, statistic.name())).take(MOST_ASSERTED).collect()
}
