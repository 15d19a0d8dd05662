//! One figure over a whole scope, with the blocks that its confidence bounds need.

use super::amount::{Sum, amount};
use super::in_flight::InFlight;
use super::meter::Meter;
use super::rate::{self, SteadyReplies};
use crate::measure::nearest_rank;
use crate::plan::{Measure, MetricKind, Statistic, Total, Unit};
use crate::query::delivery::{Delivery, Selection};
use crate::query::estimate::{Missing, Reading};
use crate::query::listener::Listener;
use crate::query::noise::FigureNoise;
use crate::query::request::Request;
use crate::stats::{Batches, Blocks};

/// A request that would miss at this many times its timings is a near miss. Near misses come at the same times as
/// misses and are commoner, so they show how misses cluster in a run that had few of them.
const NEAR_MISS: f64 = 2.0;
/// The requests within this factor of an attainment's limits show how far it moves with the server's speed.
const NEAR_LIMIT: f64 = 1.1;
/// Timings above this percentile are the slow ones that a queue may have caused.
const SLOW_PERCENT: f64 = 95.0;
/// A rare queue does not reach the percentiles below this one.
const LOWEST_TAIL_PERCENT: f64 = 75.0;

pub struct Whole<'a> {
    measure: &'a Measure,
    selection: Selection,
    meter: Meter<'a>,
    carried_over: Sum,
    steady: SteadyReplies,
    batches: [Batches; 2],
    /// For a percentile, the value above which each of `batches` marks a sample.
    thresholds: [u64; 2],
    near_limit: u64,
    /// Kept only for a figure that a rare queue would move.
    in_flight: Option<InFlight>,
    slow_above: u64,
}

impl<'a> Whole<'a> {
    pub fn new(measure: &'a Measure, selection: Selection, delivery: &Delivery) -> Self {
        Self {
            in_flight: feels_a_rare_queue(measure).then(|| InFlight::new(&selection, delivery)).flatten(),
            slow_above: 0,
            measure,
            selection,
            meter: Meter::new(measure),
            carried_over: Sum::default(),
            steady: SteadyReplies::default(),
            batches: Default::default(),
            thresholds: [0; 2],
            near_limit: 0,
        }
    }

    pub fn read(self, delivery: &Delivery) -> Reading {
        let (measure, coverage) = (self.measure, self.selection.coverage(delivery));
        let reading = self.figure(delivery, coverage.unrecorded()).map(|estimate| {
            let noise = estimate.value.and_then(|value| self.noise(value, delivery));
            estimate.with_noise(noise)
        });
        coverage.applied_to(reading, measure)
    }

    fn figure(&self, delivery: &Delivery, unrecorded: f64) -> Reading {
        let selection = &self.selection;
        selection.check(delivery)?;
        self.meter.check_reported()?;
        let (figure, elapsed) = (self.meter.read(unrecorded)?, selection.elapsed(delivery));
        Ok(match self.measure {
            Measure::Total(Total::Requests) => rate::with_unsent(figure, selection, delivery),
            Measure::Total(Total::OfferedRate) if elapsed.due_s == 0.0 => {
                return Err(Missing::Absent("the requests were all due at once".into()));
            }
            Measure::Total(Total::OfferedRate) => {
                rate::with_unsent(figure, selection, delivery).per_seconds(elapsed.due_s)
            }
            Measure::Total(Total::SteadyThroughput) => return self.steady.throughput(figure, selection, delivery),
            measure if measure.is_completion_rate() => {
                rate::throughput(figure, self.carried_over.range().high, selection, delivery)
            }
            _ => figure,
        })
    }

    fn noise(self, value: f64, delivery: &Delivery) -> Option<FigureNoise> {
        let drift_scale = match self.measure {
            Measure::Attainment(_) => self.near_limit as f64 / self.meter.counted() as f64 / (2.0 * NEAR_LIMIT.ln()),
            Measure::Statistic(metric, _) if metric.kind() == MetricKind::Tokens => 0.0,
            _ => value,
        };
        let (draws, budget_used) = (Some(self.selection.draws(delivery)), self.selection.budget_used(delivery));
        Some(FigureNoise { draws, budget_used, ..FigureNoise::new(self.blocks(value, delivery)?, drift_scale) })
    }

    fn blocks(self, value: f64, delivery: &Delivery) -> Option<Blocks> {
        let is_timed = self.selection.elapsed(delivery).due_s > 0.0;
        let [first, second] = self.batches.clone();
        let may_be_slowed = match self.measure {
            // Some request would have missed the condition at twice its timings.
            Measure::Attainment(_) => second.mean() < first.mean(),
            measure => !measure.is_error_rate(),
        };
        let congestion = self.in_flight.map(|it| it.congestion(may_be_slowed)).unwrap_or_default();
        Some(match (self.measure, self.meter.values.map(|values| values.measured)) {
            (&Measure::Statistic(_, Statistic::Percentile(percent @ ..100.0)), Some(values)) => {
                Blocks::Percentile { values, percent, above: self.batches, congestion }
            }
            (Measure::Statistic(_, Statistic::Mean), Some(values)) => Blocks::Mean { values, sums: first, congestion },
            (measure, _) if measure.is_share() => Blocks::Share { hits: self.batches, congestion },
            (measure, _) if measure.is_completion_rate() && is_timed => Blocks::Rate {
                rate: value,
                slices: first.into(),
                seconds: self.selection.slice_seconds(delivery).into(),
            },
            _ => return None,
        })
    }
}

fn feels_a_rare_queue(measure: &Measure) -> bool {
    match *measure {
        Measure::Statistic(metric, Statistic::Mean | Statistic::Percentile(LOWEST_TAIL_PERCENT..100.0)) => {
            metric.unit() == Unit::Ms
        }
        _ => measure.is_share(),
    }
}

impl Listener for Whole<'_> {
    fn first_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        let (record, selection) = (request.record, &self.selection);
        if let Some(in_flight) = self.in_flight.as_mut().filter(|_| *record.target == *selection.target()) {
            in_flight.observe(record);
        }
        if !selection.takes(record, span, delivery) {
            if self.measure.is_completion_rate() && selection.inherits(record, span, delivery) {
                amount(self.measure, request).into_iter().for_each(|sample| self.carried_over.add(sample));
            }
            return;
        }
        let added = self.meter.observe(request).and_then(|sample| sample.value).unwrap_or(0);
        if self.meter.leaves_out(request) {
            return;
        }
        let (batch, [own, near]) = (selection.batch(record, span, delivery), &mut self.batches);
        match self.measure {
            measure if measure.is_error_rate() => own.add(batch, added),
            Measure::Attainment(condition) => {
                own.add(batch, added);
                near.add(batch, added.min(request.meets(condition, NEAR_MISS).value.unwrap_or(0)));
                let [faster, slower] = [1.0 / NEAR_LIMIT, NEAR_LIMIT].map(|it| request.meets(condition, it).value);
                self.near_limit += u64::from(faster != slower);
            }
            Measure::Statistic(metric, Statistic::Mean) => {
                request.samples(*metric, |sample| sample.value.into_iter().for_each(|value| own.add(batch, value)));
            }
            measure if measure.is_completion_rate() => own.add(selection.slice(record, span, delivery), added),
            _ => {}
        }
        if let Some(in_flight) = self.in_flight.as_mut().filter(|_| self.measure.is_share()) {
            let counts_misses = self.measure.is_error_rate();
            in_flight.add_sample(record, (added == 1) == counts_misses);
        }
        if *self.measure == Measure::Total(Total::SteadyThroughput) {
            self.steady.observe(request, span, delivery.span(span).block_end(record.index));
        }
    }

    fn end_first_pass(&mut self, _: &Delivery) -> bool {
        let Some(values) = self.meter.values.as_ref().map(|it| &it.measured).filter(|it| it.count() > 0) else {
            return false;
        };
        let at = |percent: f64| values.steps_at_rank(nearest_rank(percent, values.count())).map_or(0, |at| at.1);
        self.slow_above = at(SLOW_PERCENT);
        let Measure::Statistic(_, Statistic::Percentile(percent)) = *self.measure else {
            return self.in_flight.is_some();
        };
        // As with near misses, a tail three times as wide shows better how slow requests cluster.
        let wider = if percent > 50.0 { (3.0 * percent - 200.0).max(50.0) } else { (3.0 * percent).min(50.0) };
        self.thresholds = [at(percent), at(wider)];
        true
    }

    fn second_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        let Measure::Statistic(metric, statistic) = *self.measure else { return };
        if !self.selection.takes(request.record, span, delivery) {
            return;
        }
        let batch = self.selection.batch(request.record, span, delivery);
        request.samples(metric, |sample| {
            let Some(value) = sample.value else { return };
            if let Some(in_flight) = &mut self.in_flight {
                in_flight.add_sample(request.record, value > self.slow_above);
            }
            if let Statistic::Percentile(_) = statistic {
                for (marks, threshold) in self.batches.iter_mut().zip(self.thresholds) {
                    marks.add(batch, (value > threshold).into());
                }
            }
        });
    }
}
