//! One figure in each window of a scope's stages. Only windows that still await a record hold any values.

use std::collections::HashMap;
use std::time::Duration;

use super::spans::Selection;
use super::{Answerer, Listener, Meter, ServerTrack, Spans};
use crate::measure::figure::count;
use crate::measure::{Elapsed, Moment, Record, Scrape};
use crate::plan::{Measure, Total};
use crate::query::scope::{Answer, Gap, Reading, StageWindows, Tiling, Window};

const MOST_WINDOWS: usize = 1_000_000;

pub struct Windows<'a> {
    measure: &'a Measure,
    selection: Selection,
    track: Option<ServerTrack>,
    stages: Vec<Tiled>,
    /// By stage and window.
    open: HashMap<(usize, usize), Meter<'a>>,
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
    due: bool,
    waited_through: bool,
    output: bool,
}

impl<'a> Windows<'a> {
    pub fn new(
        measure: &'a Measure,
        selection: Selection,
        track: Option<ServerTrack>,
        window: Duration,
        spans: &Spans,
    ) -> Result<Self, Gap> {
        let tiling = |span: usize| Tiling { start: spans.list[span].start, end: spans.list[span].end, window };
        let total = selection.spans().map(|span| tiling(span).count()).fold(0, usize::saturating_add);
        if total > MOST_WINDOWS {
            let (total, most) = (count(total as u64), count(MOST_WINDOWS as u64));
            return Err(Gap::Unusable(format!("that makes {total} windows, and the most is {most}; use longer ones")));
        }
        let tiled = |span: usize| {
            let (tiling, count) = (tiling(span), tiling(span).count());
            Tiled { span, tiling, activity: vec![Activity::default(); count], windows: vec![Window::Idle; count] }
        };
        Ok(Self { measure, stages: selection.spans().map(tiled).collect(), selection, track, open: HashMap::new() })
    }

    /// The stage and window that a record counts in.
    fn place(&self, record: &Record, span: usize) -> Option<(usize, usize)> {
        let own = self.stages.iter().position(|stage| stage.span == span)?;
        let tiling = &self.stages[own].tiling;
        if !counts_replies(self.measure) || tiling.start == tiling.end {
            return Some((own, tiling.index(record.due)));
        }
        let stage = self.stages.iter().position(|it| (it.tiling.start..it.tiling.end).contains(&record.done))?;
        Some((stage, self.stages[stage].tiling.index(record.done)))
    }
}

/// By due time, a throughput would only repeat the offered rate, however far behind the server fell.
fn counts_replies(measure: &Measure) -> bool {
    match measure {
        Measure::Total(total) => {
            !matches!(total, Total::Requests | Total::Errors | Total::ErrorRate | Total::OfferedRate)
        }
        _ => matches!(measure, Measure::Goodput(_)),
    }
}

impl Tiled {
    fn note_activity(&mut self, record: &Record) {
        let tiling = self.tiling;
        if record.done < tiling.start || record.due >= tiling.end {
            return;
        }
        let waited_until = record.last_token.filter(|_| record.succeeded()).unwrap_or(record.done);
        for index in tiling.index(record.due)..=tiling.index(waited_until) {
            let (start, end) = tiling.bounds(index);
            self.activity[index].waited_through |= record.due <= start && waited_until >= end && start < end;
        }
        let mut mark = |moment: Moment| {
            if (tiling.start..=tiling.end).contains(&moment) {
                self.activity[tiling.index(moment)].output = true;
            }
        };
        record.last_token.into_iter().for_each(&mut mark);
        if let Some(mut moment) = record.first_token {
            mark(moment);
            for &gap in &record.gaps {
                moment = moment + Duration::from_micros(gap.into());
                mark(moment);
            }
        }
    }
}

impl Listener for Windows<'_> {
    fn first(&mut self, record: &Record, span: usize, spans: &Spans) {
        if *record.target != *self.selection.target() {
            return;
        }
        self.stages.iter_mut().for_each(|stage| stage.note_activity(record));
        if self.selection.takes(record, span, spans) {
            for stage in self.stages.iter_mut().filter(|stage| stage.span == span) {
                stage.activity[stage.tiling.index(record.due)].due = true;
            }
            if let Some((stage, index)) = self.place(record, span) {
                self.stages[stage].activity[index].pending += 1;
            }
        }
    }

    fn scraped(&mut self, scrape: &Scrape) {
        self.track.iter_mut().for_each(|track| track.observe(scrape));
    }

    fn turn(&mut self, _: &Spans) -> bool {
        self.track.is_none()
    }

    fn second(&mut self, record: &Record, span: usize, spans: &Spans) {
        let Some(place) = self.place(record, span).filter(|_| self.selection.takes(record, span, spans)) else {
            return;
        };
        let Some(mut meter) = self.open.remove(&place).or_else(|| Meter::new(self.measure)) else { return };
        let (stage, index) = (&mut self.stages[place.0], place.1);
        let (start, end) = stage.tiling.bounds(index);
        meter.observe(record, end);
        stage.activity[index].pending = stage.activity[index].pending.saturating_sub(1);
        if stage.activity[index].pending > 0 {
            self.open.insert(place, meter);
            return;
        }
        let seconds = (end - start).as_secs_f64();
        let elapsed = if start < end { Elapsed { due_s: seconds, busy_s: seconds } } else { spans.elapsed([span]) };
        stage.windows[index] = window(meter.read(elapsed));
    }
}

fn window(reading: Reading) -> Window {
    reading.map_or(Window::Absent, |estimate| Window::Measured {
        value: estimate.value,
        least: estimate.least,
        count: estimate.count.map_or(0, |count| count.try_into().unwrap_or(u32::MAX)),
    })
}

impl Answerer for Windows<'_> {
    fn answer(self: Box<Self>, spans: &Spans) -> Answer {
        let finish = |Tiled { span, tiling, activity, mut windows }: Tiled| {
            for (index, (slot, activity)) in windows.iter_mut().zip(activity).enumerate() {
                *slot = match (self.measure, &self.track) {
                    _ if activity.waited_through && !activity.output => Window::Stalled,
                    (Measure::Server { statistic, .. }, Some(track)) if activity.due || activity.output => {
                        window(track.read(
                            *statistic,
                            &[tiling.bounds(index)],
                            &[(tiling.start, tiling.bounds(index).0), (tiling.bounds(index).1, tiling.end)],
                        ))
                    }
                    _ if *slot != Window::Idle || !activity.due => *slot,
                    _ if counts_replies(self.measure) => Window::Measured { value: 0.0, least: 0.0, count: 0 },
                    _ => Window::Absent,
                };
            }
            StageWindows { stage: spans.list[span].stage.clone(), tiling, windows }
        };
        Answer::Windows(self.stages.into_iter().map(finish).collect())
    }
}
