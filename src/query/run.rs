//! Answers queries from a run's records, in two passes and in memory that does not follow the run's length.
//!
//! The first pass finds each percentile and counts the requests of each window. The second sees how the values above
//! a percentile cluster, and closes each window as its last request goes by. So no figure depends on their order.

use std::io;

use indexmap::IndexMap;
use itertools::Itertools;

use super::aggregate::{RateWindows, Whole, Windows, deployment};
use super::capacity::capacity;
use super::case::Case;
use super::delivery::{Delivery, Selection};
use super::dispatch::Dispatch;
use super::estimate::{Missing, Reading};
use super::listener::{Listener, OfTenant};
use super::request::Request;
use super::scope::Query;
use super::server::ServerTrack;
use super::window::{Answer, too_many_windows};
use crate::measure::{Ending, Stalls};
use crate::plan::{Measure, ServerStatistic, Statistic};

/// Gives an answer to each query, in order. `listeners` follow the same passes.
pub fn read_run<'a>(
    case: Case<'a>,
    queries: &[Query],
    listeners: Vec<&mut dyn Listener>,
) -> io::Result<(Delivery<'a>, Vec<Answer>)> {
    let mut delivery = Delivery::new(case);
    let mut tracks = Tracks::default();
    let aggregate = |query| Aggregate::new(query, delivery.of_tenant(query.scope.tenant.as_deref()), &mut tracks);
    let mut aggregates: Vec<_> = queries.iter().map(aggregate).collect();
    let own =
        aggregates.iter_mut().zip(queries).filter_map(|(aggregate, query)| Some((Some(query), aggregate.listener()?)));
    let (of_queries, mut listeners): (Vec<_>, Vec<_>) = own
        .chain(listeners.into_iter().map(|listener| (None, listener as &mut dyn Listener)))
        .map(|(query, listener)| {
            (query, OfTenant { tenant: query.and_then(|it| it.scope.tenant.as_deref()), listener })
        })
        .unzip();
    let scopes = || of_queries.iter().map(|query| query.map(|query| &query.scope)).enumerate();
    let (stalls, was_stopped) = (Stalls::new(&case.recording.stalls), case.recording.ending != Ending::Complete);

    let dispatch = Dispatch::new(scopes(), &delivery);
    case.evidence.records(&mut |record| {
        let request = Request::new(record, &stalls, was_stopped);
        if let Some(span) = delivery.observe(&request) {
            dispatch.each_listener(record, span, &delivery, |it| listeners[it].first_pass(&request, span, &delivery));
        }
    })?;
    let needs_scrapes = |query: &Option<&Query>| query.is_none_or(|it| matches!(it.measure, Measure::Server { .. }));
    let of_scrapes = of_queries.iter().positions(needs_scrapes).collect_vec();
    case.evidence.scrapes(&mut |scrape| {
        tracks.values_mut().for_each(|track| track.observe(scrape));
        of_scrapes.iter().for_each(|&listener| listeners[listener].scraped(scrape));
    })?;
    delivery.finish();

    let wanting = scopes().filter(|(listener, _)| listeners[*listener].end_first_pass(&delivery));
    let dispatch = Dispatch::new(wanting, &delivery);
    if !dispatch.is_empty() {
        case.evidence.records(&mut |record| {
            if let Some(span) = delivery.span_of(record) {
                let request = Request::new(record, &stalls, was_stopped);
                dispatch
                    .each_listener(record, span, &delivery, |it| listeners[it].second_pass(&request, span, &delivery));
            }
        })?;
    }
    let answer = |(aggregate, query): (Aggregate, &Query)| {
        aggregate.answer(query, delivery.of_tenant(query.scope.tenant.as_deref()), &tracks)
    };
    let answers = aggregates.into_iter().zip(queries).map(answer).collect();
    Ok((delivery, answers))
}

/// The readings of each server's metric, by its name and target. All queries of one metric share them.
type Tracks = IndexMap<(String, String), ServerTrack>;

/// What works out the answer to one query.
enum Aggregate<'q> {
    /// It needs no records.
    Known(Reading),
    Whole(Box<Whole<'q>>),
    /// With the place of its track.
    Server(ServerStatistic, usize),
    Windows(Box<Windows<'q>>),
    RateWindows(RateWindows<'q>),
}

impl<'q> Aggregate<'q> {
    fn new(query: &Query<'q>, delivery: &Delivery, tracks: &mut Tracks) -> Self {
        Self::try_new(query, delivery, tracks).unwrap_or_else(|missing| Self::Known(Err(missing)))
    }

    fn try_new(
        Query { scope, measure, window }: &Query<'q>,
        delivery: &Delivery,
        tracks: &mut Tracks,
    ) -> Result<Self, Missing> {
        let selection = Selection::new(scope, delivery);
        let track = match measure {
            Measure::Capacity => return Ok(Self::Known(capacity(delivery.case, scope))),
            Measure::Server { name, statistic } => {
                Some((name, *statistic, ServerTrack::new(name, selection.target())?))
            }
            _ => None,
        };
        let Some(window) = *window else {
            return Ok(match track {
                Some((name, statistic, track)) => {
                    Self::Server(statistic, tracks.insert_full((name.clone(), selection.target().to_owned()), track).0)
                }
                None => Self::Whole(Box::new(Whole::new(measure, selection, delivery))),
            });
        };
        if let Some(refusal) = too_many_windows(selection.spans().map(|span| delivery.spans[span].length()), window) {
            return Err(Missing::Unusable(refusal));
        }
        Ok(match measure.is_completion_rate() {
            true => Self::RateWindows(RateWindows::new(measure, selection, window)),
            false => Self::Windows(Box::new(Windows::new(measure, selection, track.map(|it| it.2), window, delivery))),
        })
    }

    fn listener(&mut self) -> Option<&mut dyn Listener> {
        match self {
            Self::Known(_) | Self::Server(..) => None,
            Self::Whole(whole) => Some(&mut **whole),
            Self::Windows(windows) => Some(&mut **windows),
            Self::RateWindows(windows) => Some(windows),
        }
    }

    fn answer(self, query: &Query, delivery: &Delivery, tracks: &Tracks) -> Answer {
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
                Answer::Whole(server_figure(&tracks[track], statistic, query, &selection(), delivery))
            }
            Self::Windows(windows) => Answer::Windows(windows.read(delivery)),
            Self::RateWindows(windows) => Answer::Windows(windows.read(delivery, conversion)),
        }
    }
}

fn server_figure(
    track: &ServerTrack,
    statistic: ServerStatistic,
    query: &Query,
    selection: &Selection,
    delivery: &Delivery,
) -> Reading {
    // Only the spans beside its own can share a scrape interval with them. Interleaved targets' spans alternate.
    let (first, last) = (selection.spans().next().unwrap_or(0), selection.spans().next_back().unwrap_or(0));
    let reach = 2 * delivery.case.plan.targets.len();
    let of_target = (first.saturating_sub(reach)..delivery.spans.len().min(last + reach + 1))
        .filter(|&span| delivery.span(span).target == selection.target());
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
