//! Answers questions from a run's records, in two passes and in memory that does not follow the run's length.
//!
//! The first pass finds each percentile and counts the requests of each window. The second sees how the values above
//! a percentile cluster, and closes each window as its last request goes by. So no figure depends on their order.

pub mod lag;
mod meter;
mod server;
mod spans;
mod whole;
mod windows;

use std::cell::{Cell, RefCell};
use std::io;

pub use meter::{Meter, meets, too_few};
pub use server::ServerTrack;
pub use spans::Spans;

use super::Case;
use super::scope::{Answer, Gap, Lag, Question, Source};
use crate::control::search;
use crate::measure::{ErrorKind, Record, Scrape};
use crate::plan::Measure;
use whole::Whole;
use windows::Windows;

/// Something that follows the passes over a run. `span` is an index into the recording's spans.
pub trait Listener {
    fn first(&mut self, _record: &Record, _span: usize, _spans: &Spans) {}

    fn scraped(&mut self, _scrape: &Scrape) {}

    /// Called after the first pass. True asks for the second.
    fn turn(&mut self, _spans: &Spans) -> bool {
        false
    }

    fn second(&mut self, _record: &Record, _span: usize, _spans: &Spans) {}
}

trait Answerer: Listener {
    fn answer(self: Box<Self>, spans: &Spans) -> Answer;
}

/// A run as a source. Its listeners ride along on the passes that its first answers take.
pub struct Recorded<'a, 'l> {
    case: Case<'a>,
    listeners: RefCell<Vec<&'l mut dyn Listener>>,
    read_late: Cell<bool>,
}

impl<'a, 'l> Recorded<'a, 'l> {
    pub fn new(case: Case<'a>, listeners: Vec<&'l mut dyn Listener>) -> Self {
        Self { case, listeners: RefCell::new(listeners), read_late: Cell::new(false) }
    }

    fn pass(&self, lag: Lag, mut visit: impl FnMut(&Record)) -> io::Result<()> {
        self.case.evidence.records(&mut |record| {
            self.read_late.update(|so_far| so_far || record.read_lag.is_some());
            match lag {
                Lag::Counted => visit(record),
                Lag::Removed if record.failed_with(ErrorKind::Client) => {}
                Lag::Removed => visit(&lag::removed(record)),
                Lag::Unbunched => visit(&lag::unbunched(record)),
            }
        })
    }

    fn read(&self, listeners: &mut [&mut dyn Listener], lag: Lag) -> io::Result<Spans<'a>> {
        let mut spans = Spans::new(self.case);
        if listeners.is_empty() {
            return Ok(spans);
        }
        self.pass(lag, |record| {
            if let Some(span) = spans.enter(record) {
                listeners.iter_mut().for_each(|listener| listener.first(record, span, &spans));
            }
        })?;
        self.case.evidence.scrapes(&mut |scrape| listeners.iter_mut().for_each(|it| it.scraped(scrape)))?;
        let mut again: Vec<_> = listeners.iter_mut().filter_map(|it| it.turn(&spans).then_some(it)).collect();
        if !again.is_empty() {
            self.pass(lag, |record| {
                if let Some(span) = spans.find(record) {
                    again.iter_mut().for_each(|listener| listener.second(record, span, &spans));
                }
            })?;
        }
        Ok(spans)
    }
}

impl Source for Recorded<'_, '_> {
    fn answer(&self, questions: &[Question], lag: Lag) -> io::Result<Vec<Answer>> {
        let spans = Spans::new(self.case);
        let mut answerers: Vec<_> = questions.iter().map(|question| answerer(question, &spans)).collect();
        let mut riders = self.listeners.take();
        let mut listeners: Vec<&mut dyn Listener> = Vec::new();
        listeners.extend(riders.iter_mut().map(|rider| &mut **rider as &mut dyn Listener));
        listeners.extend(answerers.iter_mut().flatten().map(|answerer| &mut **answerer as &mut dyn Listener));
        let spans = self.read(&mut listeners, lag)?;
        Ok(answerers.into_iter().map(|it| it.map_or_else(|known| known, |it| it.answer(&spans))).collect())
    }

    fn was_read_late(&self) -> bool {
        self.read_late.get()
    }
}

/// What will work out the answer, or the answer itself where it needs no records.
fn answerer<'q>(question: &Question<'q>, spans: &Spans) -> Result<Box<dyn Answerer + 'q>, Answer> {
    let gap = |gap| Answer::Whole(Err(gap));
    if *question.measure == Measure::Capacity {
        return Err(Answer::Whole(search::capacity(spans.case, &question.scope)));
    }
    let selection = spans.select(&question.scope).map_err(gap)?;
    let track = match question.measure {
        Measure::Server { name, .. } => Some(ServerTrack::new(name, selection.target()).map_err(gap)?),
        _ => None,
    };
    let meter = Meter::new(question.measure);
    if track.is_none() && meter.is_none() {
        return Err(gap(Gap::Absent("it is a figure of one request".into())));
    }
    Ok(match question.window {
        Some(window) => Box::new(Windows::new(question.measure, selection, track, window, spans).map_err(gap)?),
        None => Box::new(Whole::new(question.measure, selection, track)),
    })
}
