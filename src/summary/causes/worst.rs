//! The requests, and the part of the time, that did worst by the figure of a failed assertion.

use std::time::Duration;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::slice::{Period, Ratio, Slice};
use crate::measure::ErrorKind;
use crate::plan::{Measure, RequestMetric, Unit};
use crate::query::{Delivery, Listener, Request};
use crate::verdict::Subject;

const SHOWN: usize = 3;
/// With fewer parts, the rest of the time does not show what is usual.
const FEWEST_PARTS: usize = 4;

/// Enough to find a request in `requests.jsonl`, in the dataset and in the server's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorstRequest {
    /// The metric by which it did worst, and its value. A failed request has an `error` instead.
    pub metric: Option<String>,
    pub value: Option<f64>,
    pub unit: Unit,
    pub error: Option<ErrorKind>,
    /// When it was sent, or due if it never was.
    pub at: DateTime<Utc>,
    pub stage: String,
    pub index: u64,
    pub turn: u32,
    pub row: Option<u64>,
    pub request_id: Option<String>,
}

pub struct Worst<'s> {
    subject: &'s Subject,
    /// For `every`, only the worst window's requests count.
    window: Option<Period>,
    slice: Slice,
    /// The mean badness of each part's requests.
    parts: Vec<Ratio>,
    /// The worst is first.
    requests: Vec<(f64, WorstRequest)>,
}

impl<'s> Worst<'s> {
    pub fn new(subject: &'s Subject, window: Option<Period>, delivery: &Delivery) -> Self {
        let slice = Slice::new(&subject.scope, delivery);
        Self { subject, window, parts: vec![Ratio::default(); slice.parts.len()], slice, requests: Vec::new() }
    }

    pub fn window(&self) -> Option<Period> {
        let judged =
            self.parts.iter().zip(&self.slice.parts).filter_map(|(badness, part)| Some((badness.value()?, part)));
        judged.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| self.parts.len() >= FEWEST_PARTS)?.1.extent()
    }

    pub fn requests(self) -> Vec<WorstRequest> {
        self.requests.into_iter().map(|(_, request)| request).collect()
    }

    /// A figure that is of no one metric, such as a throughput, is worst where replies are slowest.
    fn metric(&self) -> RequestMetric {
        match &self.subject.measure {
            Measure::Statistic(metric, _) => *metric,
            Measure::Attainment(condition) | Measure::Goodput(condition) => {
                match condition.outer_operands().map(|operand| &operand.measure).collect::<Vec<_>>()[..] {
                    [Measure::OfRequest(only)] => *only,
                    _ => RequestMetric::Latency,
                }
            }
            _ => RequestMetric::Latency,
        }
    }

    /// How much a request counts against the figure, and whether it is one to name. Higher is worse.
    fn badness(&self, request: &Request) -> Option<(f64, bool)> {
        let value = request.record.value(self.metric());
        match &self.subject.measure {
            measure if measure.is_of_errors() => {
                let has_failed = request.record.error.as_ref().is_some_and(|error| measure.counts_error(error.kind));
                Some((u8::from(has_failed).into(), has_failed))
            }
            Measure::Attainment(condition) | Measure::Goodput(condition) => {
                Some((value.unwrap_or(0.0), request.meets(condition, 1.0).high == 0))
            }
            Measure::Statistic(..) if !self.subject.has_upper_limit => Some((-value?, true)),
            _ => Some((value?, true)),
        }
    }

    fn describe(&self, Request { record, .. }: &Request, started_at: DateTime<Utc>) -> WorstRequest {
        let metric = self.metric();
        let value = record.value(metric);
        WorstRequest {
            metric: value.map(|_| metric.name().to_owned()),
            value,
            unit: metric.unit(),
            error: record.error.as_ref().map(|error| error.kind),
            at: started_at + Duration::from_micros(record.sent.unwrap_or(record.due).micros()).min(LONGEST_RUN),
            stage: record.stage.to_string(),
            index: record.index,
            turn: record.turn,
            row: record.row,
            request_id: record.request_id.clone(),
        }
    }
}

/// Keeps a damaged time from overflowing a date.
const LONGEST_RUN: Duration = Duration::from_secs(1 << 32);

impl Listener for Worst<'_> {
    fn first_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        let due = request.record.due;
        let is_in_window = self.window.is_none_or(|(start, end)| (start..end).contains(&due));
        let is_ours = is_in_window && self.slice.selection.takes(request.record, span, delivery);
        let Some((badness, is_named)) = is_ours.then(|| self.badness(request)).flatten() else { return };
        if let Some(part) = self.slice.part_of(due) {
            self.parts[part].add(Some(badness), 1.0);
        }
        if is_named && self.requests.get(SHOWN - 1).is_none_or(|(last, _)| badness >= *last) {
            self.requests.push((badness, self.describe(request, delivery.case.recording.started_at)));
            self.requests.sort_by(|(a, first), (b, second)| {
                b.total_cmp(a).then((first.at, first.index).cmp(&(second.at, second.index)))
            });
            self.requests.truncate(SHOWN);
        }
    }
}
