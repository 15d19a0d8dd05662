//! The range of each metric of one request. All times here are in microseconds.

use std::time::Duration;

use super::gaps::{self, Shift};
use super::sample::{Cause, Sample, UNBOUNDED};
use crate::measure::{BURST_STALL, CountedBy, ErrorKind, Moment, ReadLag, Record, Stalls, speed_steps};
use crate::plan::{MetricKind, RequestMetric};

/// An estimated count of tokens is taken to be right within this factor.
const ESTIMATE_ERROR: f64 = 1.5;
/// Keeps the work bounded if a server reports an absurd count of tokens.
const MOST_HIDDEN_GAPS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
    /// Its user hung up, as planned.
    Abandoned,
    /// benchrun itself ended it or made it fail, so it might have gone either way.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub record: &'a Record,
    pub outcome: Outcome,
    stalls: &'a Stalls,
}

impl<'a> Request<'a> {
    /// `was_stopped` says that the run ended early, and cancelled what was in flight.
    pub fn new(record: &'a Record, stalls: &'a Stalls, was_stopped: bool) -> Self {
        let is_in_burst = || {
            let after_stall = record.sent.is_some_and(|sent| stalls.had_burst(sent, sent));
            after_stall && record.lag().is_some_and(|lag| lag >= BURST_STALL)
        };
        let outcome = match record.error.as_ref().map(|failure| failure.kind) {
            None if record.abandoned => Outcome::Abandoned,
            None => Outcome::Succeeded,
            Some(ErrorKind::Client) => Outcome::Unknown,
            Some(ErrorKind::Cancelled) if was_stopped => Outcome::Unknown,
            Some(ErrorKind::Http429 | ErrorKind::Http5xx | ErrorKind::Timeout) if is_in_burst() => Outcome::Unknown,
            Some(_) => Outcome::Failed,
        };
        Self { record, outcome, stalls }
    }

    /// Visits what it adds to a metric's distribution: each gap for `itl`, else at most one sample.
    pub fn samples(&self, metric: RequestMetric, mut visit: impl FnMut(Sample)) {
        if self.record.is_left_out_of(metric) {
            return;
        }
        if metric == RequestMetric::Itl && self.outcome == Outcome::Abandoned {
            // The gaps that were seen, and the one that was cut short.
            return self.gaps().into_iter().chain(self.sample(metric)).for_each(visit);
        }
        if metric == RequestMetric::Itl && self.outcome == Outcome::Succeeded && !self.record.gaps.is_empty() {
            return self.gaps().into_iter().for_each(visit);
        }
        match (metric, self.sample(metric)) {
            (RequestMetric::Itl, Some(hidden)) => {
                let tokens = self.record.output_tokens.map_or(0, u64::from).min(MOST_HIDDEN_GAPS);
                (self.record.token_timing().choices.into()..tokens).for_each(|_| visit(hidden));
            }
            (_, sample) => sample.into_iter().for_each(visit),
        }
    }

    /// For `itl`, the longest gap. Every success has one, unless the metric has no meaning for it.
    pub fn sample(&self, metric: RequestMetric) -> Option<Sample> {
        use RequestMetric::*;
        let record = self.record;
        match metric {
            Lag => record.steps(Lag).map(Sample::exact),
            SlotWait => Some(Sample::delayed(record.steps(SlotWait)?, self.stall_delay(record.due, record.admitted?))),
            OutputSpeed => self.sample(Tpot).map(speed),
            _ if self.outcome == Outcome::Abandoned => self.of_abandoned(metric),
            _ if self.outcome != Outcome::Succeeded => None,
            Ttft | AnswerTtft if !record.was_streamed() => self.latency(),
            Ttft => self.first_output(),
            AnswerTtft => self.first_answer(),
            Latency => self.latency(),
            Tpot => self.tpot(),
            Itl | MaxItl => self.longest_gap(),
            LatencyPerToken => {
                let (input, output) = (self.input_tokens()?, self.output_tokens().unwrap_or(Sample::exact(0)));
                Some(per_token(
                    record.steps(metric)?,
                    self.latency()?,
                    input.low + output.low,
                    input.high + output.high,
                ))
            }
            LatencyPerOutputToken => {
                let output = self.output_tokens()?;
                Some(per_token(record.steps(metric)?, self.latency()?, output.low, output.high))
            }
            InputTokens => self.input_tokens(),
            OutputTokens => self.output_tokens(),
            CachedTokens => match record.steps(CachedTokens) {
                Some(tokens) => Some(Sample::exact(tokens)),
                None => Some(Sample::at_most(self.input_tokens()?.high, Cause::NotReported)),
            },
        }
    }

    /// A reply of one token has no pace that could be too slow.
    pub fn is_excused_from(&self, metric: RequestMetric) -> bool {
        let has_one_token = || self.record.output_tokens == Some(self.record.token_timing().choices);
        metric.kind() == MetricKind::Pace && self.outcome == Outcome::Succeeded && has_one_token()
    }

    /// The earliest that it would have ended, had benchrun been on time.
    pub fn earliest_end(&self) -> Moment {
        self.record.done.earlier_by(Duration::from_micros(self.end_delay())).max(self.record.due)
    }

    /// For how long benchrun's own delay in sending and reading kept this request's user waiting.
    pub fn client_time(&self) -> Duration {
        Duration::from_micros(self.lag() + micros(self.read_lag().last_ms))
    }

    /// 1 if its user hung up. benchrun's own delay may have caused that.
    pub fn abandonment(&self) -> Sample {
        let patience = self.record.hangs_up_at().map_or(0, |at| between(self.record.due, at));
        match self.outcome {
            Outcome::Abandoned => Sample::delayed(1, (self.end_delay() * 10 > patience).into()),
            Outcome::Unknown => Sample { high: self.record.patience.is_some().into(), ..Sample::exact(0) },
            Outcome::Succeeded | Outcome::Failed => Sample::exact(0),
        }
    }

    /// What its user left without would have taken at least as long as they waited.
    fn of_abandoned(&self, metric: RequestMetric) -> Option<Sample> {
        let (record, unknown) = (self.record, Sample::at_most(UNBOUNDED, Cause::Abandoned));
        let wait = between(record.due, record.hangs_up_at()?);
        let at_least_wait = Sample { low: wait.saturating_sub(self.end_delay()), ..unknown };
        match (metric, metric.kind()) {
            (RequestMetric::Ttft, _) if record.first_token.is_some() => self.first_output(),
            (RequestMetric::AnswerTtft, _) if record.first_answer.is_some() => self.first_answer(),
            (_, MetricKind::FirstOutput) => Some(Sample { value: Some(wait), ..at_least_wait }),
            (_, MetricKind::WholeReply) => Some(at_least_wait),
            (_, MetricKind::PerToken | MetricKind::Pace) => Some(unknown),
            (_, MetricKind::Tokens | MetricKind::Client) => None,
        }
    }

    fn latency(&self) -> Option<Sample> {
        Some(Sample::delayed(self.record.steps(RequestMetric::Latency)?, self.end_delay()))
    }

    fn first_output(&self) -> Option<Sample> {
        // A burst that is sent after this request does not go ahead of it in a queue.
        let queue_delay = self.stall_delay(self.sent(), self.sent());
        let delay = self.lag().max(queue_delay) + micros(self.read_lag().first_ms);
        Some(Sample::delayed(self.record.steps(RequestMetric::Ttft)?, delay))
    }

    fn first_answer(&self) -> Option<Sample> {
        let Some(answered) = self.record.first_answer else { return Some(Sample::exact(UNBOUNDED)) };
        if self.record.first_token == Some(answered) {
            return self.first_output();
        }
        let delay = self.lag().max(self.stall_delay(self.sent(), answered)) + micros(Some(self.read_lag().max_ms));
        Some(Sample::delayed(self.record.steps(RequestMetric::AnswerTtft)?, delay))
    }

    fn tpot(&self) -> Option<Sample> {
        let (record, timing, last) = (self.record, self.record.token_timing(), self.record.last_token?);
        let (choices, hidden) = (u64::from(timing.choices), u64::from(timing.hidden_tokens));
        let tokens = self.output_tokens().filter(|tokens| tokens.value > Some(choices))?;
        let pace = |span: u64, tokens: u64| span.saturating_mul(1000).div_ceil(tokens.max(1));
        let count = tokens.value?;
        let streamed = count.saturating_sub(hidden);
        // However the tokens were passed on, all were made between the request and its last output.
        let whole_reply = between(self.sent(), last).saturating_mul(choices);
        let Some((first, value)) = record.first_token.zip(record.steps(RequestMetric::Tpot)) else {
            return Some(Sample::at_most(pace(whole_reply, count - choices), Cause::Buffered));
        };
        let slowest = pace(whole_reply, streamed.saturating_sub(choices));
        let pace_after = |span: u64, early: u64| match streamed.saturating_sub(early) {
            0 => slowest,
            timed => pace(span, timed).min(slowest),
        };

        let end_delay = micros(self.read_lag().last_ms) + self.stall_delay(first, last);
        let shortest_span = timing.span.saturating_sub(end_delay.saturating_mul(choices));
        let longest_span = timing.span.saturating_add(micros(self.read_lag().first_ms).saturating_mul(choices));
        // The tokens of events that came together with the first were made before the span began, too.
        let early_events = gaps::first_group(&record.gaps) as u64 * choices;
        let most_early = (streamed * early_events / self.events()).max(timing.most_early.into());
        let (early, fewest_early) = (timing.early_tokens.into(), timing.fewest_early.into());
        let sample = Sample::exact(value)
            .widened(pace_after(shortest_span, early), pace_after(longest_span, early), Cause::ClientDelay)
            .widened(pace_after(shortest_span, fewest_early), pace_after(timing.span, most_early), Cause::Buffered);
        let recounted =
            |pace: u64, tokens: u64| pace.saturating_mul(count - choices) / tokens.saturating_sub(choices).max(1);
        Some(sample.widened(recounted(sample.low, tokens.high), recounted(sample.high, tokens.low), tokens.cause))
    }

    fn longest_gap(&self) -> Option<Sample> {
        let longer = |a: Sample, b: Sample| Sample {
            value: a.value.max(b.value),
            low: a.low.max(b.low),
            high: a.high.max(b.high),
            cause: if a.width() >= b.width() { a.cause } else { b.cause },
        };
        self.gaps().into_iter().reduce(longer).or_else(|| {
            let whole_reply = between(self.sent(), self.record.last_token?);
            (self.record.output_tokens? > self.record.token_timing().choices)
                .then(|| Sample::at_most(whole_reply, Cause::Buffered))
        })
    }

    fn gaps(&self) -> Vec<Sample> {
        let Some((first, last)) = self.record.first_token.zip(self.record.last_token) else { return Vec::new() };
        // An event that is read late lengthens the gap before it, and shortens the one after it.
        let shortened = Shift { gaps: self.read_lag().events as usize, most: micros(Some(self.read_lag().max_ms)) };
        let burst = self.stall_delay(first, last);
        let lengthened = Shift { gaps: shortened.gaps + usize::from(burst > 0), most: shortened.most + burst };
        let (first_wait, timing) = (between(self.sent(), first), self.record.token_timing());
        let mut samples = gaps::samples(&self.record.gaps, first_wait, lengthened, shortened);
        let wait_with_tokens = if timing.most_early > timing.choices { first_wait } else { 0 };
        gaps::add_held_tokens(&mut samples, u64::from(timing.held_tokens).min(MOST_HIDDEN_GAPS), wait_with_tokens);
        samples
    }

    fn events(&self) -> u64 {
        self.record.gaps.len() as u64 + u64::from(self.record.token_timing().choices.max(1))
    }

    fn input_tokens(&self) -> Option<Sample> {
        Some(counted(self.record.input_tokens?, self.record.input_counted_by, 1, None))
    }

    fn output_tokens(&self) -> Option<Sample> {
        let record = self.record;
        Some(counted(record.output_tokens?, record.output_counted_by, self.events(), record.asked_output_tokens))
    }

    fn end_delay(&self) -> u64 {
        self.lag().max(self.stall_delay(self.sent(), self.record.done)) + micros(self.read_lag().last_ms)
    }

    fn stall_delay(&self, from: Moment, to: Moment) -> u64 {
        self.stalls.delay_between(from, to).as_micros().min(UNBOUNDED.into()) as u64
    }

    fn sent(&self) -> Moment {
        self.record.sent.unwrap_or(self.record.due)
    }

    fn lag(&self) -> u64 {
        self.record.lag().unwrap_or_default().as_micros() as u64
    }

    fn read_lag(&self) -> ReadLag {
        self.record.read_lag.unwrap_or_default()
    }
}

/// An estimate's range, between what is known to be the fewest tokens and the request's cap.
fn counted(tokens: u32, by: Option<CountedBy>, fewest: u64, cap: Option<u32>) -> Sample {
    let sample = Sample::exact(tokens.into());
    if by != Some(CountedBy::Estimate) {
        return sample;
    }
    let low = ((f64::from(tokens) / ESTIMATE_ERROR) as u64).max(fewest);
    let high = ((f64::from(tokens) * ESTIMATE_ERROR) as u64).min(cap.map_or(u64::MAX, u64::from));
    sample.widened(low, high, Cause::EstimatedTokens)
}

fn per_token(value: u64, latency: Sample, fewest: u64, most: u64) -> Sample {
    let per = |micros: u64, tokens: u64| micros.saturating_mul(1000).div_ceil(tokens.max(1));
    let cause = if fewest < most { Cause::EstimatedTokens } else { Cause::ClientDelay };
    Sample::exact(value).widened(per(latency.low, most), per(latency.high, fewest), cause)
}

/// The longest time for a token is the lowest speed. Tokens that came all at once show no speed, only a lower limit.
fn speed(tpot: Sample) -> Sample {
    Sample {
        value: tpot.value.and_then(speed_steps),
        low: speed_steps(tpot.high.max(1)).unwrap_or_default(),
        high: speed_steps(tpot.low).unwrap_or(UNBOUNDED),
        cause: tpot.cause,
    }
}

fn between(earlier: Moment, later: Moment) -> u64 {
    later.micros().saturating_sub(earlier.micros())
}

fn micros(ms: Option<f64>) -> u64 {
    ms.map_or(0, |ms| ((ms * 1e3).round() as u64).min(UNBOUNDED))
}
