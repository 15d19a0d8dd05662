//! Another tool's result as a source of figures. It is a summary of one load, with no requests, stages or windows.

mod pace;

use std::io;
use std::rc::Rc;

use chrono::{DateTime, Utc};
use itertools::Itertools;

pub use pace::Pace;

use super::aggregate::too_few;
use super::is_measured;
use super::scope::{Answer, Estimate, Gap, Lag, Question, Reading, Source};
use crate::measure::figure::counted;
use crate::measure::{Metrics, Summary};
use crate::plan::{Length, Measure, RequestMetric, Scenario, Source as Rows, Stage, Statistic, Synthetic, Total};
use crate::verdict::finding::statistic_name;

/// The figures of a result file, under our names and in our units.
#[derive(Clone, Debug, Default)]
pub struct ExternalResult {
    pub tool: &'static str,
    pub started_at: Option<DateTime<Utc>>,
    pub pace: Option<Pace>,
    pub successes: u64,
    /// `None` if the file does not tell.
    pub errors: Option<u64>,
    /// What one of them said.
    pub error_message: Option<String>,
    pub duration_s: Option<f64>,
    pub throughputs: Vec<(Total, f64)>,
    pub statistics: Vec<(RequestMetric, Statistic, f64)>,
    pub simulated: bool,
    pub partial: bool,
    /// Where its figures do not mean quite what ours would.
    pub caveats: Vec<String>,
}

impl ExternalResult {
    /// Why it cannot be set against a run of `plan`, as the rest of a sentence about it.
    pub fn unlike_plan(&self, plan: &Scenario) -> Option<String> {
        let several = || "is of one server, and the scenario has several `targets`".to_owned();
        let difference = self.differs_from(Some(Pace::of(plan)), fixed_prompt(plan), plan.is_simulated());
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

    fn mean_prompt(&self) -> Option<f64> {
        self.statistic(RequestMetric::InputTokens, Statistic::Mean)
    }

    fn total(&self, total: Total) -> Option<f64> {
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

    fn why_no(&self, measure: &Measure) -> String {
        let tool = self.tool;
        match measure {
            Measure::Total(Total::Requests | Total::Errors | Total::ErrorRate) if self.errors.is_none() => {
                format!("this file of {tool} does not count failed requests")
            }
            _ if self.successes == 0 => "no request succeeded".into(),
            Measure::Statistic(metric, _) => {
                let held = self.statistics.iter().filter(|held| held.0 == *metric);
                match held.map(|held| statistic_name(held.1)).unique().join(", ") {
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
        use RequestMetric::*;
        let summary = |metric| {
            let get = |statistic| self.statistic(metric, statistic);
            let percentile = |percent| get(Statistic::Percentile(percent));
            let count = get(Statistic::Count).or((metric != Itl).then_some(self.successes as f64))?;
            let mean = get(Statistic::Mean)?;
            Some(Summary {
                count: count as u64,
                sum: mean * count,
                mean,
                sd: get(Statistic::Sd)?,
                min: get(Statistic::Min)?,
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
            errors,
            error_rate: self.total(Total::ErrorRate),
            duration_s: self.duration_s,
            throughput: self.total(Total::Throughput),
            input_throughput: self.total(Total::InputThroughput),
            output_throughput: self.total(Total::OutputThroughput),
            total_throughput: self.total(Total::AllTokensThroughput),
            ttft_ms: summary(Ttft),
            answer_ttft_ms: summary(AnswerTtft),
            latency_ms: summary(Latency),
            tpot_ms: summary(Tpot),
            itl_ms: summary(Itl),
            latency_per_output_token_ms: summary(LatencyPerOutputToken),
            input_tokens: summary(InputTokens),
            output_tokens: summary(OutputTokens),
            cached_tokens: summary(CachedTokens),
            ..Metrics::default()
        }
    }
}

/// The stage that a summary can stand for.
pub fn lone_stage(plan: &Scenario) -> Option<&Stage> {
    plan.stages.iter().filter(|stage| is_measured(stage)).exactly_one().ok()
}

/// The length of its prompts, where the plan alone tells it.
fn fixed_prompt(plan: &Scenario) -> Option<f64> {
    let dataset = plan.datasets.get(lone_stage(plan)?.dataset).filter(|dataset| dataset.turns.is_none())?;
    match dataset.source {
        Rows::Synthetic(Synthetic { input_tokens: Length::Fixed(tokens), batch: 1, images: 0, .. })
        | Rows::Sonnet { input_tokens: Length::Fixed(tokens), .. } => Some(tokens),
        _ => None,
    }
}

/// A external as the answer to the questions of `plan`.
pub struct Summarised<'a> {
    pub external: &'a ExternalResult,
    pub plan: Option<&'a Scenario>,
}

impl Summarised<'_> {
    fn read(&self, Question { scope, measure, window }: &Question) -> Reading {
        let external = self.external;
        let whole = |lacks: &str| {
            Err(Gap::Absent(format!("a file of {} sums up one whole run, with no {lacks}", external.tool)))
        };
        if window.is_some() {
            return whole("windows");
        } else if scope.stage.is_some() && scope.stage.as_ref() != self.plan.and_then(lone_stage).map(|it| &it.name) {
            return whole("stages");
        } else if scope.model.is_some() || scope.dataset.is_some() || scope.turn.is_some() {
            return whole("figures by model, dataset or turn");
        }
        let (value, count) = match **measure {
            Measure::Total(total) => (external.total(total), external.metrics().requests),
            Measure::Statistic(metric, statistic) => (external.statistic(metric, statistic), external.successes),
            _ => (None, 0),
        };
        let mut estimate = Estimate::exact(value.ok_or_else(|| Gap::Absent(external.why_no(measure)))?, Some(count));
        if let Measure::Statistic(metric, Statistic::Percentile(percent)) = **measure
            && let Some(needed) = too_few(percent, count).filter(|_| metric != RequestMetric::Itl)
        {
            estimate.warning =
                Some(format!("p{percent} of only {} says little; it needs {needed}", counted(count, "request")));
        }
        if self.plan.is_some_and(|plan| plan.confidence.is_some()) && has_interval(measure) {
            // A summary does not show how its requests hang together, so it bounds nothing.
            estimate.noise = Some(Rc::new(|_, _| (0.0, f64::INFINITY)));
        }
        Ok(estimate)
    }
}

/// Whether `confidence` would ask for an interval, were the requests known.
fn has_interval(measure: &Measure) -> bool {
    match measure {
        Measure::Statistic(_, statistic) => matches!(statistic, Statistic::Mean | Statistic::Percentile(..100.0)),
        _ => !matches!(measure, Measure::Total(Total::Requests | Total::Errors)),
    }
}

impl Source for Summarised<'_> {
    fn answer(&self, questions: &[Question], _: Lag) -> io::Result<Vec<Answer>> {
        Ok(questions.iter().map(|question| Answer::Whole(self.read(question))).collect())
    }
}
