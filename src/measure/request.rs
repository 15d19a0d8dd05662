//! The metrics of one request, derived from the instants in its record.

use std::time::Duration;

use super::{ErrorKind, Moment, Record, TokenTiming};
use crate::plan::{MetricKind, RequestMetric, Unit};

/// How many steps make a millisecond or a token. Metrics are summed in whole steps, so no sum depends on its order.
pub fn steps_per_unit(metric: RequestMetric) -> f64 {
    match metric {
        RequestMetric::Tpot | RequestMetric::LatencyPerToken | RequestMetric::LatencyPerOutputToken => 1e6,
        RequestMetric::OutputSpeed => 1e6,
        _ if metric.unit() == Unit::Ms => 1e3,
        _ => 1.0,
    }
}

/// The steps of `output_speed`, millionths of a token a second, from those of `tpot`, which are nanoseconds.
pub fn speed_steps(tpot_steps: u64) -> Option<u64> {
    1_000_000_000_000_000_u64.checked_div(tpot_steps)
}

impl Record {
    pub fn succeeded(&self) -> bool {
        self.error.is_none() && !self.abandoned
    }

    /// When its user hangs up, unless the reply has ended.
    pub fn hangs_up_at(&self) -> Option<Moment> {
        Some(self.due + Duration::try_from_secs_f64(self.patience?.limit_ms / 1e3).ok()?)
    }

    /// Whether its user was one who would hang up, among others who would not. Such users show only their quick
    /// replies to the end. The others are a random sample, so they alone give the timings of whole replies.
    pub fn is_outside_sample(&self) -> bool {
        self.patience.is_some_and(|patience| patience.share < 1.0)
    }

    /// Whether it stays out of a metric's distribution for that reason.
    pub fn is_left_out_of(&self, metric: RequestMetric) -> bool {
        self.is_outside_sample()
            && matches!(metric.kind(), MetricKind::WholeReply | MetricKind::PerToken | MetricKind::Pace)
    }

    pub fn failed_with(&self, kind: ErrorKind) -> bool {
        self.error.as_ref().is_some_and(|failure| failure.kind == kind)
    }

    pub fn was_streamed(&self) -> bool {
        self.first_token.is_some()
    }

    pub fn token_timing(&self) -> TokenTiming {
        let span =
            || self.last_token.zip(self.first_token).map_or(0, |(last, first)| (last - first).as_micros() as u64);
        self.token_timing.unwrap_or_else(|| TokenTiming::plain(1, span()))
    }

    /// benchrun's own delay in sending it.
    pub fn lag(&self) -> Option<Duration> {
        Some(self.sent? - self.admitted.unwrap_or(self.due))
    }

    /// In milliseconds or tokens. A failed request has only `lag` and `slot_wait`. For `itl`, the longest gap.
    pub fn value(&self, metric: RequestMetric) -> Option<f64> {
        Some(self.steps(metric)? as f64 / steps_per_unit(metric))
    }

    /// Visits what it adds to a metric's distribution, in steps: each gap for `itl`, else at most one value.
    pub fn samples(&self, metric: RequestMetric, mut visit: impl FnMut(u64)) {
        match metric {
            _ if self.is_left_out_of(metric) => {}
            RequestMetric::Itl if self.succeeded() => self.gaps.iter().for_each(|&gap| visit(gap.into())),
            _ => self.steps(metric).into_iter().for_each(visit),
        }
    }

    /// [`Self::value`] in steps.
    pub fn steps(&self, metric: RequestMetric) -> Option<u64> {
        let since_due = |moment: Option<Moment>| Some(moment?.micros().saturating_sub(self.due.micros()));
        let per_token = |micros: u64, tokens: u64| (tokens > 0).then(|| micros.saturating_mul(1000).div_ceil(tokens));
        let input = self.input_tokens.map(u64::from);
        let output = self.output_tokens.map(u64::from);
        match metric {
            RequestMetric::Lag => Some(self.lag()?.as_micros() as u64),
            RequestMetric::SlotWait => since_due(self.admitted),
            RequestMetric::Ttft if self.abandoned => since_due(self.first_token.or(self.hangs_up_at())),
            RequestMetric::AnswerTtft if self.abandoned => since_due(self.first_answer.or(self.hangs_up_at())),
            _ if !self.succeeded() => None,
            RequestMetric::Ttft => since_due(self.first_token),
            RequestMetric::AnswerTtft => since_due(self.first_answer),
            RequestMetric::Latency => since_due(self.last_token),
            RequestMetric::Tpot => {
                let timing = self.was_streamed().then(|| self.token_timing())?;
                let before_span = u64::from(timing.hidden_tokens) + u64::from(timing.early_tokens);
                per_token(timing.span, output?.saturating_sub(before_span))
            }
            RequestMetric::OutputSpeed => speed_steps(self.steps(RequestMetric::Tpot)?),
            RequestMetric::Itl | RequestMetric::MaxItl => self.gaps.iter().max().map(|&gap| gap.into()),
            RequestMetric::LatencyPerToken => per_token(since_due(self.last_token)?, input? + output.unwrap_or(0)),
            RequestMetric::LatencyPerOutputToken => per_token(since_due(self.last_token)?, output?),
            RequestMetric::InputTokens => input,
            RequestMetric::OutputTokens => output,
            RequestMetric::CachedTokens => self.cached_tokens.map(u64::from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Failure;
    use RequestMetric::*;

    fn reply() -> Record {
        Record {
            due: 100.0.into(),
            admitted: Some(130.0.into()),
            sent: Some(132.0.into()),
            first_token: Some(1100.0.into()),
            first_answer: Some(1150.0.into()),
            last_token: Some(1200.0.into()),
            done: 1700.0.into(),
            input_tokens: Some(89),
            output_tokens: Some(11),
            gaps: vec![40_000, 60_000],
            ..Record::default()
        }
    }

    #[test]
    fn latencies_count_from_when_it_was_due_to_its_last_output() {
        let metrics = [Ttft, AnswerTtft, Latency, Tpot, MaxItl, LatencyPerToken, LatencyPerOutputToken, Lag, SlotWait];
        let expected = [1000.0, 1050.0, 1100.0, 10.0, 60.0, 11.0, 100.0, 2.0, 30.0];
        assert_eq!(metrics.map(|metric| reply().value(metric)), expected.map(Some));
    }

    #[test]
    fn what_was_not_observed_is_absent() {
        assert_eq!(Record { output_tokens: Some(1), ..reply() }.value(Tpot), None);
        assert_eq!(Record { first_token: None, ..reply() }.value(Tpot), None);
        let failed = Record { error: Some(Failure::new(ErrorKind::Disconnected, "cut")), ..reply() };
        assert_eq!([Ttft, Itl, Lag].map(|metric| failed.value(metric)), [None, None, Some(2.0)]);
    }
}
