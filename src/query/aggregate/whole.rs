//! One figure over a whole scope, with the batches that its interval needs.

use std::rc::Rc;

use super::meter::meets;
use super::spans::Selection;
use super::{Answerer, Listener, Meter, ServerTrack, Spans};
use crate::measure::{Distribution, Record, Scrape, nearest_rank};
use crate::plan::{Measure, Statistic, Total};
use crate::query::scope::{Answer, Gap, Noise};
use crate::stats::bounds;
use crate::stats::bounds::Batches;

/// A request that would miss at this many times its timings is a near miss. Near misses come in the same spells as
/// misses and are commoner, so they show the spells in a run that had few misses by luck.
const NEAR_MISS: f64 = 2.0;

pub struct Whole<'a> {
    measure: &'a Measure,
    selection: Selection,
    meter: Option<Meter<'a>>,
    track: Option<ServerTrack>,
    batches: [Batches; 2],
    /// For a percentile, the value above which each of `batches` marks a sample.
    thresholds: [u64; 2],
}

impl<'a> Whole<'a> {
    pub fn new(measure: &'a Measure, selection: Selection, track: Option<ServerTrack>) -> Self {
        Self { measure, selection, meter: Meter::new(measure), track, batches: Default::default(), thresholds: [0; 2] }
    }
}

impl Listener for Whole<'_> {
    fn first(&mut self, record: &Record, span: usize, spans: &Spans) {
        let Some(meter) = self.meter.as_mut().filter(|_| self.selection.takes(record, span, spans)) else { return };
        let counts = meter.observe(record, spans.list[span].end);
        let (batch, [own, near]) = (self.selection.batch(record, span), &mut self.batches);
        let mut add_to_rate =
            |amount: u64| own.add(self.selection.slice(record, span, spans), amount * u64::from(counts));
        let [input, output] = [record.input_tokens, record.output_tokens].map(|tokens| tokens.map_or(0, u64::from));
        match self.measure {
            Measure::Total(Total::Throughput | Total::SteadyThroughput) | Measure::Goodput(_) => add_to_rate(1),
            Measure::Total(Total::InputThroughput) => add_to_rate(input),
            Measure::Total(Total::OutputThroughput) => add_to_rate(output),
            Measure::Total(Total::AllTokensThroughput) => add_to_rate(input + output),
            Measure::Total(Total::ErrorRate) => own.add(batch, u64::from(!counts)),
            Measure::Statistic(metric, Statistic::Mean) => record.samples(*metric, |steps| own.add(batch, steps)),
            Measure::Attainment(condition) => {
                own.add(batch, counts.into());
                near.add(batch, (counts && meets(record, condition, NEAR_MISS)).into());
            }
            _ => {}
        }
    }

    fn scraped(&mut self, scrape: &Scrape) {
        self.track.iter_mut().for_each(|track| track.observe(scrape));
    }

    fn turn(&mut self, _: &Spans) -> bool {
        let (Measure::Statistic(_, Statistic::Percentile(percent)), Some(Meter { values: Some(values), .. })) =
            (self.measure, &self.meter)
        else {
            return false;
        };
        // As with near misses, a tail three times as wide shows the spells better.
        let wider = if *percent > 50.0 { (3.0 * percent - 200.0).max(50.0) } else { (3.0 * percent).min(50.0) };
        let at = |percent: f64| values.steps_at_rank(nearest_rank(percent, values.count())).map_or(0, |at| at.1);
        self.thresholds = [at(*percent), at(wider)];
        values.count() > 0
    }

    fn second(&mut self, record: &Record, span: usize, spans: &Spans) {
        if let (Measure::Statistic(metric, _), true) = (self.measure, self.selection.takes(record, span, spans)) {
            let batch = self.selection.batch(record, span);
            for (marks, threshold) in self.batches.iter_mut().zip(self.thresholds) {
                record.samples(*metric, |steps| marks.add(batch, (steps > threshold).into()));
            }
        }
    }
}

impl Answerer for Whole<'_> {
    fn answer(self: Box<Self>, spans: &Spans) -> Answer {
        let Self { measure, selection, meter, track, batches, .. } = *self;
        let elapsed = spans.elapsed(selection.spans());
        Answer::Whole(match (measure, meter, track) {
            (Measure::Server { statistic, .. }, _, Some(track)) => {
                let reigns: Vec<_> = selection.spans().map(|span| spans.reign(span)).collect();
                let is_other = |&span: &usize| {
                    spans.list[span].target == selection.target() && !selection.spans().any(|ours| ours == span)
                };
                let others: Vec<_> = (0..spans.list.len()).filter(is_other).map(|span| spans.reign(span)).collect();
                track.read(*statistic, &reigns, &others)
            }
            (_, Some(meter), _) => meter.read(elapsed).map(|mut estimate| {
                estimate.noise = noise(measure, estimate.value, meter.values, batches, elapsed.due_s > 0.0);
                estimate
            }),
            _ => Err(Gap::Absent("it was not measured".into())),
        })
    }
}

fn noise(
    measure: &Measure,
    value: f64,
    values: Option<Distribution>,
    batches: [Batches; 2],
    timed: bool,
) -> Option<Noise> {
    Some(match (measure, values) {
        (&Measure::Statistic(_, Statistic::Percentile(percent)), Some(values)) if percent < 100.0 => {
            Rc::new(move |confidence, growth| bounds::percentile_bounds(&values, percent, &batches, confidence, growth))
        }
        (Measure::Statistic(_, Statistic::Mean), Some(values)) => {
            Rc::new(move |confidence, growth| bounds::mean_bounds(&values, &batches[0], confidence, growth))
        }
        (Measure::Total(Total::ErrorRate) | Measure::Attainment(_), _) => {
            Rc::new(move |confidence, growth| bounds::share_bounds(&batches, confidence, growth))
        }
        (Measure::Total(Total::Requests | Total::Errors | Total::OfferedRate), _) => return None,
        (Measure::Total(_) | Measure::Goodput(_), _) if timed => {
            Rc::new(move |confidence, growth| bounds::rate_bounds(value, &batches[0], confidence, growth))
        }
        _ => return None,
    })
}
