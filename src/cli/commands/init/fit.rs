//! Finds lengths and loads that fit a server. The load rises in a closed loop, which cannot outrun the server.

use super::load::{Lengths, Load, Step};
use super::prober::{Measured, Outcome, Prober};
use crate::cli::console::Console;
use crate::cli::exit::Error;
use crate::measure::{ErrorKind, Metrics};
use crate::report::figure::{counted, millis, rate, seconds};
use crate::report::printable;
use crate::syntax::Diagnostic;

const SHORTEST: Lengths = Lengths { input_tokens: 32, output_tokens: 8 };
/// The lengths are the first of these multiples of the shortest whose reply should take no longer than `SLOWEST_MS`.
const MULTIPLES: [u32; 4] = [16, 8, 4, 2];
const SLOWEST_MS: f64 = 2500.0;
const USERS: [u32; 4] = [4, 16, 64, 256];
/// More users that raise the throughput by less than this factor mostly queue.
const LEAST_GAIN: f64 = 1.3;
const REQUESTS_PER_USER: u64 = 8;
/// Random arrivals at this share of the peak seldom queue, so their tail is steady from run to run.
const STEADY_SHARE: f64 = 1.0 / 3.0;

pub struct Fit {
    pub one_user: Measured,
    /// The most users that still raised the throughput. `None` if that is one.
    pub busy: Option<Measured>,
    /// An open loop. `None` if the server did not serve it.
    pub steady: Option<Measured>,
}

impl Fit {
    pub fn busiest(&self) -> &Measured {
        self.busy.as_ref().unwrap_or(&self.one_user)
    }
}

pub fn measure(prober: &mut Prober, console: &Console) -> Result<Fit, Error> {
    let (time, requests) = (seconds(prober.planned_seconds()), counted(prober.requests_left(), "request"));
    console
        .note(&format!("measuring for about {time}, with at most {requests}; the load backs off at the first error"));
    let mut steps = Steps { prober, console };
    let one_user = steps.one_user()?;
    let busy = steps.busy(&one_user)?;
    let steady = steps.steady(busy.as_ref().unwrap_or(&one_user))?;
    Ok(Fit { one_user, busy, steady })
}

struct Steps<'a, 'p> {
    prober: &'a mut Prober<'p>,
    console: &'a Console,
}

impl Steps<'_, '_> {
    fn one_user(&mut self) -> Result<Measured, Error> {
        let seconds = self.whole_seconds(1.0 / 8.0);
        // The first reply may be slow, from a cold server.
        let trial = Step { load: Load::Users(1), lengths: SHORTEST, seconds: 2.0 * seconds, most_requests: 3 };
        let trial = needed(self.send(trial)?)?;
        let most_requests = (self.prober.requests_left() / 4).min(40);
        let step = Step { lengths: lengths_for(&trial.metrics), seconds, most_requests, ..trial.step };
        match self.send(step)? {
            // Its context may be too short, so that it refuses or truncates them.
            Outcome::NotServed { kind: Some(ErrorKind::Http4xx) | None, .. } if step.lengths != SHORTEST => {
                needed(self.send(Step { lengths: SHORTEST, ..step })?)
            }
            outcome => needed(outcome),
        }
    }

    fn busy(&mut self, one_user: &Measured) -> Result<Option<Measured>, Error> {
        let kept_for_steady = self.prober.requests_left() / 3;
        let mut best = None::<Measured>;
        for users in USERS {
            let peak = best.as_ref().unwrap_or(one_user).throughput;
            let most_requests = self.prober.requests_left().saturating_sub(kept_for_steady);
            let most_requests = most_requests.min(REQUESTS_PER_USER * u64::from(users));
            // If the server is full already, the last replies take this long.
            let drain = f64::from(users) / peak;
            let end = self.prober.spent_seconds() + one_user.step.seconds + drain;
            if most_requests < 2 * u64::from(users) || end > self.prober.planned_seconds() {
                break;
            }
            match self.send(Step { load: Load::Users(users), most_requests, ..one_user.step })? {
                Outcome::Served(measured) if measured.throughput >= LEAST_GAIN * peak => best = Some(*measured),
                _ => break,
            }
        }
        Ok(best)
    }

    fn steady(&mut self, busiest: &Measured) -> Result<Option<Measured>, Error> {
        /// Random arrivals may be more than their mean, and the bound must not cut them.
        const SHARE_OF_BOUND: f64 = 0.7;
        let seconds = self.whole_seconds(1.0 / 4.0);
        for share in [STEADY_SHARE, STEADY_SHARE / 4.0] {
            let most_requests = self.prober.requests_left();
            let rate = (share * busiest.throughput).min(SHARE_OF_BOUND * most_requests as f64 / seconds);
            if rate * seconds < 2.0 {
                break;
            }
            let step = Step { load: Load::Rate(two_digits(rate, f64::floor)), seconds, most_requests, ..busiest.step };
            if let Outcome::Served(measured) = self.send(step)? {
                return Ok(Some(*measured));
            }
        }
        Ok(None)
    }

    fn whole_seconds(&self, share: f64) -> f64 {
        (share * self.prober.planned_seconds()).ceil()
    }

    fn send(&mut self, step: Step) -> Result<Outcome, Error> {
        let outcome = self.prober.send(step)?;
        let found = match &outcome {
            Outcome::Served(measured) => {
                let medians = [
                    ("ttft", measured.metrics.ttft_ms),
                    ("tpot", measured.metrics.tpot_ms),
                    ("latency", measured.metrics.latency_ms),
                ];
                let medians =
                    medians.iter().filter_map(|(name, it)| Some(format!(", {name} {}", millis((*it)?.median))));
                format!("served {}{}", rate(measured.throughput), medians.collect::<String>())
            }
            Outcome::NotServed { cause, .. } => format!("stopped, since {cause}"),
        };
        let Lengths { input_tokens, output_tokens } = step.lengths;
        self.console
            .note(&printable(&format!("  {}, {input_tokens} tokens in and {output_tokens} out: {found}", step.load)));
        Ok(outcome)
    }
}

fn needed(outcome: Outcome) -> Result<Measured, Error> {
    match outcome {
        Outcome::Served(measured) => Ok(*measured),
        Outcome::NotServed { kind, cause } => {
            let mut error =
                Error::broken(format!("the server did not serve one user, so nothing was written: {cause}"));
            if kind == Some(ErrorKind::Http4xx) {
                let help = |it: Diagnostic| it.help("check `--api-key-env`, `--model` and `--backend`");
                error.diagnostics = error.diagnostics.into_iter().map(help).collect();
            }
            Err(error)
        }
    }
}

/// A reply's time grows no faster than its lengths, at these sizes.
fn lengths_for(shortest: &Metrics) -> Lengths {
    let quickest = shortest.latency_ms.map_or(f64::INFINITY, |latency| latency.min);
    let multiple = MULTIPLES.into_iter().find(|multiple| f64::from(*multiple) * quickest <= SLOWEST_MS).unwrap_or(1);
    Lengths { input_tokens: multiple * SHORTEST.input_tokens, output_tokens: multiple * SHORTEST.output_tokens }
}

/// A positive number to two significant digits, in the direction of `round`.
pub fn two_digits(value: f64, round: fn(f64) -> f64) -> f64 {
    let exponent = value.log10().floor() as i32 - 1;
    // Parsing gives the double that prints as these digits, which multiplying does not.
    format!("{}e{exponent}", round(value / 10_f64.powi(exponent))).parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_rounded_to_two_digits_that_print_plainly() {
        assert_eq!([0.2999, 1234.0, 57.1].map(|it| two_digits(it, f64::floor).to_string()), ["0.29", "1200", "57"]);
        assert_eq!(two_digits(10.31, f64::ceil), 11.0);
    }
}
