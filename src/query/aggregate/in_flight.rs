//! The number of requests in flight through a scope's time, and when its slow requests came due.

use crate::measure::{Moment, Record};
use crate::plan::{Arrival, Load};
use crate::query::delivery::{Delivery, Selection};
use crate::stats::{BATCHES, Congestion, LoadReading};

const MOST_SLICES: u64 = 1024;

pub struct InFlight {
    start: Moment,
    slice_ms: f64,
    /// One stage sent it at one rate, and no burstier than Poisson.
    is_steady: bool,
    /// How many more requests began than ended in each slice.
    changes: Vec<i64>,
    readings: Vec<LoadReading>,
}

impl InFlight {
    /// `None` if the load had no length or few requests, or was in blocks that each began on an idle server.
    pub fn new(selection: &Selection, delivery: &Delivery) -> Option<Self> {
        let (first, last) = (selection.spans().next()?, selection.spans().next_back()?);
        let (start, end) = (delivery.span(first).start, delivery.span(last).end);
        let slices = selection.requests().min(MOST_SLICES) as usize;
        (end > start && slices >= BATCHES && delivery.case.plan.interleave.is_none()).then(|| Self {
            start,
            slice_ms: (end.ms() - start.ms()) / slices as f64,
            is_steady: first == last && delivery.stage(first).is_some_and(|stage| is_steady(&stage.load)),
            changes: vec![0; slices + 1],
            readings: vec![LoadReading::default(); slices + 1],
        })
    }

    /// Takes any request to the scope's target, since they all load it.
    pub fn observe(&mut self, record: &Record) {
        let (began, ended) = (self.slice(record.due), self.slice(record.done));
        self.changes[began] += 1;
        self.changes[ended] -= 1;
    }

    pub fn add_sample(&mut self, record: &Record, is_slow: bool) {
        let slice = self.slice(record.due);
        self.readings[slice].samples += 1;
        self.readings[slice].slow += u64::from(is_slow);
    }

    /// `may_be_slowed` says that a somewhat fuller server would change the figure.
    pub fn congestion(mut self, may_be_slowed: bool) -> Congestion {
        let mut in_flight = 0;
        for (reading, change) in self.readings.iter_mut().zip(self.changes) {
            in_flight += change;
            reading.in_flight = in_flight.max(0) as u64;
        }
        self.readings.pop();
        Congestion::of(&self.readings, self.is_steady && may_be_slowed)
    }

    /// What came before the scope is in the first, and what came after is in one more.
    fn slice(&self, moment: Moment) -> usize {
        (((moment.ms() - self.start.ms()) / self.slice_ms) as usize).min(self.readings.len() - 1)
    }
}

fn is_steady(load: &Load) -> bool {
    let is_bursty = |arrival: &Arrival| matches!(arrival, Arrival::Gamma { shape: ..1.0 });
    matches!(load, Load::Rate { curve, arrival } if curve.formula.is_constant() && !is_bursty(arrival))
}
