//! Answers queries from another tool's result.

use super::omissions::{SendDelay, Unfinished};
use super::pace::{Pace, lone_stage};
use super::result::{ExternalResult, fixed_lengths};
use crate::measure::Doubt;
use crate::plan::{Measure, MetricKind, Range, RequestMetric, Scenario, Statistic, Total, Unit};
use crate::query::estimate::{Coverage, Estimate, Missing, Reading};
use crate::query::lengths::{Lengths, is_cut, is_short};
use crate::query::noise::FigureNoise;
use crate::query::reason::Reason;
use crate::query::scope::Query;
use crate::query::window::Answer;
use crate::stats::Blocks;

/// An unfinished request is taken to hang if it waited this many times as long as the slowest success took.
const HANG_FACTOR: f64 = 2.0;

impl ExternalResult {
    /// `plan` is the scenario that the file stands for, if there is one.
    pub fn answer(&self, queries: &[Query], plan: Option<&Scenario>) -> Vec<Answer> {
        let shortfalls = self.shortfalls(plan);
        let coverage = Coverage { share: shortfalls.is_empty().then_some(1.0), shortfalls };
        let send_delay = plan.and_then(SendDelay::of_burst).or(self.send_delay);
        let read = |query: &Query| {
            self.check_scope(query, plan)?;
            let mut estimate = self.figure(query.measure)?;
            self.allow_for_unfinished(&mut estimate, query.measure);
            self.allow_for_delay(&mut estimate, query.measure, send_delay);
            if self.partial || self.errors.is_none() {
                // Requests that it does not list could have been the quickest, or the failures.
                estimate.range = estimate.range.union(self.range_with_unlisted(query.measure, estimate.range));
            }
            let has_noise = plan.is_some_and(|plan| plan.confidence.is_some()) && query.measure.has_interval();
            let noise = has_noise.then(|| FigureNoise::new(Blocks::Unavailable, 0.0));
            coverage.applied_to(Ok(estimate.with_noise(noise)), query.measure)
        };
        queries.iter().map(|query| Answer::Whole(read(query))).collect()
    }

    /// Why the file may not show the whole of the scenario's load.
    pub fn shortfalls(&self, plan: Option<&Scenario>) -> Vec<Reason> {
        let other_pace = plan.map(Pace::of).zip(self.pace).filter(|(written, sent)| written != sent);
        let other_load = other_pace.map(|(written, sent)| {
            let difference = format!("{} ran with {sent}, and the scenario has {written}", self.tool);
            Reason::Recorded(Doubt::OtherLoad { difference })
        });
        let [prompts, replies] = plan.filter(|plan| names_its_dataset(plan)).map_or([None; 2], fixed_lengths);
        let is_forced = plan.is_some_and(|plan| plan.targets.iter().all(|target| target.ignore_eos != Some(false)));
        let lengths_if = |falls_short: fn(f64, f64) -> bool, asked: Option<f64>, metric| {
            let (asked, found) = asked.zip(self.statistic(metric, Statistic::Mean))?;
            falls_short(asked, found).then(|| Lengths::of_means(self.successes, asked, found))
        };
        let reasons = [
            self.partial.then_some(Reason::Interrupted),
            other_load,
            self.errors.is_none().then_some(Reason::UncountedFailures { tool: self.tool }),
            self.unfinished.filter(|it| self.may_hang(*it)).map(|it| self.unfinished_reason(it)),
            lengths_if(is_cut, prompts, RequestMetric::InputTokens).map(Reason::CutPrompts),
            lengths_if(is_short, replies, RequestMetric::OutputTokens).filter(|_| is_forced).map(Reason::ShortReplies),
        ];
        reasons.into_iter().flatten().collect()
    }

    fn check_scope(&self, Query { scope, window, .. }: &Query, plan: Option<&Scenario>) -> Result<(), Missing> {
        let lacks = if window.is_some() {
            "windows"
        } else if scope.stage.is_some() && scope.stage.as_ref() != plan.and_then(lone_stage).map(|it| &it.name) {
            "stages"
        } else if scope.tenant.is_some() {
            "tenants"
        } else if scope.model.is_some() || scope.dataset.is_some() || scope.turn.is_some() {
            "figures by model, dataset or turn"
        } else {
            return Ok(());
        };
        Err(Missing::Absent(format!("a file of {} sums up one whole run, with no {lacks}", self.tool)))
    }

    fn figure(&self, measure: &Measure) -> Reading {
        let absent = || Missing::Absent(self.why_no(measure));
        match *measure {
            Measure::Total(Total::Requests | Total::Errors | Total::ErrorRate) if self.errors.is_none() => {
                Ok(Estimate::unknown(Range::NOT_NEGATIVE, Reason::UncountedFailures { tool: self.tool }))
            }
            Measure::Total(total) => {
                Ok(Estimate::exact(self.total(total).ok_or_else(absent)?, Some(self.metrics().requests)))
            }
            Measure::Statistic(metric, statistic) => {
                let value = self.statistic(metric, statistic).ok_or_else(absent)?;
                let mut estimate = Estimate::exact(value, Some(self.successes));
                if self.has_zero_timings(metric) {
                    estimate.allow(f64::INFINITY, Reason::ZeroTimings { tool: self.tool });
                    estimate.value = estimate.value.filter(|value| *value > 0.0);
                }
                Ok(estimate)
            }
            _ => Err(absent()),
        }
    }

    fn allow_for_delay(&self, estimate: &mut Estimate, measure: &Measure, delay: Option<SendDelay>) {
        let (&Measure::Statistic(metric, statistic), Some(delay)) = (measure, delay) else { return };
        let shared_by = match metric.kind() {
            _ if metric.counts_from_due() => 1.0,
            MetricKind::PerToken => self.statistic(RequestMetric::OutputTokens, Statistic::Min).unwrap_or(1.0).max(1.0),
            _ => return,
        };
        let added = delay.most_added(statistic, self.typical_ms()) / shared_by;
        estimate.allow(estimate.range.high + added, Reason::SlotWaitLeftOut);
    }

    fn allow_for_unfinished(&self, estimate: &mut Estimate, measure: &Measure) {
        let (Some(unfinished), Some(value)) = (self.unfinished, estimate.value) else { return };
        let (more, ended) = (unfinished.requests as f64, self.metrics().requests as f64);
        let range = match *measure {
            Measure::Statistic(metric, statistic) if metric.unit() == Unit::Ms => {
                unfinished.range(statistic, value, self.successes, &self.percentiles(metric))
            }
            Measure::Total(Total::Requests | Total::Errors) => Range::new(value, value + more),
            Measure::Total(Total::ErrorRate) => {
                Range::new(value * ended / (ended + more), (value * ended + more) / (ended + more))
            }
            _ => return,
        };
        estimate.widen(range, self.unfinished_reason(unfinished));
    }

    fn may_hang(&self, unfinished: Unfinished) -> bool {
        let slowest = self.statistic(RequestMetric::Latency, Statistic::Max);
        unfinished.longest_wait_ms.zip(slowest).is_none_or(|(waited, slowest)| waited > HANG_FACTOR * slowest)
    }

    fn unfinished_reason(&self, unfinished: Unfinished) -> Reason {
        Reason::Unfinished { tool: self.tool, requests: unfinished.requests }
    }

    fn range_with_unlisted(&self, measure: &Measure, listed: Range) -> Range {
        match measure {
            // Failures have no timings, so only a run that was cut short lacks any.
            Measure::Statistic(..) if !self.partial => listed,
            Measure::Statistic(_, Statistic::Max) | Measure::Total(Total::Errors | Total::Requests) => listed,
            _ => Range { low: 0.0, ..listed },
        }
    }
}

/// The default dataset, which has no lines of its own, says nothing of what another tool should have sent.
fn names_its_dataset(plan: &Scenario) -> bool {
    plan.datasets.iter().all(|dataset| dataset.quote != plan.quote)
}
