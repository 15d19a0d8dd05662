//! Answers queries from a run's records, in two passes and in memory that does not follow the run's length.
//!
//! The first pass finds each percentile and counts the requests of each window. The second sees how the values above
//! a percentile cluster, and closes each window as its last request goes by. So no figure depends on their order.

use std::io;

use super::aggregate::{RateWindows, Whole, Windows, deployment};
use super::capacity::capacity;
use super::case::Case;
use super::delivery::{Delivery, Selection};
use super::estimate::{Missing, Reading};
use super::listener::{Listener, OfTenant};
use super::request::Request;
use super::scope::Query;
use super::server::ServerTrack;
use super::window::{Answer, too_many_windows};
use crate::measure::{Ending, Scrape, Stalls};
use crate::plan::{Measure, ServerStatistic, Statistic};

/// Gives an answer to each query, in order. `listeners` follow the same passes.
pub fn read_run<'a>(
    case: Case<'a>,
    queries: &[Query],
    listeners: Vec<&mut dyn Listener>,
) -> io::Result<(Delivery<'a>, Vec<Answer>)> {
    let mut delivery = Delivery::new(case);
    let mut aggregates: Vec<_> =
        queries.iter().map(|query| Aggregate::new(query, delivery.of_tenant(query.scope.tenant.as_deref()))).collect();
    let own = aggregates.iter_mut().zip(queries).filter_map(|(aggregate, query)| {
        Some(OfTenant { tenant: query.scope.tenant.as_deref(), listener: aggregate.listener()? })
    });
    let others = listeners.into_iter().map(|listener| OfTenant { tenant: None, listener });
    let mut listeners: Vec<_> = own.chain(others).collect();
    let (stalls, was_stopped) = (Stalls::new(&case.recording.stalls), case.recording.ending != Ending::Complete);

    case.evidence.records(&mut |record| {
        let request = Request::new(record, &stalls, was_stopped);
        if let Some(span) = delivery.observe(&request) {
            listeners.iter_mut().for_each(|listener| listener.first_pass(&request, span, &delivery));
        }
    })?;
    case.evidence.scrapes(&mut |scrape| listeners.iter_mut().for_each(|listener| listener.scraped(scrape)))?;
    delivery.finish();
    listeners.retain_mut(|listener| listener.end_first_pass(&delivery));
    if !listeners.is_empty() {
        case.evidence.records(&mut |record| {
            if let Some(span) = delivery.span_of(record) {
                let request = Request::new(record, &stalls, was_stopped);
                listeners.iter_mut().for_each(|listener| listener.second_pass(&request, span, &delivery));
            }
        })?;
    }
    let answer = |(it, query): (Aggregate, &Query)| it.answer(query, delivery.of_tenant(query.scope.tenant.as_deref()));
    let answers = aggregates.into_iter().zip(queries).map(answer).collect();
    Ok((delivery, answers))
}

/// What works out the answer to one query.
enum Aggregate<'q> {
    /// It needs no records.
    Known(Reading),
    Whole(Box<Whole<'q>>),
    Server(ServerStatistic, Box<ServerTrack>),
    Windows(Box<Windows<'q>>),
    RateWindows(RateWindows<'q>),
}

impl<'q> Aggregate<'q> {
    fn new(query: &Query<'q>, delivery: &Delivery) -> Self {
        Self::try_new(query, delivery).unwrap_or_else(|missing| Self::Known(Err(missing)))
    }

    fn try_new(Query { scope, measure, window }: &Query<'q>, delivery: &Delivery) -> Result<Self, Missing> {
        let selection = Selection::new(scope, delivery);
        let track = match measure {
            Measure::Capacity => return Ok(Self::Known(capacity(delivery.case, scope))),
            Measure::Server { name, statistic } => Some((*statistic, ServerTrack::new(name, selection.target())?)),
            _ => None,
        };
        let Some(window) = *window else {
            return Ok(match track {
                Some((statistic, track)) => Self::Server(statistic, Box::new(track)),
                None => Self::Whole(Box::new(Whole::new(measure, selection, delivery))),
            });
        };
        if let Some(refusal) = too_many_windows(selection.spans().map(|span| delivery.spans[span].length()), window) {
            return Err(Missing::Unusable(refusal));
        }
        Ok(match measure.is_completion_rate() {
            true => Self::RateWindows(RateWindows::new(measure, selection, window)),
            false => Self::Windows(Box::new(Windows::new(measure, selection, track.map(|it| it.1), window, delivery))),
        })
    }

    fn listener(&mut self) -> Option<&mut dyn Listener> {
        match self {
            Self::Known(_) => None,
            Self::Whole(whole) => Some(&mut **whole),
            Self::Server(_, track) => Some(&mut **track),
            Self::Windows(windows) => Some(&mut **windows),
            Self::RateWindows(windows) => Some(windows),
        }
    }

    fn answer(self, query: &Query, delivery: &Delivery) -> Answer {
        let selection = || Selection::new(&query.scope, delivery);
        let target = delivery.case.target_name(&query.scope.target);
        let conversion = match deployment::conversion(query.measure, delivery.case.plan, target) {
            Ok(conversion) => conversion,
            Err(missing) => return Answer::Whole(Err(missing)),
        };
        match self {
            Self::Known(reading) => Answer::Whole(selection().coverage(delivery).applied_to(reading, query.measure)),
            Self::Whole(whole) => Answer::Whole(deployment::converted(whole.read(delivery), conversion)),
            Self::Server(statistic, track) => {
                Answer::Whole(server_figure(&track, statistic, query, &selection(), delivery))
            }
            Self::Windows(windows) => Answer::Windows(windows.read(delivery)),
            Self::RateWindows(windows) => Answer::Windows(windows.read(delivery, conversion)),
        }
    }
}

impl Listener for ServerTrack {
    fn scraped(&mut self, scrape: &Scrape) {
        self.observe(scrape);
    }
}

fn server_figure(
    track: &ServerTrack,
    statistic: ServerStatistic,
    query: &Query,
    selection: &Selection,
    delivery: &Delivery,
) -> Reading {
    let of_target = (0..delivery.spans.len()).filter(|&span| delivery.span(span).target == selection.target());
    let others = of_target.filter(|&span| selection.position(span).is_none());
    let others: Vec<_> = others.flat_map(|span| delivery.scrape_ranges(span)).collect();
    let own: Vec<_> = selection.spans().flat_map(|span| delivery.scrape_ranges(span)).collect();
    let coverage = selection.coverage(delivery);
    let mut reading = selection.check(delivery).and_then(|()| track.read(statistic, &own, &others, &delivery.stalls));
    // The rest of a stage that was cut short could have lowered any statistic but these.
    let only_rises = matches!(statistic, ServerStatistic::Increase | ServerStatistic::Gauge(Statistic::Max));
    if let (Ok(estimate), true) = (&mut reading, coverage.unrecorded() > 0.0 && !only_rises) {
        estimate.range.low = estimate.range.low.min(0.0);
    }
    coverage.applied_to(reading, query.measure)
}
