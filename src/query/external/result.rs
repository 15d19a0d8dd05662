//! What another tool's result file holds, and whether it is of the same load as a plan or another file.

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::omissions::{SendDelay, Unfinished};
use super::pace::{Pace, lone_stage};
use crate::measure::{Metrics, Summary};
use crate::plan::{Length, Measure, RequestMetric, Scenario, Source, Statistic, Synthetic, Total, Unit};
use crate::query::case::Case;

/// The figures of a result file, under our names and in our units.
#[derive(Clone, Debug, Default)]
pub struct ExternalResult {
    pub tool: &'static str,
    pub started_at: Option<DateTime<Utc>>,
    pub pace: Option<Pace>,
    pub successes: u64,
    /// `None` if the file does not tell.
    pub errors: Option<u64>,
    /// What makes the tool count them, where it can.
    pub how_to_count_errors: Option<&'static str>,
    /// The tool sends a set number of requests and does not save it, so a scenario's `requests` stands for it.
    pub lacks_request_count: bool,
    /// What one of them said.
    pub error_message: Option<String>,
    pub duration_s: Option<f64>,
    pub throughputs: Vec<(Total, f64)>,
    pub statistics: Vec<(RequestMetric, Statistic, f64)>,
    pub simulated: bool,
    pub partial: bool,
    /// `None` if the file gives no sign of any.
    pub send_delay: Option<SendDelay>,
    pub unfinished: Option<Unfinished>,
}

impl ExternalResult {
    /// The requests of `plan` that it does not account for are failures.
    pub fn as_run_of(&self, plan: &Scenario) -> Self {
        let planned = lone_stage(plan).and_then(|stage| stage.requests).filter(|_| self.lacks_request_count);
        let unaccounted = planned.map(|requests| requests.saturating_sub(self.successes));
        Self { errors: self.errors.or(unaccounted), ..self.clone() }
    }

    /// Why it cannot be set against a run of benchrun's, as the rest of a sentence about it.
    pub fn unlike_run(&self, case: Case) -> Option<String> {
        self.unlike_plan(case.plan).or_else(|| self.other_clock(case))
    }

    /// Its timings start at sending, and a run's when a request is due. These agree only if neither side waited.
    fn other_clock(&self, case: Case) -> Option<String> {
        let is_large = |delay: Option<SendDelay>| delay.is_some_and(|delay| delay.is_large(self.typical_ms()));
        let difference = match SendDelay::of_slots(case) {
            _ if is_large(self.send_delay) => "it leaves out a wait before sending, which benchrun counts",
            Ok(slot_wait) if is_large(slot_wait) => {
                "the run counts its wait for `max_in_flight`, and the file has none"
            }
            Ok(_) => return None,
            Err(error) => return Some(format!("cannot be checked against a run that cannot be read: {error}")),
        };
        Some(format!("uses another clock: {difference}"))
    }

    /// The mean of its shortest timing that counts from the start of a request.
    pub(super) fn typical_ms(&self) -> f64 {
        let mean = |metric| self.statistic(metric, Statistic::Mean);
        mean(RequestMetric::Ttft).or(mean(RequestMetric::Latency)).unwrap_or(0.0)
    }

    /// Its percentiles of a metric, with the least value as 0 and the greatest as 100.
    pub(super) fn percentiles(&self, metric: RequestMetric) -> Vec<(f64, f64)> {
        let of_metric = self.statistics.iter().filter(|held| held.0 == metric);
        let ranked = |&(_, statistic, value): &(_, Statistic, f64)| match statistic {
            Statistic::Min => Some((0.0, value)),
            Statistic::Percentile(percent) => Some((percent, value)),
            Statistic::Max => Some((100.0, value)),
            _ => None,
        };
        of_metric.filter_map(ranked).collect()
    }

    fn unlike_plan(&self, plan: &Scenario) -> Option<String> {
        let several = || "is of one server, and the scenario has several `targets`".to_owned();
        let difference = self.differs_from(Some(Pace::of(plan)), fixed_lengths(plan)[0], plan.is_simulated());
        difference.or((plan.targets.len() > 1).then(several))
    }

    pub fn unlike(&self, other: &Self) -> Option<String> {
        self.differs_from(other.pace, other.mean_prompt(), other.simulated)
    }

    fn differs_from(&self, pace: Option<Pace>, prompt: Option<f64>, simulated: bool) -> Option<String> {
        // Tokenizers differ, and a chat template adds some dozens of tokens.
        let far_apart = |(a, b): &(f64, f64)| a.max(*b) > 1.25 * a.min(*b) + 40.0;
        let (paces, prompts) =
            (self.pace.zip(pace).filter(|(a, b)| a != b), self.mean_prompt().zip(prompt).filter(far_apart));
        Some(match (paces, prompts) {
            _ if self.partial => "is partial: it was interrupted".into(),
            _ if self.simulated && !simulated => "is simulated, and cannot be set against a real server".into(),
            _ if simulated && !self.simulated => {
                "is of a real server, and cannot be set against a simulated one".into()
            }
            (Some((own, other)), _) => format!("is of another workload: {own}, and not {other}"),
            (_, Some((own, other))) => {
                format!("is of another workload: prompts of {own:.0} tokens, and not {other:.0}")
            }
            _ => return None,
        })
    }

    /// Whether it timed a metric as 0 for some requests, as tools do when they have not measured it.
    pub(super) fn has_zero_timings(&self, metric: RequestMetric) -> bool {
        // Events that arrive together have a true gap of 0, but not most of them.
        let counts = |statistic| match statistic {
            Statistic::Sd | Statistic::Count => false,
            Statistic::Min | Statistic::Percentile(..50.0) => metric != RequestMetric::Itl,
            _ => true,
        };
        metric.unit() == Unit::Ms && self.statistics.iter().any(|it| it.0 == metric && counts(it.1) && it.2 == 0.0)
    }

    fn mean_prompt(&self) -> Option<f64> {
        self.statistic(RequestMetric::InputTokens, Statistic::Mean)
    }

    pub(super) fn total(&self, total: Total) -> Option<f64> {
        let requests = self.errors.map(|errors| errors as f64 + self.successes as f64);
        match total {
            Total::Requests => requests,
            Total::Errors => self.errors.map(|errors| errors as f64),
            Total::ErrorRate => Some(self.errors? as f64 / requests.filter(|all| *all > 0.0)?),
            _ => self.throughputs.iter().find(|(held, _)| *held == total).map(|(_, value)| *value),
        }
    }

    pub fn statistic(&self, metric: RequestMetric, statistic: Statistic) -> Option<f64> {
        self.statistics.iter().find(|held| (held.0, held.1) == (metric, statistic)).map(|held| held.2)
    }

    pub(super) fn why_no(&self, measure: &Measure) -> String {
        let tool = self.tool;
        match measure {
            _ if self.successes == 0 => "no request succeeded".into(),
            Measure::Statistic(metric, _) => {
                let held = self.statistics.iter().filter(|held| held.0 == *metric);
                match held.map(|held| held.1.name()).unique().join(", ") {
                    held if held.is_empty() => format!("this file of {tool} has no `{}`", metric.name()),
                    held => format!("of `{}`, this file of {tool} has only {held}", metric.name()),
                }
            }
            Measure::Attainment(_) | Measure::Goodput(_) => {
                format!("that needs each request, and only the summary of {tool} is read")
            }
            _ => format!("this file of {tool} has no such figure"),
        }
    }

    /// A metric is there only if the file has every figure of its summary.
    pub fn metrics(&self) -> Metrics {
        let summary = |metric| {
            let get = |statistic| self.statistic(metric, statistic);
            let percentile = |percent| get(Statistic::Percentile(percent));
            let count = get(Statistic::Count).or((metric != RequestMetric::Itl).then_some(self.successes as f64))?;
            let mean = get(Statistic::Mean)?;
            Some(Summary {
                count: count as u64,
                sum: mean * count,
                mean,
                sd: get(Statistic::Sd)?,
                min: get(Statistic::Min)?,
                p5: None,
                median: percentile(50.0)?,
                p90: percentile(90.0)?,
                p95: percentile(95.0)?,
                p99: percentile(99.0)?,
                max: get(Statistic::Max)?,
            })
        };
        let errors = self.errors.unwrap_or(0);
        Metrics {
            requests: self.successes.saturating_add(errors),
            duration_s: self.duration_s,
            ..Metrics::new(|total| self.total(total), summary)
        }
    }
}

/// The lengths of its prompts and of its replies, where the plan alone tells them.
pub(super) fn fixed_lengths(plan: &Scenario) -> [Option<f64>; 2] {
    let dataset = lone_stage(plan).and_then(|stage| plan.datasets.get(stage.dataset));
    match dataset.filter(|dataset| dataset.turns.is_none()).map(|dataset| &dataset.source) {
        Some(
            Source::Synthetic(Synthetic { input_tokens, output_tokens, batch: 1, images: 0, .. })
            | Source::Sonnet { input_tokens, output_tokens, .. },
        ) => [input_tokens, output_tokens]
            .map(|length| if let Length::Fixed(tokens) = length { Some(*tokens) } else { None }),
        _ => [None; 2],
    }
}
