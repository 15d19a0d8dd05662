//! A figure of the requests that came due in each window, or of the server's metrics in it.
//! Only windows that still await a record hold any values.

use std::collections::HashMap;
use std::time::Duration;

use super::meter::Meter;
use crate::measure::Scrape;
use crate::plan::{Measure, Range, Total};
use crate::query::delivery::{Delivery, Selection};
use crate::query::estimate::{Estimate, Missing, Reading};
use crate::query::listener::Listener;
use crate::query::reason::Reason;
use crate::query::request::Request;
use crate::query::server::ServerTrack;
use crate::query::window::{StageWindows, Tiling, Window};

pub struct Windows<'a> {
    measure: &'a Measure,
    selection: Selection,
    track: Option<ServerTrack>,
    /// One for each span of the selection.
    stages: Vec<Tiled>,
    /// By stage and window.
    open: HashMap<(usize, usize), Meter<'a>>,
    unrecorded: f64,
}

struct Tiled {
    span: usize,
    tiling: Tiling,
    activity: Vec<Activity>,
    windows: Vec<Window>,
}

#[derive(Clone, Copy, Default)]
struct Activity {
    /// Its records that the second pass has yet to see.
    pending: u32,
    had_due: bool,
    had_in_flight: bool,
    had_ended: bool,
}

impl<'a> Windows<'a> {
    pub fn new(
        measure: &'a Measure,
        selection: Selection,
        track: Option<ServerTrack>,
        window: Duration,
        delivery: &Delivery,
    ) -> Self {
        let tiled = |span: usize| {
            let tiling = Tiling::of(delivery.span(span), window);
            let count = tiling.count();
            Tiled { span, tiling, activity: vec![Activity::default(); count], windows: vec![Window::Skipped; count] }
        };
        Self {
            measure,
            stages: selection.spans().map(tiled).collect(),
            selection,
            track,
            open: HashMap::new(),
            unrecorded: 0.0,
        }
    }

    pub fn read(mut self, delivery: &Delivery) -> Vec<StageWindows> {
        let coverage = self.selection.coverage(delivery);
        let stages = std::mem::take(&mut self.stages);
        let finish = |mut stage: Tiled| {
            for index in 0..stage.windows.len() {
                if let Some(reading) = self.without_requests(&stage, index, delivery) {
                    stage.windows[index] = reading.into();
                }
            }
            let Tiled { span, tiling, windows, .. } = stage;
            StageWindows {
                stage: delivery.span(span).stage.clone(),
                tiling,
                windows,
                coverage: coverage.clone(),
                conversion: None,
            }
        };
        stages.into_iter().map(finish).collect()
    }

    /// The figure of a window, where no request that came due in it gave one.
    fn without_requests(&self, stage: &Tiled, index: usize, delivery: &Delivery) -> Option<Reading> {
        let Activity { had_due, had_in_flight, had_ended, .. } = stage.activity[index];
        match (self.measure, &self.track) {
            (Measure::Server { statistic, .. }, Some(track)) if had_due || had_in_flight => {
                let (start, end) = stage.tiling.bounds(index);
                let earlier = stage.span.checked_sub(1).and_then(|span| delivery.scrape_ranges(span).last());
                let rest = [(stage.tiling.start, start), (end, delivery.spans[stage.span].busy_until)];
                let others: Vec<_> = earlier.into_iter().chain(rest).collect();
                Some(track.read(*statistic, &[(start, end)], &others, &delivery.stalls).map_err(
                    |missing| match missing {
                        // A server observes a request at one moment, which may lie in a later window.
                        Missing::Absent(reason) if track.is_histogram() => Missing::Excused(reason),
                        other => other,
                    },
                ))
            }
            // Users were waiting, and the server let none of them go on.
            (Measure::Total(Total::Requests | Total::OfferedRate), _) if had_in_flight && !had_due && !had_ended => {
                Some(self.due_count(Estimate::exact(0.0, None), stage, index, delivery))
            }
            _ => None,
        }
    }

    fn close(&self, meter: &Meter, stage: &Tiled, index: usize, delivery: &Delivery) -> Reading {
        if meter.is_excused() {
            return Err(Missing::Excused("its replies had one token each".into()));
        }
        let estimate = meter.read(self.unrecorded)?;
        match self.measure {
            Measure::Total(Total::Requests | Total::OfferedRate) => self.due_count(estimate, stage, index, delivery),
            _ => Ok(estimate),
        }
    }

    /// `requests` or `offered_rate`, given the count of requests that came due.
    fn due_count(&self, mut requests: Estimate, stage: &Tiled, index: usize, delivery: &Delivery) -> Reading {
        let (start, end) = stage.tiling.bounds(index);
        // A closed loop's requests come due as replies are read, so a stall moves them between windows.
        if delivery.is_closed_loop(stage.span) && !delivery.stalls.delay_between(start, end).is_zero() {
            requests.widen(Range::NOT_NEGATIVE, Reason::ClientDelay);
        }
        match self.measure {
            Measure::Total(Total::Requests) => Ok(requests),
            _ if start == end => Err(Missing::Absent("the requests were all due at once".into())),
            _ => Ok(requests.per_seconds((end - start).as_secs_f64())),
        }
    }

    fn place(&self, request: &Request, span: usize, delivery: &Delivery) -> Option<(usize, usize)> {
        let stage = self.selection.position(span).filter(|_| self.selection.takes(request.record, span, delivery))?;
        Some((stage, self.stages[stage].tiling.index(request.record.due)))
    }
}

impl Listener for Windows<'_> {
    fn first_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        let record = request.record;
        if let Some((stage, index)) = self.place(request, span, delivery) {
            let activity = &mut self.stages[stage].activity[index];
            (activity.had_due, activity.pending) = (true, activity.pending + 1);
        } else if !self.selection.inherits(record, span, delivery) {
            return;
        }
        let first = self.stages.partition_point(|stage| stage.span < span);
        for stage in self.stages[first..].iter_mut().take_while(|stage| stage.tiling.start <= record.done) {
            stage.activity[stage.tiling.overlapping(record.due, record.done)]
                .iter_mut()
                .for_each(|it| it.had_in_flight = true);
            stage.activity[stage.tiling.overlapping(record.done, record.done)]
                .iter_mut()
                .for_each(|it| it.had_ended = true);
        }
    }

    fn scraped(&mut self, scrape: &Scrape) {
        self.track.iter_mut().for_each(|track| track.observe(scrape));
    }

    fn end_first_pass(&mut self, delivery: &Delivery) -> bool {
        self.unrecorded = self.selection.coverage(delivery).unrecorded();
        self.track.is_none()
    }

    fn second_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        let Some(place @ (stage, index)) = self.place(request, span, delivery) else { return };
        let mut meter = self.open.remove(&place).unwrap_or_else(|| Meter::new(self.measure));
        meter.observe(request);
        let pending = &mut self.stages[stage].activity[index].pending;
        *pending = pending.saturating_sub(1);
        if *pending > 0 {
            self.open.insert(place, meter);
        } else {
            self.stages[stage].windows[index] = self.close(&meter, &self.stages[stage], index, delivery).into();
        }
    }
}
