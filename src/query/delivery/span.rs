//! What the records of one stage or probe show of its load.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::measure::{Block, CountedBy, Distribution, ErrorKind, Moment, Record, Span, nearest_rank, whole_prompt};
use crate::plan::RequestMetric;
use crate::query::lengths::{Lengths, is_cut, is_short};
use crate::query::reason::Reason;
use crate::query::request::{Outcome, Request};

/// A request is late when its lag passes both this and a hundredth of its stage.
const LATE: Duration = Duration::from_millis(100);
/// With more short replies or cut prompts than this, the load was not delivered.
const MOST_SHORT: f64 = 0.05;
/// The length of a reply is kept as this many equally likely values.
const REPLY_QUANTILES: usize = 16;

/// A kind, model, dataset and turn: all that a bound on errors can select by.
type FailureKey = (ErrorKind, Option<Arc<str>>, Arc<str>, u32);

pub struct SpanDelivery<'a> {
    pub span: &'a Span,
    pub requests: u64,
    pub successes: u64,
    pub abandoned: u64,
    /// Its end or its last reply, whichever is later.
    pub busy_until: Moment,
    /// One for each block, or one in all if its load was unbroken.
    pub periods: Vec<Period>,
    length: Duration,
    first_turns: u64,
    /// The server's failures: how many of each sort, and the first of them.
    failures: BTreeMap<FailureKey, (u64, Record)>,
    client_errors: Option<(u64, Record)>,
    burst_errors: u64,
    late: u64,
    worst_lag: Duration,
    short_replies: Lengths,
    cut_prompts: Lengths,
    /// The time that requests took, and the part of it that was benchrun's own delay.
    user_time: Duration,
    client_time: Duration,
    quickest_first_output: Option<Duration>,
    decode_times: Distribution,
    reply_times: [Duration; REPLY_QUANTILES],
}

/// An unbroken load, and the wait for its last replies.
#[derive(Clone, Copy)]
pub struct Period {
    pub start: Moment,
    pub end: Moment,
    /// Its end, or when its last request came due: a conversation's later turns may follow the end.
    pub(super) due_until: Moment,
    /// Its end or its last reply, whichever is later.
    pub busy_until: Moment,
    /// The same, had benchrun been on time.
    pub(super) earliest_busy_until: Moment,
    /// The requests that ended after `end`, and by how much in all.
    drain: (u32, Duration),
}

impl Period {
    fn new(Block { start, end, .. }: Block) -> Self {
        Self { start, end, due_until: end, busy_until: end, earliest_busy_until: end, drain: (0, Duration::ZERO) }
    }

    fn observe(&mut self, request: &Request) {
        let done = request.record.done;
        self.due_until = self.due_until.max(request.record.due);
        self.busy_until = self.busy_until.max(done);
        self.earliest_busy_until = self.earliest_busy_until.max(request.earliest_end());
        if done > self.end {
            self.drain = (self.drain.0.saturating_add(1), self.drain.1.saturating_add(done - self.end));
        }
    }

    /// For how long, on average, a user who had finished waited for the last reply.
    pub(super) fn idle_in_drain(&self) -> Duration {
        let (requests, total) = self.drain;
        (self.busy_until - self.end).saturating_sub(total / requests.max(1))
    }
}

impl<'a> SpanDelivery<'a> {
    pub(super) fn new(span: &'a Span) -> Self {
        Self {
            span,
            requests: 0,
            successes: 0,
            abandoned: 0,
            busy_until: span.end,
            periods: span.unbroken_parts().map(Period::new).collect(),
            length: span.length(),
            first_turns: 0,
            failures: BTreeMap::new(),
            client_errors: None,
            burst_errors: 0,
            late: 0,
            worst_lag: Duration::ZERO,
            short_replies: Lengths::default(),
            cut_prompts: Lengths::default(),
            user_time: Duration::ZERO,
            client_time: Duration::ZERO,
            quickest_first_output: None,
            decode_times: Distribution::of(RequestMetric::Latency),
            reply_times: Default::default(),
        }
    }

    pub(super) fn observe(&mut self, request: &Request) {
        let (record, lag) = (request.record, request.record.lag().unwrap_or_default());
        self.requests += 1;
        self.first_turns += u64::from(record.turn <= 1);
        self.busy_until = self.busy_until.max(record.done);
        self.periods[self.span.block_of(record.index)].observe(request);
        self.late += u64::from(lag > LATE.max(self.length() / 100));
        self.worst_lag = self.worst_lag.max(lag);
        self.user_time = self.user_time.saturating_add(record.done - record.due);
        self.client_time = self.client_time.saturating_add(request.client_time());
        match (request.outcome, record.error.as_ref().map(|failure| failure.kind)) {
            (Outcome::Abandoned, _) => self.abandoned += 1,
            (_, None) => self.observe_success(request),
            (Outcome::Failed, Some(kind)) => {
                let key = (kind, record.model.clone(), record.dataset.clone(), record.turn);
                count_failure(self.failures.entry(key).or_insert_with(|| (0, record.clone())), record);
            }
            (_, Some(ErrorKind::Client)) => {
                count_failure(self.client_errors.get_or_insert_with(|| (0, record.clone())), record);
            }
            (_, Some(ErrorKind::Cancelled)) => {}
            _ => self.burst_errors += 1,
        }
    }

    fn observe_success(&mut self, request: &Request) {
        let record = request.record;
        self.successes += 1;
        if let (Some(asked), Some(found)) = (record.asked_output_tokens, request.sample(RequestMetric::OutputTokens))
            && self.span.forces_length
            && is_short(asked.into(), found.high as f64)
        {
            self.short_replies.add(asked, record.output_tokens.unwrap_or_default());
        }
        if let (Some(asked), Some(found)) = (record.asked_input_tokens, counted_prompt(record))
            && is_cut(asked.into(), found.into())
        {
            self.cut_prompts.add(asked, found);
        }
        let sent = record.sent.unwrap_or(record.due);
        let first_output = record.first_token.unwrap_or(sent);
        self.quickest_first_output = self.quickest_first_output.into_iter().chain([first_output - sent]).min();
        let decode_time = record.last_token.unwrap_or(record.done) - first_output;
        self.decode_times.add(two_digits(decode_time.as_micros() as u64));
    }

    /// Called once every record has been observed.
    pub(super) fn finish(&mut self) {
        let times = std::mem::replace(&mut self.decode_times, Distribution::of(RequestMetric::Latency));
        self.reply_times = std::array::from_fn(|index| {
            let percent = 100.0 * (index as f64 + 0.5) / REPLY_QUANTILES as f64;
            let decode_time = times.steps_at_rank(nearest_rank(percent, times.count())).map_or(0, |(_, most)| most);
            self.quickest_first_output.unwrap_or_default() + Duration::from_micros(decode_time)
        });
    }

    /// The time in which its requests came due.
    pub fn length(&self) -> Duration {
        self.length
    }

    /// The mean time that a reply takes when it does not wait in a queue.
    pub fn reply_time(&self) -> Duration {
        self.reply_times.iter().sum::<Duration>() / REPLY_QUANTILES as u32
    }

    /// The seconds between these moments in which its replies could end, which they cannot while the server fills.
    /// With replies of 1 s and 3 s, the first 4 s count as 2.
    pub fn filled_seconds(&self, from: Moment, to: Moment) -> f64 {
        let start = self.periods[self.periods.partition_point(|it| it.start <= from).saturating_sub(1)].start;
        let after_fill = |reply: &Duration| to - from.max(start + *reply);
        self.reply_times.iter().map(after_fill).sum::<Duration>().as_secs_f64() / REPLY_QUANTILES as f64
    }

    /// The share of its users' time that was benchrun's own delay.
    pub(super) fn client_share(&self) -> f64 {
        self.client_time.div_duration_f64(self.user_time.max(Duration::from_micros(1))).min(1.0)
    }

    /// The server's failures by sort: how many, and the first of them.
    pub fn failures(&self) -> impl Iterator<Item = (u64, &Record)> {
        self.failures.values().map(|(count, record)| (*count, record))
    }

    /// The share of its planned requests that have a record.
    pub(super) fn recorded_share(&self) -> f64 {
        (self.first_turns as f64 / self.span.started.max(1) as f64).min(1.0)
    }

    pub(super) fn lost_records(&self) -> Option<Reason> {
        let (due, found) = (self.span.started, self.first_turns);
        (due != found).then_some(Reason::LostRecords { due, found })
    }

    pub(super) fn late_sends(&self) -> Option<Reason> {
        let (late, requests) = (self.late, self.requests);
        (late * 100 > requests).then_some(Reason::LateSends { late, requests, worst: self.worst_lag })
    }

    pub(super) fn client_errors(&self) -> impl Iterator<Item = Reason> {
        let own = self.client_errors.as_ref().and_then(|(failed, record)| {
            Some(Reason::ClientErrors { failed: *failed, example: record.error.as_ref()?.message.clone() })
        });
        own.into_iter().chain((self.burst_errors > 0).then_some(Reason::BurstErrors(self.burst_errors)))
    }

    pub(super) fn short_replies(&self) -> Option<Reason> {
        self.too_many(self.short_replies).map(Reason::ShortReplies)
    }

    pub(super) fn cut_prompts(&self) -> Option<Reason> {
        self.too_many(self.cut_prompts).map(Reason::CutPrompts)
    }

    fn too_many(&self, lengths: Lengths) -> Option<Lengths> {
        (lengths.short as f64 > MOST_SHORT * (self.requests - self.abandoned) as f64)
            .then_some(Lengths { of: self.successes, ..lengths })
    }
}

/// Keeps the earliest as the example, so that the order of the records changes nothing.
fn count_failure((count, example): &mut (u64, Record), record: &Record) {
    *count += 1;
    if (record.index, record.turn) < (example.index, example.turn) {
        example.clone_from(record);
    }
}

/// The prompt's length by the server's count.
fn counted_prompt(record: &Record) -> Option<u32> {
    let input = record.input_tokens.filter(|_| record.input_counted_by == Some(CountedBy::Server))?;
    Some(whole_prompt(input, record.cached_tokens))
}

/// Rounding keeps the distribution of each stage small.
fn two_digits(value: u64) -> u64 {
    let step = 10_u64.pow(value.max(1).ilog10().saturating_sub(1));
    value.saturating_add(step / 2) / step * step
}
