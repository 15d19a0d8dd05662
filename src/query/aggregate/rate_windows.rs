//! A throughput in each window, by when the replies ended. By due time it would only repeat the offered rate.

use std::time::Duration;

use super::amount::{Sum, amount};
use crate::plan::{Conversion, Measure, Range};
use crate::query::delivery::{Delivery, Selection};
use crate::query::estimate::Estimate;
use crate::query::listener::Listener;
use crate::query::reason::Reason;
use crate::query::request::{Request, Sample};
use crate::query::window::{StageWindows, Tiling, Window};

/// A window is judged if replies could end for at least this share of it.
const LEAST_FILLED: f64 = 0.5;

pub struct RateWindows<'a> {
    measure: &'a Measure,
    selection: Selection,
    window: Duration,
    /// One for each span of the selection, from the end of the first pass.
    stages: Vec<Tiled>,
}

struct Tiled {
    span: usize,
    tiling: Tiling,
    windows: Vec<Completions>,
}

#[derive(Clone, Default)]
struct Completions {
    had_in_flight: bool,
    ended: u64,
    /// What the requests of the window's own stage gave, and what those of earlier stages add to that.
    own: Sum,
    all: Sum,
}

impl<'a> RateWindows<'a> {
    pub fn new(measure: &'a Measure, selection: Selection, window: Duration) -> Self {
        Self { measure, selection, window, stages: Vec::new() }
    }

    pub fn read(self, delivery: &Delivery, conversion: Option<Conversion>) -> Vec<StageWindows> {
        let coverage = self.selection.coverage(delivery);
        let finish = |stage: Tiled| {
            let rate = |index| stage.rate(index, delivery).map_or(Window::Skipped, |rate| Ok(rate).into());
            let mut windows: Vec<_> = (0..stage.windows.len()).map(rate).collect();
            // A stage that ended while the server was still filling has shown no rate.
            if delivery.spans[stage.span].requests > 0 && windows.iter().all(|it| matches!(it, Window::Skipped)) {
                windows[0] = Ok(Estimate::unknown(Range::NOT_NEGATIVE, Reason::ShortSpan)).into();
            }
            let name = delivery.span(stage.span).stage.clone();
            StageWindows { stage: name, tiling: stage.tiling, windows, coverage: coverage.clone(), conversion }
        };
        self.stages.into_iter().map(finish).collect()
    }
}

impl Tiled {
    /// `None` if no request was in flight, or the server was still filling.
    fn rate(&self, index: usize, delivery: &Delivery) -> Option<Estimate> {
        let (window, span) = (&self.windows[index], &delivery.spans[self.span]);
        let (start, end) = self.tiling.bounds(index);
        let seconds = (end - start).as_secs_f64();
        let filled_s = if span.length().is_zero() { seconds } else { span.filled_seconds(start, end) };
        if !window.had_in_flight || filled_s <= LEAST_FILLED * seconds {
            return None;
        }
        // Replies of an earlier stage take the server's time too, so they count where they make the rate higher.
        let (own, all) = (window.own.per(filled_s, window.ended), window.all.per(seconds, window.ended));
        let (mut rate, other) = if own.value >= all.value { (own, all) } else { (all, own) };
        rate.allow(other.range.high, Reason::ClientDelay);
        if delivery.is_closed_loop(self.span) {
            // Users who wait for benchrun send nothing, so those replies are lost and not only late.
            let stalled = delivery.stalls.stalled_between(start.earlier_by(span.reply_time()), end);
            let running = 1.0 - stalled.as_secs_f64() / seconds;
            rate.allow(if running > 0.5 { rate.range.high / running } else { f64::INFINITY }, Reason::ClientDelay);
        }
        Some(rate)
    }

    fn observe(&mut self, request: &Request, amount: Option<Sample>, is_own: bool) {
        let (record, earliest) = (request.record, request.earliest_end());
        self.windows[self.tiling.overlapping(record.due, record.done)]
            .iter_mut()
            .for_each(|it| it.had_in_flight = true);
        let ended_in = self.tiling.overlapping(record.done, record.done);
        let is_certain = self.tiling.overlapping(earliest, earliest) == ended_in;
        for index in self.tiling.overlapping(earliest, record.done) {
            let (window, ended_here) = (&mut self.windows[index], ended_in.contains(&index));
            window.ended += u64::from(ended_here);
            let Some(amount) = amount else { continue };
            let low = if ended_here && is_certain { amount.low } else { 0 };
            let sample = Sample { value: amount.value.filter(|_| ended_here), low, ..amount };
            window.all.add(sample);
            if is_own {
                window.own.add(sample);
            }
        }
    }
}

impl Listener for RateWindows<'_> {
    fn end_first_pass(&mut self, delivery: &Delivery) -> bool {
        let tiled = |span: usize| {
            let mut tiling = Tiling::of(delivery.span(span), self.window);
            // A burst has no length, so its one window lasts until just after its last reply.
            if tiling.start == tiling.end {
                (tiling.end, tiling.window) =
                    (delivery.spans[span].busy_until + Duration::from_micros(1), Duration::MAX);
            }
            Tiled { span, tiling, windows: vec![Completions::default(); tiling.count()] }
        };
        self.stages = self.selection.spans().map(tiled).collect();
        true
    }

    fn second_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        let record = request.record;
        if self.selection.takes(record, span, delivery) || self.selection.inherits(record, span, delivery) {
            let (amount, first) = (amount(self.measure, request), self.stages.partition_point(|it| it.span < span));
            for stage in self.stages[first..].iter_mut().take_while(|stage| stage.tiling.start <= record.done) {
                stage.observe(request, amount, stage.span == span);
            }
        }
    }
}
