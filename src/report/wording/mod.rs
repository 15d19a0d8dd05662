//! The sentences that every format shares, so that they all say the same thing. They may hold users' and servers' text.

pub mod causes;

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::figure::{self, count, counted, in_unit};
use crate::summary::{AssertionResult, RunResult, ScenarioResult, StageResult};
use crate::verdict::Verdict;

pub const SIMULATED: &str = "simulated: measured on the built-in simulator, not on a real server";
pub const PARTIAL: &str = "partial: only a part of the plan was run";

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Inconclusive => "inconclusive",
        Verdict::Error => "error",
        Verdict::Fail => "fail",
    }
}

pub fn scenario_verdict(scenario: &ScenarioResult) -> &'static str {
    if scenario.skipped { "skip" } else { verdict(scenario.verdict) }
}

pub fn run_verdict(result: &RunResult) -> &'static str {
    let is_skipped = result.verdict == Verdict::Pass && result.scenarios.iter().all(|scenario| scenario.skipped);
    if is_skipped { "skip" } else { verdict(result.verdict) }
}

pub fn assertion_verdict(assertion: &AssertionResult) -> &'static str {
    if assertion.skipped { "skip" } else { verdict(assertion.verdict) }
}

/// `3 passed; 1 failed; 2 skipped`
pub fn counts(result: &RunResult) -> String {
    let (skipped, judged): (Vec<_>, Vec<_>) = result.scenarios.iter().partition(|scenario| scenario.skipped);
    let with = |verdict| judged.iter().filter(|scenario| scenario.verdict == verdict).count();
    let always = [(with(Verdict::Pass), "passed"), (with(Verdict::Fail), "failed")];
    let if_any = [
        (with(Verdict::Error), "could not run"),
        (with(Verdict::Inconclusive), "inconclusive"),
        (result.not_run.len(), "not run"),
        (result.skipped + skipped.len(), "skipped"),
    ];
    let shown = always.into_iter().chain(if_any.into_iter().filter(|(number, _)| *number > 0));
    shown.map(|(number, word)| format!("{} {word}", count(number as u64))).join("; ")
}

/// The time that the scenarios took together.
pub fn elapsed_s(result: &RunResult) -> f64 {
    result.scenarios.iter().map(|scenario| scenario.elapsed_s).sum()
}

pub fn started(result: &RunResult) -> String {
    time(result.started_at)
}

pub fn time(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

/// What a reader must know before trusting any figure of the run. Each starts with its one-word form and a colon.
pub fn caveats(result: &RunResult) -> Vec<String> {
    let all = result.scenarios.len();
    let simulated = match result.scenarios.iter().filter(|scenario| scenario.simulated).count() {
        0 => None,
        some if some == all => Some(SIMULATED.to_owned()),
        some => Some(format!("simulated: {some} of {all} scenarios ran on the built-in simulator")),
    };
    simulated.into_iter().chain(is_partial(result).then(|| PARTIAL.to_owned())).collect()
}

pub fn is_partial(result: &RunResult) -> bool {
    result.partial || result.scenarios.iter().any(|scenario| scenario.partial)
}

/// `simulated` and `partial`, where they apply.
pub fn marks(simulated: bool, partial: bool) -> Vec<&'static str> {
    [(simulated, "simulated"), (partial, "partial")].into_iter().filter(|mark| mark.0).map(|mark| mark.1).collect()
}

pub fn scenario_marks(scenario: &ScenarioResult) -> Vec<&'static str> {
    marks(scenario.simulated, scenario.partial)
}

/// `` for tenant `chat` in stage `peak` on target `b` ``, with a leading space, or nothing.
pub fn place(assertion: &AssertionResult) -> String {
    let tenant = assertion.tenant.iter().map(|tenant| format!(" for tenant `{tenant}`"));
    let stage = assertion.stage.iter().map(|stage| format!(" in stage `{stage}`"));
    tenant.chain(stage).chain(assertion.target.iter().map(|target| format!(" on target `{target}`"))).collect()
}

/// `peak: chat on b`, or nothing.
pub fn short_place(assertion: &AssertionResult) -> String {
    let stage = assertion.stage.iter().map(|stage| [stage].into_iter().chain(&assertion.tenant).join(": "));
    stage.chain(assertion.target.iter().map(|target| format!("on {target}"))).join(" ")
}

/// `398ms to 431ms at 95%`
pub fn interval(assertion: &AssertionResult) -> Option<String> {
    let interval = assertion.interval?;
    let show = |end| in_unit(end, assertion.unit);
    let range = match (interval.low.map(show), interval.high.map(show)) {
        (Some(low), Some(high)) => format!("{low} to {high}"),
        (Some(low), None) => format!("at least {low}"),
        (None, Some(high)) => format!("at most {high}"),
        (None, None) => return None,
    };
    Some(format!("{range} at {}", figure::share(interval.confidence)))
}

/// A probe's load: `40/s`, or `8 in flight`.
pub fn load(key: &str, load: f64) -> String {
    if key == "rate" { figure::rate(load) } else { format!("{} in flight", figure::number(load)) }
}

/// A search's answer, or `None` for any other stage.
pub fn bracket(stage: &StageResult) -> Option<String> {
    let search = stage.search.as_ref()?;
    let show = |level| load(&search.variable, level);
    let answer = match (stage.capacity.map(show), search.lowest_bad.map(show)) {
        (Some(good), _) if search.lower_bound => format!("capacity at least {good}, the top of the range"),
        (Some(good), Some(bad)) => format!("capacity {good}, and {bad} is too much"),
        (Some(good), None) => format!("capacity at least {good}"),
        (None, Some(bad)) => format!("no good load found, and {bad} is too much"),
        (None, None) => "no good load found".to_owned(),
    };
    Some(format!("{answer} ({})", counted(search.probes.len() as u64, "probe")))
}

/// `chat on b`, or only the name.
pub fn on_target(name: &str, target: Option<&str>) -> String {
    [name].into_iter().chain(target).join(" on ")
}

/// The stage's name, with its target where the scenario has several.
pub fn stage_name(scenario: &ScenarioResult, stage: &StageResult) -> String {
    on_target(&stage.name, (scenario.timelines.len() > 1 || scenario.targets.len() > 1).then_some(&stage.target))
}

/// How `interleave` and `until` shaped the load, which the tables do not show.
pub fn load_notes(scenario: &ScenarioResult) -> Vec<String> {
    let is_interleaved = scenario.interleave_s.is_some();
    // Interleaved targets all have the same rounds and the same end.
    let stages = || scenario.stages.iter().filter(|it| !is_interleaved || it.target == scenario.stages[0].target);
    let interleaved = scenario.interleave_s.map(|block| {
        let rounds = stages().filter(|stage| !stage.warmup).map(|stage| stage.blocks.len().max(1) as u64).sum();
        format!("the targets took turns, in {} of {} blocks", counted(rounds, "measured round"), figure::seconds(block))
    });
    let stopped = stages().filter_map(|stage| {
        let name = if is_interleaved { stage.name.clone() } else { stage_name(scenario, stage) };
        Some(format!("stage `{name}` was decided after {:.0}% of its budget", 100.0 * stage.decided_at?))
    });
    causes::server_notes(scenario).into_iter().chain(interleaved).chain(stopped).collect()
}
