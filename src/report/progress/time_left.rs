//! How long a running scenario has left: what its plan says, or longer if the server's backlog will take longer.

use std::sync::Arc;

use crate::engine::Status;
use crate::measure::{Moment, Record};
use crate::plan::{Load, Scenario, Stage, survey_rate};
use crate::report::figure::seconds;

pub struct TimeLeft<'a> {
    plan: &'a Scenario,
    /// In seconds, for each stage. `None` if only the run can tell.
    planned: Vec<Option<f64>>,
    /// The replies of the latest target.
    pace: Option<Pace>,
}

struct Pace {
    target: Arc<str>,
    since: Moment,
    ended: u64,
    /// The conversations whose first turn has ended, in each stage.
    begun: Vec<u64>,
    has_later_turns: bool,
}

impl<'a> TimeLeft<'a> {
    pub fn new(plan: &'a Scenario) -> Self {
        Self { plan, planned: plan.stages.iter().map(planned_seconds).collect(), pace: None }
    }

    pub fn observe(&mut self, record: &Record) {
        let stages = &self.plan.stages;
        self.pace.take_if(|pace| pace.target != record.target);
        let new = || Pace {
            target: record.target.clone(),
            since: record.due,
            ended: 0,
            begun: vec![0; stages.len()],
            has_later_turns: false,
        };
        let pace = self.pace.get_or_insert_with(new);
        pace.ended += 1;
        pace.has_later_turns |= record.turn > 1;
        if let Some(stage) = stages.iter().position(|stage| *stage.name == *record.stage) {
            pace.begun[stage] += u64::from(record.turn == 1);
        }
    }

    /// Such as `about 2m30s left`. `None` while nothing is known.
    pub fn describe(&self, status: &Status) -> Option<String> {
        let (how, left) = if self.plan.interleave.is_some() { self.of_blocks(status) } else { self.of_stages(status)? };
        let may_stop_early = self.plan.stages[status.stage..].iter().any(|stage| stage.until_decided);
        let unless = if may_stop_early { " or less" } else { "" };
        (left > 0.0).then(|| format!("{how} {}{unless} left", seconds(left.ceil())))
    }

    /// Each target gets every block. Their drains are short, and are left out.
    fn of_blocks(&self, status: &Status) -> (&'static str, f64) {
        let planned: f64 = self.planned[status.stage..].iter().flatten().sum();
        let how = if self.planned[status.stage..].contains(&None) { "over" } else { "about" };
        (how, (planned - status.elapsed.as_secs_f64()) * self.plan.targets.len() as f64)
    }

    fn of_stages(&self, status: &Status) -> Option<(&'static str, f64)> {
        let targets = &self.plan.targets;
        let target = targets.iter().position(|target| *target.name == *status.target)?;
        let pace = self.pace.as_ref().filter(|pace| pace.target == status.target);
        let seconds_each = pace.map(|pace| (status.now - pace.since).as_secs_f64() / pace.ended as f64);
        let by_time = self.planned[status.stage].map(|planned| planned - status.elapsed.as_secs_f64());
        let by_count = || {
            let requests = self.plan.stages[status.stage].requests.filter(|_| status.probe.is_none())?;
            Some(requests.saturating_sub(pace?.begun[status.stage]) as f64 * seconds_each?)
        };
        let in_stage = match status.draining && status.probe.is_none() {
            true => Some(0.0),
            false => by_time.into_iter().chain(by_count()).reduce(f64::min),
        };
        let backlog = seconds_each.map(|each| each * status.in_flight as f64);
        let later_targets = self.planned.repeat(targets.len() - target - 1);
        let later = [&self.planned[status.stage + 1..], &later_targets].concat();
        let pauses = self.plan.pause.unwrap_or_default().as_secs_f64() * later.len() as f64;
        let known = later.iter().flatten().sum::<f64>() + in_stage.unwrap_or(0.0) + pauses;
        // A stage that counts conversations runs each to its end, and the turns that they have left are not known.
        let turns_remain =
            pace.is_some_and(|pace| pace.has_later_turns) && self.plan.stages[status.stage].duration.is_none();
        Some(match backlog {
            None if status.draining && known == 0.0 => ("up to", targets[target].timeout.as_secs_f64()),
            _ if in_stage.is_none() || later.contains(&None) => ("over", known),
            _ if turns_remain => ("over", known.max(backlog.unwrap_or(0.0))),
            _ => ("about", known.max(backlog.unwrap_or(0.0))),
        })
    }
}

fn planned_seconds(stage: &Stage) -> Option<f64> {
    let duration = match &stage.load {
        Load::Search(_) => None,
        Load::Rate { curve, .. } if stage.requests.is_some() => {
            survey_rate(curve, stage.duration, stage.requests).ok().map(|survey| survey.duration)
        }
        _ => stage.duration,
    };
    duration.map(|duration| duration.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::compile::{Input, Options, compile};

    /// What is said 10 s into the first stage, when `ended` replies have come.
    fn said(stages: &str, ended: usize, in_flight: usize, draining: bool) -> Option<String> {
        said_after_turn(1, stages, ended, in_flight, draining)
    }

    fn said_after_turn(turn: u32, stages: &str, ended: usize, in_flight: usize, draining: bool) -> Option<String> {
        let text = format!("scenario \"s\" {{ target {{ backend = \"sim\" }}; dataset synthetic {{}}; {stages} }}");
        let options = Options { backends: crate::backend::catalog(), ..Options::default() };
        let plan = compile(&[Input::Text { name: "s.bench".into(), text }], &options).unwrap().scenarios.remove(0);
        let (mut left, target) = (TimeLeft::new(&plan), Arc::<str>::from(&*plan.targets[0].name));
        let record = Record { stage: "a".into(), target: target.clone(), turn, ..Record::default() };
        (0..ended).for_each(|_| left.observe(&record));
        let (start, elapsed) = (Moment::default(), Duration::from_secs(10));
        let status =
            Status { now: start + elapsed, target, stage: 0, elapsed, probe: None, draining, started: 0, in_flight };
        left.describe(&status)
    }

    #[test]
    fn it_follows_the_plan_while_the_server_keeps_up() {
        let stages = "stage a { rate = 5; duration = 30s }; stage b { rate = 2; requests = 120 }";
        assert_eq!(said(stages, 48, 2, false).unwrap(), "about 1m20s left");
        let unknown = "stage a { rate = 5; duration = 30s }; stage b { concurrency = 2; requests = 9 }";
        assert_eq!(said(unknown, 48, 2, false).unwrap(), "over 20s left");
    }

    #[test]
    fn a_count_and_a_drain_go_by_the_pace_of_the_replies() {
        assert_eq!(said("stage a { concurrency = 1; requests = 20 }", 5, 1, false).unwrap(), "about 30s left");
        assert_eq!(said("stage a { concurrency = 1; requests = 20 }", 0, 1, false), None);
        let swamped = "stage a { rate = 40; duration = 5s }";
        assert_eq!(said(swamped, 5, 187, true).unwrap(), "about 6m14s left");
        assert_eq!(said(swamped, 0, 200, true).unwrap(), "up to 10m left");
        assert_eq!(
            said_after_turn(2, "stage a { concurrency = 3; requests = 3 }", 5, 3, true).unwrap(),
            "over 6s left"
        );
    }
}
