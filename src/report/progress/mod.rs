//! The line that follows a scenario while it runs.

mod time_left;

use std::time::Duration;

use super::figure::{count, counted, millis, number, rate, seconds};
use super::printable;
use super::style::{BAD, paint};
use crate::engine::Status;
use crate::measure::{Distribution, Moment, Record};
use crate::plan::{RequestMetric, Scenario};
use time_left::TimeLeft;

/// Rates and TTFT cover the time since the last line; errors, the whole scenario.
pub struct Progress<'a> {
    plan: &'a Scenario,
    since: Moment,
    started_before: u64,
    succeeded: u64,
    ttft: Distribution,
    errors: u64,
    time_left: TimeLeft<'a>,
}

impl<'a> Progress<'a> {
    pub fn new(plan: &'a Scenario) -> Self {
        let ttft = Distribution::of(RequestMetric::Ttft);
        Self {
            plan,
            since: Moment::default(),
            started_before: 0,
            succeeded: 0,
            ttft,
            errors: 0,
            time_left: TimeLeft::new(plan),
        }
    }

    pub fn observe(&mut self, record: &Record) {
        self.ttft.observe(record);
        self.time_left.observe(record);
        self.succeeded += u64::from(record.succeeded());
        self.errors += u64::from(record.error.is_some());
    }

    /// A line, if `interval` has passed since the last.
    pub fn line(&mut self, status: &Status, interval: Duration) -> Option<String> {
        let elapsed = status.now - self.since;
        if elapsed < interval {
            return None;
        }
        let per_second = |count: u64| rate(count as f64 / elapsed.as_secs_f64());
        // The count starts again with each target.
        let started = status.started.checked_sub(self.started_before).unwrap_or(status.started);
        let mut parts = vec![self.place(status)];
        parts.extend(self.time_left.describe(status));
        parts.extend([
            format!("offered {}", per_second(started)),
            format!("achieved {}", per_second(self.succeeded)),
            format!("in flight {}", count(status.in_flight as u64)),
        ]);
        parts.extend(self.ttft.percentile(50.0).map(|median| format!("ttft {}", millis(median))));
        let errors = counted(self.errors, "error");
        parts.push(if self.errors > 0 { paint(BAD, errors) } else { errors });
        (self.since, self.started_before, self.succeeded) = (status.now, status.started, 0);
        self.ttft = Distribution::of(RequestMetric::Ttft);
        Some(parts.join("  "))
    }

    fn place(&self, status: &Status) -> String {
        let stage = &self.plan.stages[status.stage];
        let target = if self.plan.targets.len() > 1 { format!("{}: ", status.target) } else { String::new() };
        let probe = status.probe.map(|load| format!(" at {}", number(load))).unwrap_or_default();
        let elapsed = status.elapsed.as_secs();
        let time = match stage.duration {
            _ if status.draining => "draining".into(),
            // Probes differ in length.
            Some(duration) if status.probe.is_none() => {
                format!("{}/{}", seconds(elapsed as f64), seconds(duration.as_secs_f64()))
            }
            _ => seconds(elapsed as f64),
        };
        printable(&format!("{target}{}{probe} {time}", stage.name))
    }
}
