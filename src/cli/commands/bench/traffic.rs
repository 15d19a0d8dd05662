//! The flags of `bench serve` that say when requests are sent, as stages.

use clap::ValueEnum;

use super::parsers::{number, positive_count};
use super::part::{Part, SERVE};
use super::prompts::PromptFlags;
use crate::cli::exit::Error;
use crate::cli::generated::Pacing;
use crate::plan::job::{AT_ONCE, JobStage, StagedJob, rate_expression};
use crate::syntax::writer::Block;

#[derive(clap::Args)]
#[command(next_help_heading = "Load")]
pub struct TrafficFlags {
    /// Requests a second: a number, inf (all at once), or an expression in t such as "1 + t/30"
    #[arg(long, value_name = "RATE", default_value = AT_ONCE, value_parser = rate_expression)]
    request_rate: String,
    /// The shape of the gaps: 1 is Poisson, lower is burstier, inf is even
    #[arg(long, value_name = "SHAPE", default_value_t = 1.0, value_parser = number("a number above 0", |it| it > 0.0))]
    burstiness: f64,
    /// The most requests in flight
    #[arg(long, value_name = "N", value_parser = positive_count())]
    max_concurrency: Option<u32>,
    /// Raise the rate from the first request to the last
    #[arg(long, value_name = "HOW", requires_all = ["ramp_up_start_rps", "ramp_up_end_rps"])]
    ramp_up_strategy: Option<Strategy>,
    #[arg(long, value_name = "RATE", requires = "ramp_up_strategy", value_parser = first_rate())]
    ramp_up_start_rps: Option<f64>,
    #[arg(long, value_name = "RATE", requires = "ramp_up_strategy", value_parser = positive_rate())]
    ramp_up_end_rps: Option<f64>,
    /// Send this many requests first, and leave them out of the figures
    #[arg(long, value_name = "N", default_value_t = 0)]
    num_warmups: u32,
    /// Take the stages from a staged-job JSON: a file, or the JSON itself
    #[arg(long, conflicts_with_all = ["request_rate", "ramp_up_strategy"])]
    pub job: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Strategy {
    Linear,
    Exponential,
}

#[derive(Clone, Copy)]
pub struct Ramp {
    strategy: Strategy,
    pub start: f64,
    pub end: f64,
}

impl TrafficFlags {
    pub fn part(&self, prompts: &PromptFlags, dataset: Block) -> Result<Part, Error> {
        let pacing = Pacing { burstiness: self.burstiness, max_concurrency: self.max_concurrency };
        let load =
            |rate: &str, count: u32| JobStage { rate: rate.into(), duration_s: None, requests: Some(count.into()) };
        let (requests, warms_up) = (prompts.requests(), self.num_warmups > 0);
        let warm_up = warms_up.then(|| pacing.stage("warm_up", &load(AT_ONCE, self.num_warmups)).key("warmup", true));
        let mut part = Part {
            name: SERVE,
            dataset,
            ignores_eos_by_default: prompts.is_random(),
            requests: None,
            pause_s: warms_up.then_some(0.0),
            stages: warm_up.into_iter().collect(),
        };
        match self.job.as_deref().map(StagedJob::read).transpose()? {
            Some(job) => {
                part.requests = prompts.num_prompts.map(|_| u64::from(requests) + u64::from(self.num_warmups));
                part.stages.extend(pacing.job_stages(&job.stages));
                part.pause_s = (part.stages.len() > 1).then_some(job.pause_s);
            }
            None => part.stages.push(pacing.stage("load", &load(&self.rate(requests)?, requests))),
        }
        Ok(part)
    }

    pub fn ramp(&self) -> Option<Ramp> {
        Some(Ramp { strategy: self.ramp_up_strategy?, start: self.ramp_up_start_rps?, end: self.ramp_up_end_rps? })
    }

    fn rate(&self, requests: u32) -> Result<String, Error> {
        match self.ramp() {
            None => Ok(self.request_rate.clone()),
            Some(_) if self.request_rate != AT_ONCE => {
                Err(Error::bad_input("`--ramp-up-strategy` sets the rate, so it cannot go with `--request-rate`"))
            }
            Some(Ramp { start, end, .. }) if start > end => {
                Err(Error::bad_input(format!("`--ramp-up-start-rps` is {start}, above the end of the ramp at {end}")))
            }
            Some(Ramp { strategy: Strategy::Exponential, start: 0.0, .. }) => {
                Err(Error::bad_input("an exponential ramp cannot start at 0; raise `--ramp-up-start-rps`"))
            }
            Some(ramp) => Ok(ramp.curve(requests)),
        }
    }

    /// The load as it stands in the name of a result file: `10.0qps-concurrency8`.
    pub fn in_file_name(&self) -> String {
        let rate = match (self.ramp(), self.request_rate.parse::<f64>()) {
            (Some(ramp), _) => format!("ramp-up-{}-{}qps-{}qps", ramp.strategy(), ramp.start, ramp.end),
            (None, Ok(rate)) if self.job.is_none() => format!("{rate:?}qps"),
            _ => "varying".into(),
        };
        self.max_concurrency.into_iter().fold(rate, |name, cap| format!("{name}-concurrency{cap}"))
    }
}

impl Ramp {
    pub fn strategy(self) -> &'static str {
        match self.strategy {
            Strategy::Linear => "linear",
            Strategy::Exponential => "exponential",
        }
    }

    /// vLLM ramps by the number of the request and not by time. With a rate r from a to b over n gaps, requests go by
    /// at r a second, so a linear ramp has r' = r (b - a) / n, and an exponential one r' = r² ln(b / a) / n.
    fn curve(self, requests: u32) -> String {
        let (n, b) = (requests.saturating_sub(1).max(1), self.end);
        // At a rate of 0 no request would ever go by, so such a ramp starts at the rate of its second request.
        let a = if self.start == 0.0 { b / f64::from(n) } else { self.start };
        match self.strategy {
            _ if a == b => a.to_string(),
            Strategy::Linear => format!("{a} * exp(min(ln({b} / {a}), ({b} - {a}) * t / {n}))"),
            Strategy::Exponential => format!("1 / max(1 / {b}, 1 / {a} - ln({b} / {a}) * t / {n})"),
        }
    }
}

fn first_rate() -> impl Fn(&str) -> Result<f64, String> + Clone {
    number("a rate of 0 or more", |it| it >= 0.0 && it.is_finite())
}

fn positive_rate() -> impl Fn(&str) -> Result<f64, String> + Clone {
    number("a rate above 0", |it| it > 0.0 && it.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::generated;
    use crate::compile::Options;
    use crate::plan::Load;

    /// The rate when half of 1,001 requests have gone by, found in small steps of time.
    fn halfway_rate(strategy: Strategy, start: f64) -> f64 {
        let rate = Ramp { strategy, start, end: 100.0 }.curve(1001);
        let text = format!("scenario \"s\" {{ stage load {{ rate = {rate}; requests = 1001 }} }}");
        let suite = generated::compile("test", &text, Options { offline: true, ..Options::default() }).unwrap();
        let Load::Rate { curve, .. } = &suite.scenarios[0].stages[0].load else { panic!("not a rate") };
        let (mut sent, mut seconds) = (0.0, 0.0);
        while sent < 500.0 {
            sent += curve.at(seconds) * 0.005;
            seconds += 0.005;
        }
        curve.at(seconds)
    }

    #[test]
    fn a_ramp_is_halfway_at_the_middle_request() {
        assert!((halfway_rate(Strategy::Linear, 4.0) - 52.0).abs() < 0.1);
        assert!((halfway_rate(Strategy::Linear, 0.0) - 50.0).abs() < 0.1);
        assert!((halfway_rate(Strategy::Exponential, 4.0) - 20.0).abs() < 0.1);
    }
}
